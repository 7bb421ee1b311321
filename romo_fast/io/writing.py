"""From a DataFrame to a file that a spreadsheet opens safely."""

import datetime
import io
import math
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
lazy import xlsxwriter

from romo_fast.files import AnyPath, atomic_path
from romo_fast.io.frames import as_table

# Bare signs (the levels of a factorial design) and signed numbers are not formulas.
_FORMULA = re.compile(r"(?![-+]+\Z|[-+][\d.]+\Z)\s*[-+=@]")
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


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
            temporary.write_bytes(csv_text(frame, _SEPARATORS[suffix]).encode())


def output_suffix(path: AnyPath) -> str:
    """The suffix of `path`, if `write_table` knows it. Call this before any long work."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".xlsx", ".parquet"):
        raise ValueError(f"Cannot write {path}: end the name in .csv, .tsv, .xlsx or .parquet.")
    return suffix


def csv_text(table: pd.DataFrame, separator: str = ",") -> str:
    """The table as CSV, with an apostrophe before text that a spreadsheet would run."""
    safe = table.rename(columns=_escape)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind in "OU":
            cells = [_escape(cell) for cell in safe.iloc[:, position].tolist()]
            safe.isetitem(position, pd.array(cells, dtype=object))
    # A cell with a carriage return is quoted only if rows end in one. Drop those afterwards.
    parts = safe.to_csv(sep=separator, index=False, lineterminator="\r\n").split('"')
    parts[::2] = [unquoted.replace("\r", "") for unquoted in parts[::2]]
    return '"'.join(parts)


def _escape(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


class _ExactFloat(float):
    """XlsxWriter formats numbers with 16 digits, and some floats need 17."""

    def __format__(self, specification: str) -> str:
        return repr(float(self))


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
                elif pd.api.types.is_integer(value) and abs(int(value)) < 10**15:
                    sheet.write_number(row, column, value)
                elif pd.api.types.is_float(value) and math.isfinite(value):
                    sheet.write_number(row, column, _ExactFloat(value))
                elif isinstance(value, datetime.datetime) and value.tzinfo is None:
                    sheet.write_datetime(row, column, value)
                elif sheet.write_string(row, column, str(value)):
                    raise ValueError(f"Column {name!r} has text too long for a sheet. Use .csv.")
    return file.getvalue()
