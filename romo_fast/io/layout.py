"""Find the table in a grid of text: its header below any titles, and its first row of data."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import NamedTuple

import pyarrow as pa

from romo_fast.io.cells import MISSING_MARKS
from romo_fast.io.numerals import NUMBER

HEAD_ROWS = 100  # The header is among this many rows at the top.
_SAMPLE_ROWS = 20  # at the end of those, to see what each column holds
_MOST_UNIT_ROWS = 3  # a logger may give units, a statistic and a sensor under each name
_LOGGER_FORMAT = "TOA5"  # starts a line of details that can be as wide as the header below it

Row = list[str]
is_point_number, is_comma_number = (re.compile(NUMBER[mark], re.ASCII).match for mark in ".,")


@dataclass(frozen=True)
class Layout:
    header: Row | None
    units: list[Row]  # the rows between the header and the data
    start: int  # the position of the first row of data
    sample: list[tuple[str, ...]]  # by column, a few filled cells of data
    decimal: str | None  # the decimal mark that those show


class Grid(NamedTuple):
    layout: Layout
    columns: list[pa.ChunkedArray]  # of data: text, or numbers where that is certain


def find_layout(head: list[Row], names: Sequence[str] | None) -> Layout:
    """Tell titles, header, units and data apart, by which cells hold numbers."""
    rows = {at: row for at, cells in enumerate(head) if any(row := [c.strip() for c in cells])}
    rows = {at: row for at, row in rows.items() if row[0] != _LOGGER_FORMAT}
    if not rows:
        raise ValueError("It is empty.")
    width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]
    first = next(at for at, row in rows.items() if not any(row[width:]))
    if first > min(rows):  # A title with commas in it can have more cells than the table.
        layout = _layout({at: row for at, row in rows.items() if at >= first}, names)
        if layout.header and any(any(map(is_number, cells)) for cells in layout.sample):
            return layout
    return _layout(rows, names)


def point_out_units(layout: Layout) -> None:
    for row in layout.units:
        warnings.warn(f"Skipped the row of units: {' '.join(row)[:60]}", stacklevel=2)


def to_columns(rows: Iterable[Row], width: int) -> list[pa.ChunkedArray]:
    """Transpose rows of `width` cells, a batch at a time to bound the number of Python strings."""
    rows, batches = iter(rows), []
    while batch := list(islice(rows, max(200, 100_000 // width))):
        batches.append([pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)])
    return [pa.chunked_array([batch[at] for batch in batches], pa.string()) for at in range(width)]


def is_number(cell: str) -> bool:
    cell = cell.rstrip("% ")
    return bool(is_point_number(cell) or is_comma_number(cell))


def _layout(rows: dict[int, Row], names: Sequence[str] | None) -> Layout:
    filled = {at: len(row) - row.count("") for at, row in rows.items()}
    widest = max(filled.values())
    wide = [at for at in rows if 2 * filled[at] > widest]
    last_rows = [rows[at] for at in (wide[1:] or wide)[-_SAMPLE_ROWS:]]
    sample = [tuple(filter(_is_value, cells)) for cells in zip_longest(*last_rows, fillvalue="")]
    numeric = [
        column
        for column, cells in enumerate(sample)
        if any(map(is_number, cells[-1:])) or 2 * sum(map(is_number, cells)) > len(cells)
    ]

    def over_numbers(at: int) -> Row:
        return [rows[at][column] for column in numeric if column < len(rows[at])]

    def outranks(at: int, top: int) -> bool:
        """Of two full rows of words the upper is the header, unless it is a remark or a title."""
        remark = re.match(r"#[^,]*\s", rows[top][0]) or at - 1 not in rows
        return filled[at] > filled[top] or (filled[at] == filled[top] and bool(remark))

    top = None
    if numeric:
        for at in wide:
            if _are_names(over_numbers(at)):
                top = at if top is None or outranks(at, top) else top
            elif filled[at] >= (widest if top is None else max(filled[top], min(widest, 3))):
                break
    elif names is None or [cell for cell in rows[wide[0]] if cell] == list(names):
        top = wide[0]

    decimal = _decimal_mark(sample)
    if top is None:
        start = next(at for at in rows if at == wide[0] or any(map(is_number, over_numbers(at))))
        return Layout(None, [], start, sample, decimal)
    units: list[Row] = []
    while len(units) < _MOST_UNIT_ROWS and (row := rows.get(top + 1 + len(units))):
        if not _are_units(row, numeric, sample, expected=bool(units)):
            break
        units.append(row)
    return Layout(
        _over_row_numbers(rows[top], sample), units, top + 1 + len(units), sample, decimal
    )


def _decimal_mark(sample: list[tuple[str, ...]]) -> str | None:
    cells = [cell for cells in sample for cell in cells if "," in cell or "." in cell]
    with_commas = (cell for cell in cells if "," in cell or cell.count(".") > 1)
    if any(is_comma_number(cell) and not is_point_number(cell) for cell in with_commas):
        return ","
    return "." if any(is_point_number(c) and not is_comma_number(c) for c in cells) else None


def _over_row_numbers(header: Row, sample: list[tuple[str, ...]]) -> Row:
    """R and pandas print row numbers with no cell above them."""
    if len(header) + 1 != len(sample) or not sample[-1] or not all(map(str.isdecimal, sample[0])):
        return header
    numbers = list(map(int, sample[0]))
    counted = len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return ["", *header] if counted else header


def _are_names(cells: Row) -> bool:
    """Whether the cells above columns of numbers name them: words, wavelengths or 0, 1, 2..."""
    values = [cell for cell in cells if _is_value(cell)]
    numbers = [cell for cell in values if is_number(cell)]
    words = len(values) - len(numbers)
    if len(numbers) > 2 and numbers == [str(at) for at in range(len(numbers))]:
        return True
    plain = [float(cell) for cell in numbers if re.fullmatch(r"\d+(\.\d+)?", cell)]
    ordered = sorted(set(plain)) in (plain, plain[::-1]) and len(plain) == len(numbers)
    return words > 0 and (words >= len(numbers) or ordered)


def _are_units(row: Row, numeric: list[int], sample: list[tuple[str, ...]], expected: bool) -> bool:
    """Whether a row has only words over the numbers, and is no run that says `failed` there."""
    above = [row[at] for at in numeric if at < len(row)]
    units = [cell for cell in above if cell == "-" or _is_value(cell)]
    if not units or any(re.fullmatch(r"\W*\d[\d\WeE]*", cell) for cell in units):
        return False
    others = [(cell, sample[at]) for at, cell in enumerate(row[: len(sample)]) if at not in numeric]
    if any(cells.count(cell) > 1 for cell, cells in others):
        return False
    if expected:
        return not any(re.search(r"\d", cell) for cell, _ in others)
    unlabelled = any(cells for _, cells in others) and not any(_is_value(c) for c, _ in others)
    return len(units) >= 2 or unlabelled or units[0][0] in "[(°%"


def _is_value(cell: str) -> bool:
    return bool(cell) and cell.lower() not in MISSING_MARKS
