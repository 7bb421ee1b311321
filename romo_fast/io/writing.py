"""From a DataFrame to a file that a spreadsheet opens safely."""

import datetime
import io
import math
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import xlsxwriter

from romo_fast.files import AnyPath, atomic_path
from romo_fast.io.frames import as_table
from romo_fast.io.numerals import EXACT_DIGITS

# Bare signs (the levels of a factorial design) and signed numbers are not formulas.
_FORMULA = re.compile(r"(?![-+]+\Z|[-+][\d.]+\Z)\s*[-+=@]")
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_TEXT = pa.large_string()
_BATCH_CELLS = 2**18  # formatted at a time, so that the text stays in the processor's cache
_FIRST_SHEET_DAY = datetime.datetime(
    1900, 3, 1
)  # Excel has none before 1900, and miscounts to here


def write_table(table: Any, path: AnyPath) -> None:
    """Write CSV, TSV, Excel or Parquet, by the suffix of `path`: whole, or not at all."""
    frame, suffix = as_table(table), output_suffix(path)
    with atomic_path(path) as temporary:
        if suffix == ".xlsx":
            temporary.write_bytes(_workbook(frame))
        elif suffix == ".parquet":
            try:
                frame.rename(columns=str).to_parquet(temporary, index=False)
            except pa.ArrowException as error:
                raise ValueError(f"Cannot write {path}; use .csv. {error}") from error
        else:
            with temporary.open("wb") as file:
                file.writelines(_csv_parts(frame, _SEPARATORS[suffix]))


def output_suffix(path: AnyPath) -> str:
    """The suffix of `path`, if `write_table` knows it. Call this before any long work."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".xlsx", ".parquet"):
        raise ValueError(f"Cannot write {path}: end the name in .csv, .tsv, .xlsx or .parquet.")
    return suffix


def csv_text(table: pd.DataFrame, separator: str = ",") -> str:
    """The table as CSV, with an apostrophe before text that a spreadsheet would run."""
    return b"".join(_csv_parts(table, separator)).decode()


def _csv_parts(table: pd.DataFrame, separator: str) -> Iterator[bytes | pa.Buffer]:
    """Arrow's kernels do the work. Its own writer would quote all text and drop the `.0` of 3.0."""
    # A lone column has no separator to show that a space is none, or that a blank line is a row.
    alone = table.shape[1] == 1
    needs_quotes = re.compile(
        rf'[{separator}"\r\n]|^\s*(#|//|```)' + r"|[ \t,;|]|^$" * alone
    ).search

    def field(value: Any) -> str:
        text = f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else str(value)
        return '"{}"'.format(text.replace('"', '""')) if needs_quotes(text) else text

    yield (separator.join(map(field, table.columns)) + "\n").encode()
    gap, end, nothing, blank = (pa.scalar(s, _TEXT) for s in (separator, "\n", "", field("")))
    pieces = list(_pieces(table, field, alone))
    size = 1 + _BATCH_CELLS // max(table.shape[1], 1)
    for start in range(0, len(table) if pieces else 0, size):
        cells = [
            _joined(part, gap, blank) if isinstance(part, np.ndarray) else part.fill_null(blank)
            for part in (piece[start : start + size] for piece in pieces)
        ]
        cells[-1] = pc.binary_join_element_wise(cells[-1], end, nothing)
        lines = pc.binary_join_element_wise(*cells, gap) if cells[1:] else cells[0]
        yield lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def _pieces(
    table: pd.DataFrame, field: Callable[[Any], str], alone: bool
) -> Iterator[np.ndarray | pa.Array]:
    """Neighbouring numbers of one dtype as one block, and each other column as its fields."""
    first = 0
    for dtype, run in groupby(table.dtypes):
        columns = table.iloc[:, first : (first := first + len(list(run)))]
        if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            yield columns.to_numpy()
        else:
            yield from (_fields(column, field, alone) for _, column in columns.items())


def _fields(column: pd.Series, field: Callable[[Any], str], alone: bool) -> pa.Array:
    if column.dtype == object:  # Its values may be unhashable, or equal as 1 and True are.
        return pa.array(list(map(field, column)), _TEXT, mask=column.isna().to_numpy())
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.StringDtype):
        column = column.astype("str")
        text = pa.chunked_array(pa.array(column)).cast(_TEXT).combine_chunks()
        if not alone and _is_plain(text):
            return text
    codes, levels = pd.factorize(column)
    return pa.array(list(map(field, levels.tolist())), _TEXT).take(pa.array(codes, mask=codes < 0))


def _is_plain(text: pa.Array) -> bool:
    """Whether each cell is its own field: it starts with a letter or digit, and needs no quotes."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    spelt, starts = data.to_pybytes(), ends[:-1][ends[:-1] < ends[1:]]
    first = np.frombuffer(spelt, np.uint8)[starts].tobytes()
    return (first.isalnum() or not first) and not any(byte in spelt for byte in b',;|\t"\r\n')


def _joined(numbers: np.ndarray, gap: pa.Scalar, blank: pa.Scalar) -> pa.Array:
    """The text of each row of a block."""
    text = _as_text(numbers.ravel()).fill_null(blank)
    rows = pa.LargeListArray.from_arrays(np.arange(0, numbers.size + 1, numbers.shape[1]), text)
    return pc.binary_join(rows, gap)


def _as_text(numbers: np.ndarray) -> pa.Array:
    """Floats get the fewest digits that read back exactly, and a point if they are whole."""
    text = pa.array(numbers, from_pandas=True).cast(_TEXT)
    if numbers.dtype.kind != "f" or not (whole := numbers == np.trunc(numbers)).any():
        return text
    bare = text.filter(whole)  # some have an exponent, or are infinite
    point = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(bare, "-")), ".0", "").cast(_TEXT)
    pointed = pc.binary_join_element_wise(bare, point, pa.scalar("", _TEXT))
    return pointed if whole.all() else pc.replace_with_mask(text, whole, pointed)


class _ExactFloat(float):
    """XlsxWriter formats numbers with 16 digits, and some floats need 17."""

    def __format__(self, specification: str) -> str:
        return repr(float(self))


def _is_sheet_date(value: Any) -> bool:
    naive = isinstance(value, datetime.datetime) and value.tzinfo is None
    return naive and value >= _FIRST_SHEET_DAY


def _workbook(table: pd.DataFrame) -> bytes:
    if len(table) >= 2**20 or table.shape[1] > 2**14:
        raise ValueError("A sheet holds at most 1,048,575 rows of 16,384 columns. Use .csv.")
    file, options = io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm:ss", "in_memory": True}
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for column, (name, values) in enumerate(table.items()):
            sheet.write_string(0, column, str(name))
            for row, (value, absent) in enumerate(zip(values, values.isna(), strict=True), start=1):
                if absent:
                    continue
                if pd.api.types.is_bool(value):
                    sheet.write_boolean(row, column, value)
                elif pd.api.types.is_integer(value) and abs(int(value)) < 10**EXACT_DIGITS:
                    sheet.write_number(row, column, value)
                elif pd.api.types.is_float(value) and math.isfinite(value):
                    sheet.write_number(row, column, _ExactFloat(value))
                elif _is_sheet_date(value):
                    sheet.write_datetime(row, column, value)
                elif sheet.write_string(row, column, str(value)):
                    raise ValueError(f"Column {name!r} has text too long for a sheet. Use .csv.")
    return file.getvalue()
