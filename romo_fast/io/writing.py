"""From a DataFrame to a file that a spreadsheet opens safely."""

import datetime
import io
import math
import re
from collections.abc import Callable, Iterator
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
_BATCH_ROWS = 8192  # formatted at a time, so that the text stays in the processor's cache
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
    columns = [_csv_column(column, field) for _, column in table.items()]
    for start in range(0, len(table) if columns else 0, _BATCH_ROWS):
        cells = [_as_text(column[start : start + _BATCH_ROWS]) for column in columns]
        blanks = {"null_handling": "replace", "null_replacement": field("")}
        gap, end, nothing = (pa.scalar(text, _TEXT) for text in (separator, "\n", ""))
        cells[-1] = pc.binary_join_element_wise(cells[-1], end, nothing, **blanks)
        lines = pc.binary_join_element_wise(*cells, gap, **blanks)
        yield lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def _csv_column(column: pd.Series, field: Callable[[Any], str]) -> pa.Array:
    """Numbers as they are, and anything else as the text of its fields."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pa.array(column.to_numpy(), from_pandas=True)
    if column.dtype == object:  # Its values may be unhashable, or equal as 1 and True are.
        return pa.array(list(map(field, column)), _TEXT, mask=column.isna().to_numpy())
    codes, levels = pd.factorize(column.astype("str") if column.dtype.kind in "mM" else column)
    return pa.array(list(map(field, levels.tolist())), _TEXT).take(pa.array(codes, mask=codes < 0))


def _as_text(values: pa.Array) -> pa.Array:
    """Floats get the fewest digits that read back exactly, and a point if they are whole."""
    text = values.cast(_TEXT)
    if not pa.types.is_floating(values.type):
        return text
    numbers = values.to_numpy(zero_copy_only=False)
    if not (whole := numbers == np.trunc(numbers)).any():
        return text
    pointed = pc.replace_substring_regex(text.filter(whole), r"^(-?\d+)$", r"\1.0")
    return pc.replace_with_mask(text, whole, pointed)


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
