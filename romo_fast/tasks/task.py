"""What a benchmark task holds, and three ways to pick its mediocre starts (Section 4.1)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Task:
    """An offline log, the designs to improve, and the oracle that judges the result."""

    designs: pd.DataFrame  # the whole log, with a RangeIndex and string column names
    scores: np.ndarray  # one per design; higher is better
    fixed: list[str]  # the columns that a search may not change
    starts: np.ndarray  # row positions of the mediocre starts
    truth: Callable[[pd.DataFrame], np.ndarray]  # the true score, only for judging final designs
    budget: int = 1  # true scores allowed per start: 1 is Protocol 1, and Q > 1 is Protocol 2
    note: str = ""  # one line, printed with the results


def starts_by_threshold(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Positions of the rows that score under `threshold`."""
    return np.flatnonzero(scores < threshold)


def starts_by_bottom(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the `count` worst rows, worst first. Ties go to the lower row."""
    if count < 1:
        raise ValueError(f"The number of starts must be at least 1, not {count}.")
    return np.argsort(scores, kind="stable")[:count]


def starts_by_bin(scores: np.ndarray, values: np.ndarray, bins: int, count: int) -> np.ndarray:
    """Positions of the `count` worst rows in each of `bins` equal-width bins of `values`."""
    bin_of_row = np.digitize(values, np.histogram_bin_edges(values, bins)[1:-1])
    members = (np.flatnonzero(bin_of_row == index) for index in range(bins))
    return np.concatenate([rows[starts_by_bottom(scores[rows], count)] for rows in members])


def without_extremes(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions, in order, of all but the `count` best and the `count` worst rows."""
    return np.sort(np.argsort(scores, kind="stable")[count : len(scores) - count])
