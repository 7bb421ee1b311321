"""From files to a clean, typed DataFrame."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from romo_fast.checks import keeps
from romo_fast.files import AnyPath
from romo_fast.io.archives import unpacked
from romo_fast.io.delimited import read_delimited
from romo_fast.io.frames import without_codes
from romo_fast.io.numerals import cell_text
from romo_fast.io.stored import READERS
from romo_fast.io.tidying import Options, tidy_grid, tidy_stored
from romo_fast.io.workbooks import read_sheets

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: AnyPath | Iterable[AnyPath],
    *,
    sheet: str | Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    missing: Iterable[str | float] | str | float | None = (),
    decimal: str | None = None,
    encoding: str | None = None,
    errors: str = "raise",
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, JSON lines or NumPy file. See docs/files.md for the rules.

    Args:
        path: a file, which may be compressed, or a list of files with the same columns.
        sheet: the name of a workbook's sheet, or a list of sheets with the same columns.
        names: the column names, for a file that has none or in place of its own.
        missing: values that mean "not measured", such as -200.
        decimal: the decimal mark, "." or ",", where `1,234` could be read in two ways.
        encoding: that of a text file which is not Unicode, such as "gbk".
        errors: with "keep", a column of numbers with some words in it is read as text.
    """
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    sheets = [str(title) for title in ([sheet] if isinstance(sheet, str | int) else sheet or ())]
    missing = [missing] if isinstance(missing, str | int | float) else missing
    codes = () if missing is None else tuple(str(code).strip() for code in missing)
    options = Options(
        None if names is None else list(names), codes, decimal, encoding, keeps(errors)
    )
    _check(paths, options)
    parts = [part for file in paths for part in _read_file(file, sheets, options)]
    table = parts[0][1] if len(parts) == 1 else _stack(parts, options)
    if table.empty:
        raise ValueError(f"Cannot read {paths[0]}. It has no rows of data.")
    numbers = pd.to_numeric(pd.Series(codes).replace(",", ".", regex=True), "coerce").dropna()
    if len(numbers):  # for a model to remember
        table.attrs["romo_missing"] = [*table.attrs.get("romo_missing", []), *map(float, numbers)]
    return without_codes(table, numbers.tolist())


def _check(paths: list[Path], options: Options) -> None:
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"The `decimal` option must be '.' or ',', not {options.decimal!r}.")
    try:
        "".encode("utf-8" if options.encoding is None else options.encoding)
    except LookupError:
        message = f"The `encoding` option must be one such as 'gbk', not {options.encoding!r}."
        raise ValueError(message) from None
    if not paths:
        raise ValueError("The list of files is empty.")
    for path in paths:
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}.")


def _read_file(path: Path, sheets: list[str], options: Options) -> list[tuple[str, pd.DataFrame]]:
    """The file's table, or those of its sheets, each with what to call it in a message."""
    try:
        with unpacked(path) as plain:
            suffix = plain.suffix.lower()
            if suffix in READERS:
                return [(str(path), tidy_stored(READERS[suffix](plain, options), options))]
            if suffix not in _WORKBOOKS:
                return [(str(path), tidy_grid(read_delimited(plain, options), options))]
            tables = [
                tidy_grid(grid, options) for grid in read_sheets(plain, sheets, options.names)
            ]
            titles = [f"sheet {title!r} of {path}" for title in sheets] or [str(path)]
            return list(zip(titles, tables, strict=True))
    except (pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"Cannot read {path}. It is not a whole {suffix} file: {error}") from error
    except UnicodeError as error:
        raise ValueError(f"Cannot read {path}. Check the `encoding` option: {error}") from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from error


def _stack(parts: list[tuple[str, pd.DataFrame]], options: Options) -> pd.DataFrame:
    """One table below another, with the first one's order of columns."""
    (first, model), units = parts[0], dict[str, str]()
    for source, table in parts:
        if odd := [
            *model.columns.difference(table.columns),
            *table.columns.difference(model.columns),
        ]:
            listed = ", ".join(map(repr, odd[:10]))
            raise ValueError(
                f"{first} and {source} must have the same columns. One lacks {listed}."
            )
        for name, unit in table.attrs.get("romo_units", {}).items():
            if units.setdefault(name, unit) != unit:
                raise ValueError(f"{name!r} is in {unit} in {source}, but in {units[name]} before.")
    tables = [table for _, table in parts if len(table)] or [model]
    stacked = pd.concat(tables, ignore_index=True)[model.columns]
    # A column with numbers in one file and words in another is typed again, as if they were one.
    plain = Options(None, (), ".", None, options.keeps_words)
    for name in stacked.columns[stacked.dtypes == "object"]:
        if any(table[name].dtype != "object" for table in tables):
            stacked[name] = stacked[name].map(cell_text, na_action="ignore").astype("str")
            stacked[name] = tidy_stored(stacked[[name]], plain)[name]
    codes = {code for table in tables for code in table.attrs.get("romo_missing", [])}
    attrs = {"romo_units": units, "romo_missing": sorted(codes)}
    stacked.attrs = {key: value for key, value in attrs.items() if value}
    return stacked
