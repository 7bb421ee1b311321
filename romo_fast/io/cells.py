"""Decide what a column of text cells holds: numbers, true and false, or text."""

import unicodedata
import warnings
from collections.abc import Hashable
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.frames import fold

# These mean "missing" among numbers, dates or true and false. Among words they are words.
MISSING_MARKS = (
    *("?", "-", "--", "---", "–", "—", ".", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat"),
    *("none", "null", "missing", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"),
)

_SPACES = " \u00a0\u202f'’"


def _number_pattern(mark: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({thousands}|([{_SPACES}]\d{{3}})+))"
    return rf"^[-+−]?(({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"


# By decimal mark. A third point between thousands would also match IP addresses.
NUMBER = {
    ".": _number_pattern(r"\.", r"(,\d{3})+"),
    ",": _number_pattern(",", r"(\.\d{3}){1,2}"),
}
_NEARLY_A_NUMBER = r"^([<>≤≥~]=? ?-?[\d.,]+|\([\d.,]+\)|[\d.,]+-|\d+[.,]\d+)$"


def strip(text: pa.ChunkedArray, missing: tuple[str, ...] = ()) -> pa.ChunkedArray:
    """Trim the cells, and make the empty ones and those in `missing` null."""
    text = pc.utf8_trim_whitespace(text)
    absent = pc.is_in(text, pa.array(["", *missing]))
    return pc.if_else(absent, None, text) if pc.any(absent).as_py() else text


def without_missing_marks(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKS)), None, text)


def stray_numbers(series: pd.Series) -> pd.Series | None:
    """The numbers in a text column, with `?`, `n/a` and the like missing; None if it is text.

    Raises ValueError if the column could be either.
    """
    numbers = _numbers(strip(pa.chunked_array(pa.array(series.astype("str")))), series.name)
    if numbers is None:
        return None
    return pd.Series(numbers.to_numpy(), index=series.index, name=series.name)


def plain_integers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A short cut: int64 if every cell is empty or a bare whole number, or else the same text."""
    length = pc.binary_length(text)
    cells = text if pc.min(length).as_py() else pc.if_else(length.cast(pa.bool_()), text, None)
    with suppress(pa.ArrowInvalid):
        numbers = _cast_or_fail_early(cells, pa.int64())
        return text if _has_ids(text, length) else numbers
    return text


def parse_column(
    text: pa.ChunkedArray, name: str, decimal: str | None, beside_commas: bool
) -> pa.ChunkedArray:
    """Type stripped cells. `beside_commas`: other columns have decimal commas."""
    if text.null_count == len(text):
        return text.cast(pa.float64())
    if (numbers := _numbers(text, name, decimal, beside_commas)) is not None:
        return numbers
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
    for level in levels.to_pylist() if len(levels) <= 1000 else ():
        if (twin := seen.setdefault(fold(level).rstrip("."), level)) != level:
            message = f"Column {name!r} has both {twin!r} and {level!r}; they count as different."
            return warnings.warn(message, stacklevel=2)


def _numbers(
    text: pa.ChunkedArray, name: Hashable, decimal: str | None = None, beside_commas: bool = False
) -> pa.ChunkedArray | None:
    doubt_points = decimal == "," or (decimal is None and beside_commas)
    if not (doubt_points and pc.any(pc.match_substring(text, ".")).as_py()):
        with suppress(pa.ArrowInvalid):
            return _cast(text)
    if not pc.any(pc.match_substring_regex(pc.unique(text), r"(?i)\d|inf")).as_py():
        return None
    text = without_missing_marks(text)
    if pc.all(pc.ends_with(text, "%")).as_py():
        text = pc.utf8_rtrim(text, "%" + _SPACES)
    marks = "." if decimal == "." else ".,"
    fits = {mark: pc.match_substring_regex(text, NUMBER[mark]) for mark in marks}
    counts = {mark: pc.sum(fits[mark]).as_py() or 0 for mark in marks}
    mark = max(marks, key=lambda mark: (counts[mark], mark == (decimal or ".")))
    if counts[mark] == 0:
        return None
    if not pc.all(fits[mark]).as_py():
        _refuse_stray_words(text, fits[mark], name)
        return None
    if decimal is None and counts["."] == counts[","]:
        unclear = text.filter(pc.match_substring_regex(text, "[.,]" if doubt_points else ","))
        if len(unclear):
            raise ValueError(
                f"In column {name!r}, {unclear[0].as_py()!r} could have a decimal mark or a "
                "thousands separator. Give the file's decimal mark, '.' or ',', with the "
                "`decimal` option."
            )
    for old in f"{_SPACES}{'.' if mark == ',' else ','}":
        text = pc.replace_substring(text, old, "")
    return _cast(pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-"))


def _cast(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Plainly written numbers as int64 or float64; None for IDs that either would change."""
    numbers = _cast_or_fail_early(text, pa.float64())
    digits = pc.ascii_ltrim(text, "+-")
    whole = pc.ascii_is_decimal(digits)
    if not pc.all(pc.or_(whole, pc.is_nan(numbers)), min_count=0).as_py():
        return numbers
    if not pc.any(whole).as_py() or _has_ids(text, pc.binary_length(digits)):
        return None
    return numbers.cast(pa.int64()) if pc.all(whole).as_py() else numbers


def _cast_or_fail_early(text: pa.ChunkedArray, to: pa.DataType) -> pa.ChunkedArray:
    text[:100].cast(to)  # A failing cast is slow, so fail on a few cells.
    return text.cast(to)


def _has_ids(text: pa.ChunkedArray, digits: pa.ChunkedArray) -> bool:
    """Whether any whole number, given how many digits each has, is padded or too long."""
    padded = pc.max(digits.filter(pc.starts_with(text, "0"))).as_py() or 0
    return padded > 1 or (pc.max(digits).as_py() or 0) > 15


def _refuse_stray_words(text: pa.ChunkedArray, is_number: pa.ChunkedArray, name: Hashable) -> None:
    """Raise unless a mix of numbers and words is plainly a column of labels."""
    numbers, words = text.filter(is_number), text.filter(pc.invert(is_number))
    share = len(words) / (len(words) + len(numbers))
    repeated = len(words) >= 2 * len(pc.unique(words))
    few_levels = repeated and pc.count_distinct(text).as_py() <= 12  # 25, 60, rt
    whole = pc.all(pc.ascii_is_decimal(numbers)).as_py()
    codes = whole and _all_match(words, r"^(\d+[A-Za-z]|[A-Za-z][\w-]*\d\w*)$")  # 1, 2, 3a, B4
    padded = whole and pc.any(pc.match_substring_regex(numbers, r"^0\d|\d{16}")).as_py()
    labels = share > 0.5 or (share >= 0.05 and (few_levels or codes))
    if padded or (labels and not _all_match(words, _NEARLY_A_NUMBER)):
        return
    raise ValueError(
        f"Column {name!r} holds numbers, but data row {pc.index(is_number, False).as_py() + 1} "
        f"has {words[0].as_py()!r} (such cells: {len(words)}). Correct the file, or name values "
        "that mean 'not measured' with the `missing` option."
    )


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())
