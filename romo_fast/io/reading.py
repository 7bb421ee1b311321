"""From a file to a clean, typed DataFrame."""

import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from python_calamine import CalamineError, CalamineWorkbook

from romo_fast.files import AnyPath
from romo_fast.io.cells import parse_column, strip
from romo_fast.io.delimited import read_delimited
from romo_fast.io.frames import as_table, find_column, without_codes
from romo_fast.io.layout import HEAD_ROWS, Layout, find_layout, to_columns

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SUMMARY = re.compile(r"((grand )?totals?|sum|average):?", re.IGNORECASE)
_ESCAPED_FORMULA = "^'([-+=@])"  # as `write_table` leaves it in a CSV


def read_table(
    path: AnyPath,
    *,
    sheet: str | None = None,
    names: Sequence[str] | None = None,
    missing: Iterable[str | float] | str | float | None = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, .npy or .npz file. See docs/files.md for the rules.

    Args:
        sheet: the name of a workbook's sheet.
        names: the column names, for a file that has none or in place of its own.
        missing: values that mean "not measured", such as -200.
        decimal: the decimal mark, "." or ",", where `1,234` could be read in two ways.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    if decimal not in (None, ".", ","):
        raise ValueError(f"The `decimal` option must be '.' or ',', not {decimal!r}.")
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    names = None if names is None else list(names)
    missing = [missing] if isinstance(missing, str | int | float) else missing
    codes = () if missing is None else tuple(str(code).strip() for code in missing)
    try:
        if suffix in (".parquet", ".pq", ".npy", ".npz"):
            table = _read_arrays(path) if suffix.startswith(".np") else pd.read_parquet(path)
            table = _tidy_stored(table, names, codes, decimal)
        elif suffix in _WORKBOOKS:
            table = _tidy_text(*_read_sheet(path, sheet, names), names, codes, decimal)
        else:
            table = _tidy_text(*read_delimited(path, names, decimal), names, codes, decimal)
        if table.empty:
            raise ValueError("It has no rows of data.")
    except (pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"Cannot read {path}. It is not a whole {suffix} file: {error}") from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from error
    numbers = pd.to_numeric(pd.Series(codes).replace(",", ".", regex=True), "coerce").dropna()
    if len(numbers):  # for a model to remember
        table.attrs["romo_missing"] = [*table.attrs.get("romo_missing", []), *map(float, numbers)]
    return without_codes(table, numbers.tolist())


def _read_sheet(
    path: Path, sheet: str | None, names: Sequence[str] | None
) -> tuple[Layout, list[pa.ChunkedArray]]:
    try:
        with path.open("rb") as file:  # Unnamed, so that its contents decide the format.
            book = CalamineWorkbook.from_filelike(file)
            wanted = book.sheet_names
            if sheet is not None:
                wanted = [str(find_column(sheet, wanted, "sheet"))]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    except CalamineError as error:
        raise ValueError(f"It is not a whole {path.suffix.lower()} file: {error}") from error
    if not (sheets := [page for page in sheets if page.height]):
        raise ValueError("It is empty.")
    if max(sheets, key=lambda page: page.height * page.width) is not sheets[0]:
        listed = ", ".join(f"{page.name!r} ({page.height} rows)" for page in sheets)
        raise ValueError(f"Choose a sheet with the `sheet` option: {listed}.")
    rows = [list(map(_cell_text, row)) for row in sheets[0].to_python()]
    layout = find_layout(rows[:HEAD_ROWS], names)
    return layout, to_columns(rows[layout.start :], len(rows[0]))


def _cell_text(value: object) -> str:
    text = str(value)
    if not isinstance(value, float):
        return text
    # A stored 1.234 becomes 1.2340, which nothing can take for 1234.
    return text + "0" if text[-4:-3] == "." else text.removesuffix(".0")


def _read_arrays(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("It is not a NumPy file.")
        file.seek(0)
        stored = np.load(file, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return as_table(stored)
        parts = {key: as_table(stored[key]) for key in stored}
    if len({len(part) for part in parts.values()}) != 1:
        lengths = {key: len(part) for key, part in parts.items()}
        raise ValueError(f"Its arrays must have the same number of rows, but have {lengths}.")
    named = [
        part.add_prefix(f"{key}_") if part.shape[1] > 1 else part.set_axis([key], axis=1)
        for key, part in parts.items()
    ]
    return pd.concat(named, axis=1)


def _tidy_stored(
    table: pd.DataFrame, names: Sequence[str] | None, codes: tuple[str, ...], decimal: str | None
) -> pd.DataFrame:
    """Tidy a table whose file records its types: only the names and the text need work."""
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    table.columns = pd.Index(_column_names(list(map(str, table.columns)), names))
    for name in table.columns[[isinstance(dtype, pd.StringDtype) for dtype in table.dtypes]]:
        text = strip(pa.chunked_array(pa.array(table[name])), codes)
        table[name] = parse_column(text, name, decimal, beside_commas=False).to_pandas()
    return table


def _tidy_text(
    layout: Layout,
    columns: list[pa.ChunkedArray],
    names: Sequence[str] | None,
    codes: tuple[str, ...],
    decimal: str | None,
) -> pd.DataFrame:
    """Drop blank rows and columns, then name and type the rest."""
    if layout.header is None and names is None:
        raise ValueError(
            "It has no header: its first row holds data. Give the names of its "
            f"{sum(map(any, layout.sample))} columns with the `names` option, or add a header."
        )
    for at, column in enumerate(columns):
        columns[at] = strip(column) if column.type == pa.string() else column
    header = [
        re.sub(_ESCAPED_FORMULA, r"\1", name) for name in layout.header or [""] * len(columns)
    ]
    kept = [
        at
        for at, column in enumerate(columns)
        if header[at] or column.null_count < len(column) or len(names or ()) == len(columns)
    ]
    labels = _column_names([header[at] for at in kept], names)
    table = pa.table([columns[at] for at in kept], labels)
    columns.clear()
    if all(column.null_count for column in table.columns):
        table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    _refuse_summary_row(table)
    typed = dict(zip(labels, table.columns, strict=True))
    del table  # Each column's text is now freed as soon as it is parsed.
    for name, column in typed.items():
        if column.type == pa.string():
            if pc.any(pc.starts_with(column, "'")).as_py():
                column = pc.replace_substring_regex(column, _ESCAPED_FORMULA, r"\1")
            column = strip(column, codes) if codes else column
            typed[name] = parse_column(column, name, decimal, layout.has_decimal_commas)
    gaps = [name for name, column in typed.items() if column.type == "bool" and column.null_count]
    frame = pa.table(typed).to_pandas()
    return frame.astype(dict.fromkeys(gaps, "boolean")) if gaps else frame


def _refuse_summary_row(table: pa.Table) -> None:
    for column in table.columns if len(table) else ():
        if (label := column[-1].as_py()) is not None:
            if _SUMMARY.fullmatch(str(label)) and pc.index(column, label).as_py() == len(table) - 1:
                raise ValueError(f"Its last row, {label!r}, sums up the others. Delete that row.")
            return


def _column_names(header: list[str], names: Sequence[str] | None) -> list[str]:
    """Stripped and unique: a blank name becomes `column_3`, and a second `x` becomes `x_2`."""
    if names is not None and len(names) != len(header):
        raise ValueError(f"It has {len(header)} columns, but the `names` option has {len(names)}.")
    given = [unicodedata.normalize("NFC", str(name).strip()) for name in names or header]
    reserved, unique = set(given), dict[str, None]()
    for position, name in enumerate(given, start=1):
        label, copy = name or f"column_{position}", 1
        while label in unique or (label != name and label in reserved):
            copy += 1
            label = f"{name or 'column'}_{copy}"
        unique[label] = None
    return list(unique)
