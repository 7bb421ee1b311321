"""Tell labels that look like numbers, or stand among them, from numbers."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.numerals import all_match

FEW_LEVELS = 12  # about the most choices that an experiment compares
_TRIAL_CELLS = 30  # rule out most columns, at next to no cost
_SLIP_SHARE = 0.05  # a rarer spelling or word among numbers is a slip, not a choice

# Versions, sections and wells count up, so they have no sign and no zero after the point.
_NUMBERED = r"^\d+(\.(0|[1-9]\d*)|[eE]\d+)?$"
_is_numbered = re.compile(_NUMBERED).match
_PADDED = r"\.[1-9]\d*0$|\d[eE]\d"  # what a number would lose: the 0 of 1.10, the E of 1E1
_CODE = r"^(\d+[A-Za-z]|[A-Za-z][\w-]*\d\w*)$"  # 3a, B4
_NEARLY_A_NUMBER = r"^([<>≤≥~]=? ?-?[\d.,]+|\([\d.,]+\)|[\d.,]+-|\d+[.,]\d+)$"


def has_few_levels(text: pa.ChunkedArray) -> bool:
    """Whether the cells repeat a few values, as choices do and measurements do not."""
    return pc.count_distinct(text).as_py() <= min(FEW_LEVELS, pc.count(text).as_py() / 2)


def are_labels(numbers: pa.ChunkedArray, words: pa.ChunkedArray) -> bool:
    """Whether a column's mix of numbers and words is plainly a set of labels."""
    whole = pc.all(pc.ascii_is_decimal(numbers)).as_py()
    if whole and pc.any(pc.match_substring_regex(numbers, r"^0\d|\d{16}")).as_py():
        return True
    share, kinds = len(words) / (len(words) + len(numbers)), len(pc.unique(words))
    choices = len(words) >= 2 * kinds and kinds + len(pc.unique(numbers)) <= FEW_LEVELS  # 25, rt
    codes = whole and all_match(words, _CODE)
    likely = share > 0.5 or (share >= _SLIP_SHARE and (choices or codes))
    return likely and not all_match(words, _NEARLY_A_NUMBER)


def may_be_numbered(sample: Sequence[str]) -> bool:
    """Whether a column that starts like this needs its spelling kept for `numbered_pair`."""
    if not all(map(_is_numbered, sample)):
        return False
    repeats = len(sample) - len(set(sample))
    return repeats > 2 or any(re.search(_PADDED, cell) for cell in sample)


def numbered_pair(text: pa.ChunkedArray) -> tuple[str, str] | None:
    """Two cells, such as 1.1 and 1.10, which show that a column of numerals holds labels."""
    if not all(map(_is_numbered, filter(None, text[:_TRIAL_CELLS].to_pylist()))):
        return None
    cells, counts = pc.value_counts(text.drop_null()).flatten()
    padded = cells.filter(pc.match_substring_regex(cells, _PADDED)).to_pylist()
    if not padded or not all_match(cells, _NUMBERED):
        return None
    count = dict(zip(cells.to_pylist(), counts.to_pylist(), strict=True))
    shortest = {float(cell): cell for cell in sorted(count, key=len, reverse=True)}
    few, choices = len(count) <= FEW_LEVELS, has_few_levels(text)
    for cell in padded:
        stem, _, last = cell.partition(".")
        counted = [f"{stem}.{before}" in count for before in range(1, 10)]
        if last == "10" and (counted[-1] if few else all(counted)):
            return f"{stem}.9", cell
        twin = shortest[float(cell)]
        slip = min(count[cell], count[twin]) <= _SLIP_SHARE * (count[cell] + count[twin])
        # Amounts below 1 are often typed both as 0.1 and as 0.10.
        if twin != cell and stem != "0" and not slip and (choices or (few and last in ("10", ""))):
            return twin, cell
    return None
