"""What a benchmark task holds, and three ways to pick its mediocre starts (Section 4.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from romo_fast.data.patterns import spelt_out
from romo_fast.data.schema import listed
from romo_fast.io import as_table


@dataclass(frozen=True)
class Task:
    """An offline log, the designs to improve, and the oracle that judges the result.

    Arrays and tensors are taken too, with columns that are named by position. `truth` is then
    called with designs of that kind and dtype.
    """

    designs: pd.DataFrame  # the whole log
    scores: np.ndarray  # one per design; higher is better
    fixed: list[Any]  # the columns that a search may not change
    starts: np.ndarray  # row positions of the mediocre starts
    truth: Callable[[pd.DataFrame], np.ndarray]  # the true score, only for judging final designs
    budget: int = 1  # true scores allowed per start: 1 is Protocol 1, and Q > 1 is Protocol 2
    note: str = ""  # one line, printed with the results

    def __post_init__(self) -> None:
        designs, scores, starts = as_table(self.designs), _flat(self.scores), _flat(self.starts)
        if len(scores) != len(designs):
            raise ValueError(f"The task has {len(designs):,} designs, but {len(scores):,} scores.")
        within = starts.dtype.kind in "iu" and (-len(designs) <= starts) & (starts < len(designs))
        if not (len(starts) and np.all(within)):
            raise ValueError("A task's starts must be positions of its designs, and at least one.")
        fixed = listed(spelt_out([listed(self.fixed)], designs.columns)[0])
        plain = {"designs": designs, "scores": scores, "starts": starts, "fixed": fixed}
        if not hasattr(self.designs, "columns"):
            plain["truth"] = partial(_on_arrays, self.truth, self.designs[:1])
        for name, value in plain.items():
            object.__setattr__(self, name, value)


def _flat(values: Any) -> np.ndarray:
    return as_table(values).to_numpy().ravel()


def _on_arrays(truth: Callable[[Any], Any], like: Any, designs: pd.DataFrame) -> np.ndarray:
    array = designs.to_numpy(copy=True)
    if isinstance(like, torch.Tensor):
        return _flat(truth(like.new_tensor(array)))
    return _flat(truth(array.astype(np.asarray(like).dtype)))


def starts_by_threshold(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Positions of the rows that score under `threshold`."""
    return np.flatnonzero(_flat(scores) < threshold)


def starts_by_bottom(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the `count` worst rows, worst first. Ties go to the lower row."""
    if count < 1:
        raise ValueError(f"The number of starts must be at least 1, not {count}.")
    return np.argsort(_flat(scores), kind="stable")[:count]


def starts_by_bin(scores: np.ndarray, values: np.ndarray, bins: int, count: int) -> np.ndarray:
    """Positions of the `count` worst rows in each of `bins` equal-width bins of `values`."""
    scores, values = _flat(scores), _flat(values)
    bin_of_row = np.digitize(values, np.histogram_bin_edges(values, bins)[1:-1])
    members = (np.flatnonzero(bin_of_row == index) for index in range(bins))
    return np.concatenate([rows[starts_by_bottom(scores[rows], count)] for rows in members])


def without_extremes(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions, in order, of all but the `count` best and the `count` worst rows."""
    return np.sort(np.argsort(scores, kind="stable")[count : len(scores) - count])
