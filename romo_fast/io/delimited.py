"""Split a CSV, TSV or other delimited text file into columns."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from romo_fast.io.cells import MISSING_MARKS, plain_integers
from romo_fast.io.layout import (
    HEAD_ROWS,
    Layout,
    Row,
    find_layout,
    is_comma_number,
    is_point_number,
    to_columns,
)

_BLOCK_BYTES = 1 << 24


def read_delimited(
    path: Path, names: Sequence[str] | None, decimal: str | None
) -> tuple[Layout, list[pa.ChunkedArray]]:
    """The file's layout and its columns of data: text, or numbers where that is certain."""
    encoding = _encoding(path)
    with path.open(encoding=encoding, newline="") as file:
        lines = list(islice(file, 2 * HEAD_ROWS))
    if "\0" in "".join(lines[:1]):
        raise ValueError("It is not text. Use a CSV, TSV, Excel, Parquet, .npy or .npz file.")
    separator = max("\t;,|", key=lambda separator: _regularity(lines, separator))
    head = list(islice(_numbered_rows(path, encoding, separator), HEAD_ROWS))
    layout = find_layout([row for _, row in head], names)
    if len(layout.sample) == 1 and sum(map(bool, map(is_point_number, lines[-1].split()))) > 1:
        raise ValueError("Its cells are separated by spaces. Use commas or tabs.")
    width = len(layout.header or layout.sample)
    if len(head) == HEAD_ROWS and len(layout.sample) == width:
        skip = head[layout.start - 1][0] if layout.start else 0
        options = pa.csv.ReadOptions(skip_rows=skip, encoding=encoding)
        with suppress(pa.ArrowInvalid):
            return layout, _read_regular(path, options, separator, layout, decimal)
    body = islice(_numbered_rows(path, encoding, separator), layout.start, None)
    return layout, to_columns(_even_rows(body, layout), width)


def _numbered_rows(path: Path, encoding: str, separator: str) -> Iterator[tuple[int, Row]]:
    with path.open(encoding=encoding, newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield reader.line_num, row
        except csv.Error as error:
            message = f"A quotation mark is out of place at or above line {reader.line_num}"
            raise ValueError(f"{message} ({error}).") from error


def _even_rows(rows: Iterator[tuple[int, Row]], layout: Layout) -> Iterator[Row]:
    """Rows may differ in trailing separators. Any other difference may be a shifted cell."""
    columns = layout.header or layout.sample
    width, needed = len(columns), 1 + max((at for at, c in enumerate(columns) if c), default=0)
    for line, row in rows:
        if len(row) == width:
            yield row
        elif any(map(str.strip, row)):
            if len(row) < needed or any(map(str.strip, row[width:])):
                raise ValueError(
                    f"The table has {needed} columns, but line {line} has {len(row)}. Correct or "
                    f"delete that line, which starts with {row[0][:40]!r}."
                )
            yield (row + [""] * width)[:width]


def _encoding(path: Path) -> str:
    # Empty chunks turn off its tests for prose, which take UTF-8 among digits for cp1252.
    match = charset_normalizer.from_path(
        path,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise ValueError("It is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8 CSV.")
    return "utf_8_sig" if match.encoding == "utf_8" and match.bom else match.encoding


def _regularity(lines: list[str], separator: str) -> int:
    """How many lines have the usual number of cells, if that is more than one."""
    with suppress(csv.Error):
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    return 0


def _read_regular(
    path: Path, options: pa.csv.ReadOptions, separator: str, layout: Layout, decimal: str | None
) -> list[pa.ChunkedArray]:
    """Read with Arrow, many times faster than `csv`. Raises ArrowInvalid at anything irregular."""
    # Arrow parses only columns that show a decimal mark: whole numbers may yet prove to be IDs.
    commas = layout.has_decimal_commas and decimal != "."
    types = {}
    for at, cells in enumerate(layout.sample):
        fits = all(map(is_comma_number, cells)), all(map(is_point_number, cells))
        types[str(at)] = pa.float64() if fits == (commas, not commas) else pa.string()
    options.column_names = list(types)
    options.block_size = _BLOCK_BYTES if len(types) > 200 else _BLOCK_BYTES // 4
    conversion = pa.csv.ConvertOptions(
        column_types=types,
        null_values=["", *(case(m) for m in MISSING_MARKS for case in (str, str.upper, str.title))],
        decimal_point="," if commas else ".",
    )
    with pa.OSFile(str(path)) as file:
        table = pa.csv.read_csv(file, options, pa.csv.ParseOptions(delimiter=separator), conversion)
    columns = table.columns
    del table  # Each column's text is now freed as soon as it is parsed.
    for at, column in enumerate(columns):
        columns[at] = plain_integers(column) if column.type == pa.string() else column
    for text in (pc.unique(column) for column in columns if column.type == pa.string()):
        if pc.any(pc.or_(pc.match_substring(text, "\n"), pc.starts_with(text, ' "'))).as_py():
            raise pa.ArrowInvalid("Arrow lets a misplaced quotation mark pass.")
    return columns
