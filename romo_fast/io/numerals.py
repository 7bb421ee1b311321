"""Turn cells into numbers, whichever decimal mark and thousands separator they are written with."""

from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

SPACES = " \u00a0\u202f'’"  # what may stand between thousands, besides a point or a comma
EXACT_DIGITS = 15  # a float64, and so a spreadsheet, keeps this many digits of any whole number
_TRIAL_CELLS = 100  # a failing cast is slow, so it is tried on this many cells first


def _number_pattern(mark: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({thousands}|([{SPACES}]\d{{3}})+))"
    return rf"^[-+−]?(({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"


# By decimal mark. A third point between thousands would also match IP addresses.
NUMBER = {
    ".": _number_pattern(r"\.", r"(,\d{3})+"),
    ",": _number_pattern(",", r"(\.\d{3}){1,2}"),
}


class DecimalMark(NamedTuple):
    """What is known of a file's decimal mark."""

    given: str | None = None  # by the user
    likely_comma: bool = False  # from the rest of the file


def best_mark(text: pa.ChunkedArray, mark: DecimalMark) -> tuple[str, pa.ChunkedArray]:
    """The decimal mark that makes numbers of the most cells, and which cells those are."""
    marks = {".": ".", ",": ",.", None: ".,"}[mark.given]
    fits = {sign: pc.match_substring_regex(text, NUMBER[sign]) for sign in marks}
    return max(fits.items(), key=lambda item: pc.sum(item[1]).as_py() or 0)


def refuse_unclear_mark(text: pa.ChunkedArray, name: Hashable, mark: DecimalMark) -> None:
    """Raise if numbers such as `1,234` make sense with either decimal mark."""
    cells = text[:_TRIAL_CELLS].drop_null(), text
    if mark.given or not all(all_match(c, p) for c in cells if len(c) for p in NUMBER.values()):
        return
    doubt_points = mark.likely_comma or _points_look_grouping(text)
    unclear = text.filter(pc.match_substring_regex(text, "[.,]" if doubt_points else ","))
    if len(unclear):
        raise ValueError(
            f"In column {name!r}, {unclear[0].as_py()!r} could have a decimal mark or a thousands "
            "separator. Give the file's decimal mark, '.' or ',', with the `decimal` option."
        )


def _points_look_grouping(text: pa.ChunkedArray) -> bool:
    """As in `850`, `1.234`, `990`: only the numbers without a point reach the hundreds."""
    hundreds = pc.any(pc.match_substring_regex(text, r"^-?\d{3}$")).as_py()
    return bool(hundreds) and not pc.any(pc.match_substring_regex(text, r"\d{3}\.|\d{4}")).as_py()


def to_numbers(text: pa.ChunkedArray, sign: str) -> pa.ChunkedArray | None:
    """Cells that all match `NUMBER[sign]`, as `plain_numbers` gives them."""
    for separator in SPACES + ("." if sign == "," else ","):
        text = pc.replace_substring(text, separator, "")
    return plain_numbers(pc.replace_substring(pc.replace_substring(text, sign, "."), "−", "-"))


def plain_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Numbers as a program writes them, in int64 or float64; None for IDs that either would change.

    Raises ArrowInvalid for any other text.
    """
    numbers = _cast(text, pa.float64())
    digits = pc.ascii_ltrim(text, "+-")
    whole = pc.ascii_is_decimal(digits)
    if not pc.all(pc.or_(whole, pc.is_nan(numbers)), min_count=0).as_py():
        return numbers
    if not pc.any(whole).as_py() or _has_ids(text, pc.binary_length(digits)):
        return None
    return numbers.cast(pa.int64()) if pc.all(whole).as_py() else numbers


def plain_integers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A short cut: int64 if every cell is empty or a bare whole number, or else the same text."""
    length = pc.binary_length(text)
    cells = text if pc.min(length).as_py() else pc.if_else(length.cast(pa.bool_()), text, None)
    with suppress(pa.ArrowInvalid):
        numbers = _cast(cells, pa.int64())
        return text if _has_ids(text, length) else numbers
    return text


def cell_text(value: object) -> str:
    """A stored value as text that reads back as that value, whatever the file's decimal mark."""
    text = str(value)
    if not isinstance(value, float):
        return text
    if len(text) > EXACT_DIGITS and abs(value) >= 10**EXACT_DIGITS:
        return f"{value:.16e}"  # Written out, it would pass for an ID.
    return text + "0" if text[-4:-3] == "." else text.removesuffix(".0")  # 1.2340 is not 1234.


def all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def _cast(text: pa.ChunkedArray, to: pa.DataType) -> pa.ChunkedArray:
    text[:_TRIAL_CELLS].cast(to)
    return text.cast(to)


def _has_ids(text: pa.ChunkedArray, digits: pa.ChunkedArray) -> bool:
    """Whether any whole number, given how many digits each has, is padded or too long."""
    padded = pc.max(digits.filter(pc.starts_with(text, "0"))).as_py() or 0
    return padded > 1 or (pc.max(digits).as_py() or 0) > EXACT_DIGITS
