"""Read a CSV, TSV or other text file into columns."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from romo_fast.io.cells import MISSING_MARKS, strip
from romo_fast.io.frames import is_ours
from romo_fast.io.labels import may_be_numbered
from romo_fast.io.layout import (
    HEAD_ROWS,
    Grid,
    Layout,
    Row,
    find_layout,
    is_comma_number,
    is_number,
    is_point_number,
    point_out_units,
    to_columns,
)
from romo_fast.io.numerals import plain_integers
from romo_fast.io.text import REMARK, SPACED, TextFile, find_encoding
from romo_fast.io.tidying import Options

_BLOCK_BYTES = 1 << 22  # what Arrow parses at a time
_WIDE_COLUMNS = 200  # with more, a block is made four times as large, to hold enough rows


def read_delimited(path: Path, options: Options) -> Grid:
    file = TextFile.open(path, find_encoding(path, options.encoding))
    comments: dict[int, str] = {}
    head = list(islice(file.rows(comments), HEAD_ROWS))
    layout = find_layout([row for _, row in head], options.names)
    above = head[layout.start - 1][0] if layout.start else 0  # the last line before the data
    first = head[layout.start][0] if layout.start < len(head) else above
    if layout.header is None and options.names is None:
        layout = replace(layout, header=_commented_header(file, comments, first))
    if file.separator == ";":  # which is used where a comma is the decimal mark
        layout = replace(layout, decimal=layout.decimal or ",")
    point_out_units(layout)
    width = len(layout.header or layout.sample)
    if len(head) == HEAD_ROWS and len(layout.sample) == width and file.separator not in SPACED:
        with suppress(pa.ArrowInvalid):
            skip = max([above, *(line for line in comments if line < first)])
            return Grid(layout, _read_regular(file, skip, layout, options))
    body = islice(file.rows(comments), layout.start, None)
    columns = to_columns(_even_rows(body, layout, file.separator), width)
    _point_out_lost_rows(file, {line: text for line, text in comments.items() if line > above})
    return Grid(layout, columns)


def _commented_header(file: TextFile, comments: dict[int, str], first: int) -> Row | None:
    """NumPy and gnuplot write the names in a comment above the data."""
    for line in reversed([text for line, text in comments.items() if line < first]):
        names = [name.strip() for name in file.cells(re.sub(r"^\s*#+\s*(?!\s|of )", "", line))]
        if len(names) == file.width and not any(map(is_number, names)):
            return names
    return None


def _point_out_lost_rows(file: TextFile, comments: dict[int, str]) -> None:
    for line, text in comments.items():
        if len(cells := file.cells(text)) == file.width and any(map(is_number, cells[1:])):
            message = f"Skipped line {line}, and any other that starts with '# ', as a comment."
            return warnings.warn(message, stacklevel=2)


def _even_rows(rows: Iterator[tuple[int, Row]], layout: Layout, separator: str) -> Iterator[Row]:
    """Rows may differ in trailing separators. Any other difference may be a shifted cell."""
    columns = layout.header or layout.sample
    width, needed = len(columns), 1 + max((at for at, c in enumerate(columns) if c), default=0)
    for line, row in rows:
        if len(row) == width:
            yield row
        elif any(map(str.strip, row)):
            if len(row) < needed or any(map(str.strip, row[width:])):
                spaces = " Spaces separate its cells, so quote any that is blank or holds a space."
                raise ValueError(
                    f"The table has {needed} columns, but line {line} has {len(row)}. Correct or "
                    f"delete that line, which starts with {row[0][:40]!r}."
                    + spaces
                    * (separator in SPACED)
                )
            yield (row + [""] * width)[:width]


def _read_regular(
    file: TextFile, skip: int, layout: Layout, options: Options
) -> list[pa.ChunkedArray]:
    """Read with Arrow, many times faster than `csv`. Raises ArrowInvalid at anything irregular."""
    commas = layout.decimal == "," and options.decimal != "."
    names = options.names or layout.header or ()
    ours = {at for at, name in enumerate(names) if is_ours(name)}
    types = {
        str(at): pa.string() if at in ours else _arrow_type(cells, commas)
        for at, cells in enumerate(layout.sample)
    }
    reading = pa.csv.ReadOptions(
        skip_rows=skip,
        encoding=file.encoding,
        column_names=list(types),
        block_size=_BLOCK_BYTES * (4 if len(types) > _WIDE_COLUMNS else 1),
    )
    conversion = pa.csv.ConvertOptions(
        column_types=types,
        null_values=["", *(case(m) for m in MISSING_MARKS for case in (str, str.upper, str.title))],
        decimal_point="," if commas else ".",
    )
    with pa.OSFile(str(file.path)) as source:
        parsing = pa.csv.ParseOptions(delimiter=file.separator)
        columns = pa.csv.read_csv(source, reading, parsing, conversion).columns
    for at, column in enumerate(columns):  # in place, so that each column's text is freed
        if pa.types.is_dictionary(column.type):
            columns[at] = column = _decimals_or_text(column.combine_chunks())
        elif column.type == pa.string() and at not in ours:
            columns[at] = column = plain_integers(column)
        if column.type == pa.string() and _hides_irregular_line(pc.unique(column), at):
            raise pa.ArrowInvalid("Arrow lets comments and misplaced quotation marks pass.")
    return columns


def _arrow_type(cells: tuple[str, ...], commas: bool) -> pa.DataType:
    """Arrow parses only sure decimals: whole numbers may yet prove to be IDs, and 1.1 a label."""
    fits = all(map(is_comma_number, cells)), all(map(is_point_number, cells))
    if fits != (commas, not commas):
        return pa.string()
    return pa.dictionary(pa.int32(), pa.string()) if may_be_numbered(cells) else pa.float64()


def _decimals_or_text(column: pa.DictionaryArray) -> pa.ChunkedArray:
    """A short cut: float64 if each of the distinct cells is a number that loses nothing as one."""
    levels = column.dictionary
    with suppress(pa.ArrowInvalid):
        numbers = strip(levels).cast(pa.float64())
        distinct = len(pc.unique(numbers)) == len(levels)
        levels = numbers if distinct and not pc.any(pc.ends_with(levels, ".10")).as_py() else levels
    return pa.chunked_array([levels.take(column.indices)])


def _hides_irregular_line(cells: pa.Array, column: int) -> bool:
    found = pc.or_(pc.match_substring(cells, "\n"), pc.starts_with(cells, ' "'))
    if column == 0:
        found = pc.or_(found, pc.match_substring_regex(cells, REMARK))
    return bool(pc.any(found).as_py())
