"""Decide what a column of text cells holds: numbers, true and false, or text."""

import unicodedata
import warnings
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.frames import fold, is_ours
from romo_fast.io.labels import are_labels, numbered_pair
from romo_fast.io.numerals import (
    SPACES,
    DecimalMark,
    best_mark,
    plain_integers,
    plain_numbers,
    refuse_unclear_mark,
    to_numbers,
)
from romo_fast.io.units import without_unit

# These mean "missing" among numbers, dates or true and false. Among words they are words.
MISSING_MARKS = (
    *("?", "-", "--", "---", "–", "—", ".", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat"),
    *("none", "null", "missing", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"),
)
_EVIDENCE, _ROW = "romo_evidence", "romo_row"  # row numbers with spaces between, and a row's label
_MOST_COMPARED = 1000  # a column with more levels is free text, where near twins do no harm


class Parsed(NamedTuple):
    values: pa.ChunkedArray
    unit: str | None = None


class StrayWordsError(ValueError):
    """Of a column of numbers."""

    is_number: pa.ChunkedArray


def strip(text: pa.ChunkedArray, missing: tuple[str, ...] = ()) -> pa.ChunkedArray:
    """Trim the cells, and make the empty ones and those in `missing` null."""
    text = pc.utf8_trim_whitespace(text)
    absent = pc.is_in(text, pa.array(["", *missing]))
    return pc.if_else(absent, None, text) if pc.any(absent).as_py() else text


def as_cells(series: pd.Series) -> pa.ChunkedArray:
    """A column of any type as stripped text."""
    return strip(pa.chunked_array(pa.array(series.astype("str"))))


def without_missing_marks(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKS)), None, text)


def stray_numbers(series: pd.Series) -> pd.Series | None:
    """The numbers in a text column, with `?`, `n/a` and the like missing; None if it is text.

    Raises ValueError if the column could be either.
    """
    text = as_cells(series)
    if series.name == _EVIDENCE or numbered_pair(text):
        return None
    if pc.all(pc.ends_with(marked := without_missing_marks(text), "%")).as_py():
        text = pc.utf8_rtrim(marked, "%" + SPACES)
    if (parsed := _numbers(text, series.name, DecimalMark(), units=False)) is None:
        return None
    return pd.Series(parsed.values.to_numpy(), index=series.index, name=series.name)


def words_in(series: pd.Series) -> np.ndarray:
    """Which cells are neither numbers nor missing."""
    _, is_number = best_mark(without_missing_marks(as_cells(series)), DecimalMark())
    return ~is_number.fill_null(True).to_numpy()


def why_not_numbers(series: pd.Series) -> str:
    """For a column that must hold numbers and does not: its first other value, and the remedy."""
    text = without_missing_marks(as_cells(series))
    _, is_number = best_mark(text, DecimalMark())
    if pc.all(is_number, min_count=0).as_py():
        return f"Column {series.name!r} must hold numbers, but holds only labels or blanks."
    return f"Column {series.name!r} must hold numbers, but {_first_word(text, is_number)}"


def parse_column(text: pa.ChunkedArray, name: str, mark: DecimalMark) -> Parsed:
    """Type stripped cells. Raises ValueError if they could be numbers or text."""
    if name == _EVIDENCE:
        return Parsed(text)
    if text.null_count == len(text):
        return Parsed(text.cast(pa.float64()))
    if name == _ROW:
        return Parsed(plain_integers(text))
    if pair := numbered_pair(text):
        advice = "If it holds numbers, write them all with the same number of decimals."
        message = f"Column {name!r} has {pair[0]!r} and {pair[1]!r}, so it is read as labels."
        warnings.warn(f"{message} {advice}", stacklevel=2)
        return Parsed(text)
    try:
        return _numbers(text, name, mark, units=True) or Parsed(_words(text, name))
    except ValueError:
        if is_ours(name):  # No model learns from it, so it must not stop one.
            return Parsed(text)
        raise


def _numbers(
    text: pa.ChunkedArray, name: Hashable, mark: DecimalMark, units: bool
) -> Parsed | None:
    with suppress(pa.ArrowInvalid):
        numbers = plain_numbers(text)
        if numbers is None:
            return None
        if numbers.type == pa.int64():
            return Parsed(numbers)
        if mark.given != ",":
            refuse_unclear_mark(text, name, mark)
            return Parsed(numbers)
    if not pc.any(pc.match_substring_regex(pc.unique(text), r"(?i)\d|inf")).as_py():
        return None
    text = without_missing_marks(text)
    text, unit = without_unit(text, name) if units else (text, None)
    sign, is_number = best_mark(text, mark)
    if not pc.any(is_number).as_py():
        return None
    if not pc.all(is_number).as_py():
        if are_labels(text.filter(is_number), text.filter(pc.invert(is_number))):
            return None
        error = StrayWordsError(
            f"Column {name!r} holds numbers, but {_first_word(text, is_number)}"
        )
        error.is_number = is_number
        raise error
    refuse_unclear_mark(text, name, mark)
    numbers = to_numbers(text, sign)
    return None if numbers is None else Parsed(numbers, unit)


def _first_word(text: pa.ChunkedArray, is_number: pa.ChunkedArray) -> str:
    words = text.filter(pc.invert(is_number))
    return (
        f"data row {pc.index(is_number, False).as_py() + 1} has {words[0].as_py()!r} (such cells: "
        f"{len(words)}). Correct the file, or name values that mean 'not measured' with the "
        "`missing` option."
    )


def _words(text: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """True and false, or text with its accents composed."""
    levels = pa.chunked_array([pc.unique(text).drop_null()])
    words = pc.ascii_lower(without_missing_marks(levels))
    if pc.all(pc.is_in(words.drop_null(), pa.array(["true", "false"]))).as_py():
        return pc.equal(words, "true").take(pc.index_in(text, levels))
    if not pc.all(pc.string_is_ascii(levels)).as_py():  # An accent can be stored in two ways.
        composed = pa.array([unicodedata.normalize("NFC", level) for level in levels.to_pylist()])
        text, levels = composed.take(pc.index_in(text, levels)), composed
    _warn_of_near_twins(levels, name)
    return text


def _warn_of_near_twins(levels: pa.ChunkedArray, name: str) -> None:
    """`XPhos` and `XPHOS` may be a slip, but `Co` and `CO` are not, so only point them out."""
    seen: dict[str, str] = {}
    for level in levels.to_pylist() if len(levels) <= _MOST_COMPARED else ():
        if (twin := seen.setdefault(fold(level).rstrip("."), level)) != level:
            message = f"Column {name!r} has both {twin!r} and {level!r}; they count as different."
            return warnings.warn(message, stacklevel=2)
