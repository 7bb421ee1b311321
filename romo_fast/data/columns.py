"""What kind of thing each of a log's columns holds."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.io.cells import stray_numbers
from romo_fast.io.frames import fold
from romo_fast.io.times import as_times

MAX_LEVELS = 1000
FEW_LEVELS = 12  # a number with no more values than this, each well repeated, takes only those
LEARNED = "real", "integer", "levels", "category", "boolean"
CARRIED = "date", "identifier", "text"  # like constants, these only pass through
_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid|index|entry|serial|timestamp)$|[a-z]I[dD]$|(?i:^unnamed|[\W_](no|nr)\.?$)"
    r"|(?i:^(no|nr|#|row|run|trial|sample|batch|lot)\.?$)"
)


@dataclass(frozen=True)
class Column:
    """A column of the log, or one position of a column of sequences."""

    source: Hashable
    kind: str  # "constant", or one of LEARNED or CARRIED
    levels: list[Any] = field(default_factory=list)  # categories as text, or numbers
    low: float = 0.0
    high: float = 0.0
    position: int | None = None

    @property
    def name(self) -> Hashable:
        return self.source if self.position is None else f"{self.source}[{self.position}]"

    @property
    def categorical(self) -> bool:
        return self.kind in ("category", "boolean")

    def __str__(self) -> str:
        if self.kind in ("real", "integer"):
            return f"{self.kind}, {self.low:.6g} to {self.high:.6g}"
        if self.kind == "levels":
            return "one of " + ", ".join(f"{level:g}" for level in self.levels)
        return f"category, {len(self.levels)} levels" if self.kind == "category" else self.kind


def as_numbers(series: pd.Series) -> np.ndarray | None:
    """In float64, with NaN for what is missing or infinite; None if the column is not numeric."""
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    if not pd.api.types.is_numeric_dtype(series) or pd.api.types.is_complex_dtype(series):
        if series.dtype.kind != "O" or (parsed := stray_numbers(series)) is None:
            return None
        series = parsed
    numbers = series.to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers


def as_text(series: pd.Series) -> pd.Series:
    """Categories are kept as stripped text."""
    return series.astype("str").str.strip()


def level_codes(series: pd.Series, levels: list[str]) -> np.ndarray:
    """Each cell's place among the levels: -1 if it is none of them, and NaN if it is missing.

    A cell may differ from its level in letter case, or in how it writes a number or a truth.
    """
    loose = pd.Series(range(len(levels)), [_loosely(level) for level in levels])
    loose = loose[~loose.index.duplicated(keep=False)].to_dict()
    exact = {level: code for code, level in enumerate(levels)}
    cells, distinct = pd.factorize(as_text(series))
    codes = [exact.get(text, loose.get(_loosely(text), -1)) for text in distinct]
    return np.array([*codes, np.nan])[cells]


def _loosely(text: str) -> str:
    folded = re.sub(r"^(-?\d+)\.0*$", r"\1", fold(text))
    return {"true": "1", "false": "0"}.get(folded, folded)


def describe(series: pd.Series, named: bool) -> Column:
    """`named`: the user gave this column a role, so it is no identifier, whatever it looks like."""
    name = series.name
    if as_times(series) is not None and not (named and series.nunique() <= FEW_LEVELS):
        return Column(name, "date")
    plain = not (isinstance(series.dtype, pd.CategoricalDtype) or series.dtype.kind == "b")
    numbers = as_numbers(series) if plain else None
    if numbers is not None and series.dtype.kind in "iu" and (abs(numbers) >= 2**53).any():
        return Column(name, "identifier")  # float64 would lose its last digits
    if numbers is not None:
        return _describe_numbers(name, numbers[numbers == numbers], named)
    text = as_text(series).dropna()
    levels = text.unique()
    if len(levels) < 2:
        return Column(name, "constant", list(levels))
    if plain and not named and len(levels) > max(0.5 * len(text), min(FEW_LEVELS, len(text) - 1)):
        return Column(name, "identifier" if len(levels) == len(text) else "text")
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"{name!r} has {len(levels):,} categories, and the limit is {MAX_LEVELS:,}. "
            "Ignore it, group its rare values, or declare it a sequence."
        )
    levels = sorted(levels)
    return Column(name, "boolean" if levels == ["False", "True"] else "category", levels)


def _describe_numbers(name: Hashable, known: np.ndarray, named: bool) -> Column:
    if not len(known):
        return Column(name, "text")
    low, high = float(known.min()), float(known.max())
    if low == high:
        return Column(name, "constant", [], low, high)
    head = known[:64]  # settles most questions about a long column
    whole = (head % 1 == 0).all() and (known % 1 == 0).all()
    if whole and not named and _counts_rows(name, known, high - low):
        return Column(name, "identifier")
    if len(np.unique(head)) <= FEW_LEVELS:
        levels = np.unique(known)
        evenly_filled = whole and len(levels) == high - low + 1 > 2
        if len(levels) <= min(FEW_LEVELS, max(2, len(known) // 5)) and not evenly_filled:
            return Column(name, "levels", levels.tolist(), low, high)
    return Column(name, "integer" if whole else "real", [], low, high)


def _counts_rows(name: Hashable, numbers: np.ndarray, span: float) -> bool:
    """Whole numbers that never repeat, and are called an ID, are huge, or run on like a counter."""
    if not pd.Index(numbers).is_unique:
        return False
    counter = len(numbers) >= 30 and span < 1.05 * len(numbers)
    clock = len(numbers) >= 200 and (np.diff(numbers) > 0).all()
    return bool(_ID_NAME.search(str(name)) or counter or clock or numbers.min() > 1e14)


def letters(series: pd.Series, length: int | None = None) -> np.ndarray:
    """A column of sequences as (rows, positions) of characters; a missing one is all empty."""
    text = as_text(series)
    lengths = text.str.len()
    length = length or int(lengths.median() if lengths.notna().any() else 0)
    if (wrong := lengths.notna() & (lengths != length)).any() or not length:
        row = wrong.argmax()
        raise ValueError(
            f"The sequences in {series.name!r} must all have {length or 'some'} letters, "
            f"but row {series.index[row]} has {text.iloc[row]!r}."
        )
    return text.fillna("").to_numpy(f"U{length}").view("U1").reshape(len(text), length)


def describe_sequence(series: pd.Series) -> list[Column]:
    alphabets = (sorted(set(pd.unique(position)) - {""}) for position in letters(series).T)
    return [
        Column(
            series.name,
            "category" if len(seen) > 1 else "constant",
            list(map(str, seen)),
            position=i,
        )
        for i, seen in enumerate(alphabets)
    ]
