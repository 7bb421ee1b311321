"""The passage between users' rows and the search's values."""

import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.columns import BLANK, Column, as_numbers, as_text, letters, level_codes
from romo_fast.data.faults import refuse_rows
from romo_fast.data.schema import Schema
from romo_fast.io import is_ours
from romo_fast.io.cells import words_in
from romo_fast.io.frames import as_table, find_column
from romo_fast.space.rules import differ


def to_table(schema: Schema, rows: Any) -> pd.DataFrame:
    """Rows in any accepted form, with the log's spelling of the column names."""
    if isinstance(rows, pd.Series):
        rows = pd.DataFrame([rows.to_dict()], [rows.name or 0])
    elif isinstance(rows, Mapping):
        rows = pd.DataFrame(rows if any(map(np.ndim, rows.values())) else [rows])
    elif isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
        rows = pd.DataFrame(rows)
    if not hasattr(rows, "columns"):
        return _named(schema, as_table(rows), np.ndim(rows))
    table, renamed = as_table(rows), {}
    for name in table.columns.difference(schema.names, sort=False):
        with suppress(ValueError):  # other columns are carried along
            if (known := find_column(name, schema.names)) not in table.columns:
                renamed[name] = known
    for name, unit in table.attrs.get("romo_units", {}).items():
        if (logged := schema.units.get(renamed.get(name, name), unit)) != unit:
            message = f"{name!r} was read in {unit}, but the model's log had it in {logged}."
            warnings.warn(f"{message} Nothing is converted.", stacklevel=1)
    return refuse_repeats(table.rename(columns=renamed))


def _named(schema: Schema, array: pd.DataFrame, dimensions: int) -> pd.DataFrame:
    """An array holds the columns that the model keeps or, if the log was an array, all of those."""
    array = array.T if dimensions == 1 and len(schema.parts) > 1 else array
    if array.shape[1] == len(schema.parts):
        return array.set_axis(list(schema.parts), axis=1)
    if set(schema.parts) <= set(array.columns) <= set(schema.names):
        return array
    raise ValueError(f"The rows have {array.shape[1]} columns, and the model {len(schema.parts)}.")


def refuse_repeats(table: pd.DataFrame) -> pd.DataFrame:
    for name in table.columns[table.columns.duplicated()]:
        raise ValueError(f"The column {name!r} appears twice.")
    return table


def to_values(schema: Schema, rows: pd.DataFrame, optional: np.ndarray | None = None) -> np.ndarray:
    """(rows, inputs): numbers, or category codes with -1 for an unseen one; NaN if missing.

    The rows need not have the inputs that `optional` masks.
    """
    values = np.full((len(rows), len(schema.inputs)), np.nan, order="F")
    numeric = {
        name: at for at, (name, dtype) in enumerate(rows.dtypes.items()) if dtype.kind in "iuf"
    }
    plain = {}  # the places of numbers that need no parsing, by input
    for source, numbers in schema.learned.items():
        if source in numeric and not schema.classes[numbers[0]]:
            plain[numbers[0]] = numeric[source]
        elif source in rows.columns:
            values[:, numbers] = np.column_stack(_read(rows[source], schema.parts[source]))
        elif optional is None or not optional[numbers].all():
            raise ValueError(f"The rows have no column {source!r}, which the model needs.")
    step = 1 + 2**20 // max(len(rows), 1)  # in blocks, which bounds the copies
    for start in range(0, len(plain), step):
        numbers = list(plain)[start : start + step]
        block = rows.take([plain[n] for n in numbers], axis=1).to_numpy(float, na_value=np.nan)
        values[:, numbers] = np.where(np.isinf(block), np.nan, block)
    for code in schema.missing:
        values[(values == code) & (schema.classes == 0)] = np.nan
    return values


def leaves_constants(schema: Schema, rows: pd.DataFrame) -> np.ndarray:
    """Per row: whether it has another value in a column that never varied in the log."""
    leaves = np.zeros(len(rows), bool)
    for source, (column, *others) in schema.parts.items():
        if column.kind != "constant" or others or source not in rows.columns:
            continue
        if column.levels:
            leaves |= level_codes(rows[source], column.levels) == -1
        elif (numbers := as_numbers(rows[source])) is not None:
            leaves |= abs(numbers - column.low) > 1e-6 * abs(column.low)
    return leaves


def _read(series: pd.Series, parts: list[Column]) -> list[np.ndarray]:
    if parts[0].position is not None:
        positions = zip(parts, letters(series, len(parts)).T, strict=True)
        return [
            level_codes(pd.Series(cells).mask(cells == ""), part.levels)
            for part, cells in positions
            if part.categorical
        ]
    if parts[0].categorical:
        return [level_codes(series, parts[0].levels)]
    return [amounts(series)]


