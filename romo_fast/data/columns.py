"""What kind of thing each of a log's columns holds."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.faults import refuse_rows
from romo_fast.io.cells import stray_numbers
from romo_fast.io.frames import fold
from romo_fast.io.times import as_times

MAX_LEVELS = 1000
FEW_LEVELS = 12  # a number with no more values than this, each well repeated, takes only those
SHORT_LOG_LEVELS = 40  # as many ligands or letters as a short screen may sample
REPEATS = 5  # rows for each value, on average, to count as well repeated
HEAD = 64  # values, which settle most questions about a long column
HUGE = 1e14  # a float beyond it is whole by its size alone, and an integer is some serial number
DECIMALS = 10.0 ** np.arange(1, 7)
BLANK, FEWEST_BLANKS, BLANK_SHARE = "", 3, 0.05  # a blank that is so common is a choice
NEARLY_ALL, RUN, LONG_RUN = 0.9, 30, 200  # for telling a count of the rows from a setting
LEARNED = "real", "integer", "levels", "category", "boolean"
CARRIED = "date", "identifier", "text", "group", "order"  # like constants, these only pass through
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
    precision: float = 0.0  # of the logged numbers, if they show one
    may_be_blank: bool = False  # of a number. A category has BLANK among its levels.
    untried: int = 0  # how many of the last levels no scored row has
    originals: dict[str, float] = field(default_factory=dict)  # the levels that were no text

    @property
    def name(self) -> Hashable:
        return self.source if self.position is None else f"{self.source}[{self.position}]"

    @property
    def categorical(self) -> bool:
        return self.kind in ("category", "boolean")

    def with_levels(self, series: pd.Series) -> Column:
        """With those of these labels that it lacks, as untried ones."""
        unknown = series[level_codes(series, self.levels) == -1]
        added = [level for level in as_text(unknown).unique() if level != BLANK]
        return replace(self, levels=self.levels + added, untried=self.untried + len(added))

    def __str__(self) -> str:
        if self.kind in ("real", "integer"):
            return f"{self.kind}, {self.low:.6g} to {self.high:.6g}"
        if self.kind == "levels":
            return "one of " + ", ".join(f"{level:g}" for level in self.levels)
        return (
            f"category, {len(self.levels) - self.untried} levels"
            if self.kind == "category"
            else self.kind
        )


def as_numbers(series: pd.Series, infinities: bool = False) -> np.ndarray | None:
    """In float64, with NaN for what is missing or, by default, infinite; None if it is text."""
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    if not pd.api.types.is_numeric_dtype(series) or pd.api.types.is_complex_dtype(series):
        if series.dtype.kind != "O" or (parsed := stray_numbers(series)) is None:
            return None
        series = parsed
    numbers = series.to_numpy(np.float64, na_value=np.nan)
    if infinities or not np.isinf(numbers).any():
        return numbers
    return np.where(np.isinf(numbers), np.nan, numbers)


def as_text(series: pd.Series) -> pd.Series:
    """Categories are kept as stripped text."""
    return series.astype("str").str.strip()


def level_codes(series: pd.Series, levels: list[str]) -> np.ndarray:
    """Each cell's place among the levels: -1 if it is none of them, and NaN if it is missing,
    unless a blank is a level.

    A cell may differ from its level in letter case, or in how it writes a number or a truth.
    """
    loose = pd.Series(range(len(levels)), [_loosely(level) for level in levels])
    loose = loose[~loose.index.duplicated(keep=False)].to_dict()
    exact = {level: code for code, level in enumerate(levels)}
    cells, distinct = pd.factorize(as_text(series))
    codes = [exact.get(text, loose.get(_loosely(text), -1)) for text in distinct]
    return np.array([*codes, exact.get(BLANK, np.nan)])[cells]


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
    if numbers is None:
        return describe_labels(series, may_identify=plain and not named)
    largest = np.nanmax(abs(numbers), initial=0) if series.dtype.kind in "iu" else 0
    if largest >= 2**53 or (largest >= HUGE and not named and series.is_unique):
        return Column(name, "identifier")  # from 2**53, float64 would lose its last digits
    return _describe_numbers(name, numbers, named)


def describe_labels(series: pd.Series, may_identify: bool) -> Column:
    name, text = series.name, as_text(series)
    known = text[text.notna() & (text != BLANK)]
    levels, blank = sorted(known.unique()), [BLANK] * _often_blank(len(known), len(text))
    if len(levels + blank) < 2:
        return Column(name, "constant", levels)
    if may_identify and len(levels) > _most_levels(len(known)):
        return Column(name, "identifier" if len(levels) == len(known) else "text")
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"{name!r} has {len(levels):,} categories, and the limit is {MAX_LEVELS:,}. "
            "Ignore it, group its rare values, or declare it a sequence."
        )
    if levels == ["False", "True"]:
        return Column(name, "boolean", levels + blank)
    first = ~text.duplicated().to_numpy()
    cells = zip(text[first], series[first].tolist(), strict=True)
    typed = {
        level: cell for level, cell in cells if isinstance(cell, int | float) and level in levels
    }
    return Column(name, "category", levels + blank, originals=typed)


def _most_levels(rows: int) -> float:
    """Text with more distinct values names its rows. A short log repeats its labels less."""
    return max(rows / 2, min(SHORT_LOG_LEVELS, 0.8 * rows), min(FEW_LEVELS, rows - 1))


def _often_blank(known: int, rows: int) -> bool:
    return known > 0 and rows - known >= max(FEWEST_BLANKS, BLANK_SHARE * rows)


def _describe_numbers(name: Hashable, numbers: np.ndarray, named: bool) -> Column:
    if not len(known := numbers[numbers == numbers]):
        return Column(name, "text")
    low, high, blank = (
        float(known.min()),
        float(known.max()),
        _often_blank(len(known), len(numbers)),
    )
    if low == high and not blank:
        return Column(name, "constant", [], low, high)
    head = known[:HEAD]
    whole = max(-low, high) < HUGE and (head % 1 == 0).all() and (known % 1 == 0).all()
    if whole and not named and _counts_rows(name, known):
        return Column(name, "identifier")
    if len(np.unique(head)) <= FEW_LEVELS:
        levels = np.unique(known)
        evenly_filled = whole and len(levels) == high - low + 1 > 2
        if len(levels) <= min(FEW_LEVELS, max(2, len(known) // REPEATS)) and not evenly_filled:
            return Column(name, "levels", levels.tolist(), low, high, may_be_blank=blank)
    kind, precision = ("integer", 1.0) if whole else ("real", _precision(known))
    return Column(name, kind, [], low, high, precision=precision, may_be_blank=blank)


def _precision(numbers: np.ndarray) -> float:
    """The last decimal that the log uses, or 0 if it uses many."""
    for sample in numbers[:HEAD], numbers[:: 1 + len(numbers) // 10_000]:
        scaled = sample[:, None] * DECIMALS
        tidy = abs(scaled - np.rint(scaled)) <= np.minimum(3e-7 * abs(scaled), 1e-3)  # or float32's
        if not tidy.all(0).any():
            return 0.0
    return float(1 / DECIMALS[tidy.all(0).argmax()])


def _counts_rows(name: Hashable, numbers: np.ndarray) -> bool:
    """Whole numbers that hardly repeat, and are called an ID, or count like rows or like a clock.

    A short run of numbers in another order is a sweep of a setting.
    """
    count, rising = len(numbers), float(np.mean(np.diff(numbers) > 0)) if len(numbers) > 1 else 0
    if len(pd.unique(numbers)) < NEARLY_ALL * count:
        return False
    dense, in_order = np.ptp(numbers) < count / NEARLY_ALL, rising >= NEARLY_ALL
    counter = dense and (count >= LONG_RUN or (in_order and (numbers[0] in (0, 1) or count >= RUN)))
    return bool(_ID_NAME.search(str(name)) or counter or (rising == 1 and count >= LONG_RUN))


def letters(series: pd.Series, length: int | None = None) -> np.ndarray:
    """A column of sequences as (rows, positions) of characters; a missing one is all empty."""
    text = as_text(series)
    lengths = text.str.len()
    length = length or int(lengths.median() if lengths.notna().any() else 0)
    refuse_rows(
        (lengths.notna() & (lengths != length)).to_numpy() | (not length),
        lambda row: (
            f"The sequences in {series.name!r} must all have {length or 'some'} letters, "
            f"but row {series.index[row]} has {text.iloc[row]!r}."
        ),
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
