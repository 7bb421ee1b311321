"""Find the table in a grid of text: its header below any titles, and its first row of data."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import pyarrow as pa

from romo_fast.io.cells import MISSING_MARKS, NUMBER

HEAD_ROWS = 100  # The header is among this many rows at the top.

Row = list[str]
is_point_number, is_comma_number = (re.compile(NUMBER[mark], re.ASCII).match for mark in ".,")


@dataclass(frozen=True)
class Layout:
    header: Row | None
    start: int  # the position of the first row of data
    sample: list[tuple[str, ...]]  # by column, a few filled cells of data
    has_decimal_commas: bool


def find_layout(head: list[Row], names: Sequence[str] | None) -> Layout:
    """Tell titles, header, units and data apart, by which cells hold numbers."""
    rows = {at: row for at, cells in enumerate(head) if any(row := [c.strip() for c in cells])}
    if not rows:
        raise ValueError("It is empty.")
    filled = {at: len(row) - row.count("") for at, row in rows.items()}
    widest = max(filled.values())
    wide = [at for at in rows if 2 * filled[at] > widest]
    last_rows = [rows[at] for at in (wide[1:] or wide)[-20:]]
    sample = [tuple(filter(_is_value, cells)) for cells in zip_longest(*last_rows, fillvalue="")]
    numeric = [
        column
        for column, cells in enumerate(sample)
        if any(map(_is_number, cells[-1:])) or 2 * sum(map(_is_number, cells)) > len(cells)
    ]

    def over_numbers(at: int) -> Row:
        return [rows[at][column] for column in numeric if column < len(rows[at])]

    top = None
    if numeric:
        for at in wide:
            if _are_names(over_numbers(at)):
                top = at if top is None or filled[at] > filled[top] else top
            elif filled[at] >= (widest if top is None else max(filled[top], min(widest, 3))):
                break
    elif names is None or [cell for cell in rows[wide[0]] if cell] == list(names):
        top = wide[0]

    if top is None:
        start = next(at for at in rows if at == wide[0] or any(map(_is_number, over_numbers(at))))
    else:
        start = top + 1
        if start in rows and _are_units(over_numbers(start)):
            warnings.warn(f"Skipped the row of units: {' '.join(rows[start])[:60]}", stacklevel=2)
            start += 1
    marked = (cell for cells in sample for cell in cells if "," in cell or "." in cell)
    commas = any(not is_point_number(cell) and is_comma_number(cell) for cell in marked)
    return Layout(None if top is None else rows[top], start, sample, commas)


def to_columns(rows: Iterable[Row], width: int) -> list[pa.ChunkedArray]:
    """Transpose rows of `width` cells, a batch at a time to bound the number of Python strings."""
    rows, batches = iter(rows), []
    while batch := list(islice(rows, max(200, 100_000 // width))):
        batches.append([pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)])
    return [pa.chunked_array([batch[at] for batch in batches], pa.string()) for at in range(width)]


def _are_names(cells: Row) -> bool:
    """Whether the cells above columns of numbers name them: words, wavelengths or 0, 1, 2..."""
    values = [cell for cell in cells if _is_value(cell)]
    numbers = [cell for cell in values if _is_number(cell)]
    words = len(values) - len(numbers)
    if len(numbers) > 2 and numbers == [str(at) for at in range(len(numbers))]:
        return True
    plain = [float(cell) for cell in numbers if re.fullmatch(r"\d+(\.\d+)?", cell)]
    ordered = sorted(set(plain)) in (plain, plain[::-1]) and len(plain) == len(numbers)
    return words > 0 and (words >= len(numbers) or ordered)


def _are_units(cells: Row) -> bool:
    units = [cell for cell in cells if cell == "-" or _is_value(cell)]
    return len(units) >= 2 and not any(re.fullmatch(r"\W*\d[\d\WeE]*", cell) for cell in units)


def _is_value(cell: str) -> bool:
    return bool(cell) and cell.lower() not in MISSING_MARKS


def _is_number(cell: str) -> bool:
    cell = cell.rstrip("% ")
    return bool(is_point_number(cell) or is_comma_number(cell))