def amounts(series: pd.Series) -> np.ndarray:
    """The cells of a column that must hold numbers. Words are the fault of their own rows."""
    doubt = None
    try:
        if (numbers := as_numbers(series)) is not None:
            return numbers
    except ValueError as error:
        doubt = error
    refuse_rows(
        words_in(series),
        lambda row: (
            f"Row {series.index[row]} has the text {str(series.iloc[row])!r} for {series.name!r}, "
            "which must be a number."
        ),
    )
    if doubt:
        raise doubt
    return pd.to_numeric(as_text(series), errors="coerce").to_numpy(float)  # blanks, or 007


def to_frame(
    schema: Schema, rows: pd.DataFrame, before: np.ndarray, after: np.ndarray
) -> pd.DataFrame:
    """`rows`, whose values are `before`, with only the cells that differ in `after` rewritten."""
    rows = rows.drop(
        columns=[*schema.measured, *schema.ignored, *filter(is_ours, rows)], errors="ignore"
    )
    table = dict(rows.reset_index(drop=True).items())
    changed = differ(before, after)
    for source, numbers in schema.learned.items():
        old, parts, touched = table.get(source), schema.parts[source], changed[:, numbers].any(1)
        if old is not None and not touched.any():
            continue
        if not schema.classes[numbers[0]]:
            table[source] = _numbers(old, after[:, numbers[0]], touched, parts[0])
            continue
        codes = np.nan_to_num(np.where(changed[:, numbers], after[:, numbers], -1), nan=-1).astype(
            int
        )
        if parts[0].position is None:
            new = np.array(parts[0].levels, object)[codes[:, 0]]
        else:
            new = _sequences(old, parts, codes)
        table[source] = _categories(old, new, touched, parts[0])
    return pd.DataFrame(table)


def _numbers(old: pd.Series | None, new: np.ndarray, touched: np.ndarray, column: Column) -> Any:
    """In the old dtype, if that can hold them."""
    if old is not None and old.dtype.kind == "m":
        return pd.to_timedelta(pd.Series(new), unit="s").astype(old.dtype).where(touched, old)
    with np.errstate(all="ignore"):
        if old is None or not pd.api.types.is_numeric_dtype(old.dtype):
            whole = column.kind != "real" and (new.astype(np.int64) == new).all()
            return new.astype(np.int64) if whole else new
        cast = new.astype(getattr(old.dtype, "numpy_dtype", old.dtype))
    if cast.dtype.kind != "f" and (cast != new)[touched].any():
        return new
    if isinstance(old.dtype, np.dtype):  # an array is much cheaper than a Series
        return np.where(touched, cast, old.to_numpy())
    return pd.Series(new).astype(old.dtype)


def _sequences(old: pd.Series | None, parts: list[Column], codes: np.ndarray) -> np.ndarray:
    """`codes` has a column for each position that varies, and -1 where the letter stays."""
    usual = np.array([part.levels[0] for part in parts])
    cells = np.tile(usual, (len(codes), 1)) if old is None else letters(old, len(parts))
    cells = np.where(cells == "", usual, cells)
    for part, own in zip((part for part in parts if part.categorical), codes.T, strict=True):
        cells[own >= 0, part.position] = np.array(part.levels)[own[own >= 0]]
    return cells.view(f"U{len(parts)}")[:, 0].astype(object)


def _categories(
    old: pd.Series | None, new: np.ndarray, touched: np.ndarray, column: Column
) -> pd.Series:
    """Levels are kept as text: this writes them as the old column writes its own."""
    dtype, blank = None if old is None else old.dtype, new == BLANK
    if isinstance(dtype, pd.CategoricalDtype):
        spelled = dict(zip(as_text(pd.Series(dtype.categories)), dtype.categories, strict=True))
        new = np.array([spelled.get(text, text) for text in new], object)
        added = sorted(set(new[touched & ~blank]) - set(dtype.categories))
        dtype = pd.CategoricalDtype([*dtype.categories, *added], dtype.ordered) if added else dtype
    elif column.kind == "boolean" and not isinstance(dtype, pd.StringDtype):
        new = new == "True"
    elif not isinstance(dtype, pd.StringDtype):
        new = np.array([column.originals.get(text, text) for text in new], object)
    cells = pd.Series(np.where(blank, None, new), dtype=object)
    if old is None:
        return cells.infer_objects()
    merged = old.astype(object).mask(touched, cells)
    with suppress(TypeError, ValueError):
        if (cast := merged.astype(dtype)).isna().equals(merged.isna()):
            return cast
    return merged


def mutations(schema: Schema, before: np.ndarray, after: np.ndarray) -> dict[Hashable, list[str]]:
    """One design's changed letters by sequence, as in G126A. These positions count from 1."""
    found: dict[Hashable, list[str]] = {}
    for number in np.flatnonzero(differ(before, after)).tolist():
        if (column := schema.inputs[number]).position is not None:
            old, new = (
                column.levels[int(c)] if c >= 0 else "?" for c in (before[number], after[number])
            )
            found.setdefault(column.source, []).append(f"{old}{column.position + 1}{new}")
    return found
