"""From the columns that a file holds to a named and typed DataFrame."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.cells import Parsed, StrayWordsError, as_cells, parse_column, strip
from romo_fast.io.frames import is_ours
from romo_fast.io.layout import Grid
from romo_fast.io.numerals import DecimalMark, cell_text
from romo_fast.io.summaries import summary_rows

_ESCAPED_FORMULA = "^'([-+=@])"  # as `write_table` leaves it in a CSV
_SUMMARY_LABEL = re.compile(r"((grand )?totals?|sum|average):?", re.IGNORECASE)

Columns = dict[str, pa.ChunkedArray]


@dataclass(frozen=True)
class Options:
    """What the user said of a file. See `read_table`."""

    names: Sequence[str] | None
    missing: tuple[str, ...]
    decimal: str | None
    encoding: str | None
    keeps_words: bool = False


def tidy_stored(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Tidy a table whose file records its types: only the names and the text need work."""
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    table.columns = pd.Index(_column_names(list(map(str, table.columns)), options.names))
    for name in table.columns[[isinstance(dtype, pd.StringDtype) for dtype in table.dtypes]]:
        parsed = _parse(as_cells(table[name]), name, options, False)
        typed = _to_frame({name: parsed})
        table[name] = typed[name]
        if parsed.unit:
            table.attrs.setdefault("romo_units", {})[name] = parsed.unit
    return table


def tidy_grid(grid: Grid, options: Options) -> pd.DataFrame:
    """Drop blank rows and columns and summary rows, and name and type the rest."""
    columns, commas = _named_columns(grid, options.names), grid.layout.decimal == ","
    parsed, doubts = {}, []
    for name, column in columns.items():
        try:
            parsed[name] = _parse(column, name, options, commas)
        except ValueError as doubt:  # It may be over a summary's label.
            doubts.append(doubt)
    if summaries := _summaries(columns, parsed):
        columns = _without_summaries(columns, summaries)
        parsed = {name: _parse(column, name, options, commas) for name, column in columns.items()}
    else:
        _refuse_labelled_summary(columns)
        if doubts:
            raise doubts[0]
    return _to_frame(parsed)


def _named_columns(grid: Grid, names: Sequence[str] | None) -> Columns:
    if grid.layout.header is None and names is None:
        raise ValueError(
            "It has no header: its first row holds data. Give the names of its "
            f"{sum(map(any, grid.layout.sample))} columns with the `names` option, or add a header."
        )
    columns = grid.columns
    for at, column in enumerate(columns):  # in place, so that the unstripped text is freed
        columns[at] = strip(column) if column.type == pa.string() else column
    header = grid.layout.header or [""] * len(columns)
    kept = [
        at
        for at, column in enumerate(columns)
        if header[at] or column.null_count < len(column) or len(names or ()) == len(columns)
    ]
    labels = _column_names([re.sub(_ESCAPED_FORMULA, r"\1", header[at]) for at in kept], names)
    columns = [columns[at] for at in kept]
    if columns and all(column.null_count for column in columns):
        filled = reduce(pc.or_, map(pc.is_valid, columns))
        columns = [column.filter(filled) for column in columns]
    return dict(zip(labels, columns, strict=True))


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


def _parse(column: pa.ChunkedArray, name: str, options: Options, commas: bool) -> Parsed:
    if column.type not in (pa.string(), pa.large_string()):
        return Parsed(column)
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, _ESCAPED_FORMULA, r"\1")
    if options.missing and not is_ours(name):
        column = strip(column, options.missing)
    mark = DecimalMark(options.decimal, commas)
    try:
        return parse_column(column, name, mark)
    except StrayWordsError as words:
        if not options.keeps_words:
            raise
        # The numbers are spelt plainly, since what the file says of its decimal mark ends here.
        numbers, unit = parse_column(pc.if_else(words.is_number, column, None), name, mark)
        spelt = pa.array(list(map(cell_text, numbers.to_pylist())), column.type)
        return Parsed(pc.if_else(words.is_number, spelt, column), unit)


def _to_frame(parsed: dict[str, Parsed]) -> pd.DataFrame:
    columns = {name: values for name, (values, _) in parsed.items()}
    gaps = [name for name, c in columns.items() if c.null_count and c.type == pa.bool_()]
    frame = pa.table(columns).to_pandas()
    frame = frame.astype(dict.fromkeys(gaps, "boolean")) if gaps else frame
    if units := {name: unit for name, (_, unit) in parsed.items() if unit}:
        frame.attrs["romo_units"] = units
    return frame


def _summaries(columns: Columns, parsed: dict[str, Parsed]) -> list[int]:
    numbers, text, numeric = [], [], (pa.float64(), pa.int64())
    for name, column in columns.items():
        if is_ours(name):
            continue
        if name in parsed and parsed[name].values.type in numeric:
            numbers.append(parsed[name].values)
        else:
            text.append(column)
    return summary_rows(numbers, text)


def _without_summaries(columns: Columns, summaries: list[int]) -> Columns:
    kept = np.ones(len(next(iter(columns.values()))), bool)
    kept[summaries] = False
    cells = [column[summaries[0]] for column in list(columns.values())[:6]]
    example = ", ".join(str(cell) for cell in cells if cell.is_valid)
    rows = ", ".join(str(row + 1) for row in summaries[:10]) + ", ..." * (len(summaries) > 10)
    warnings.warn(f"Skipped the summary in data row {rows}, which starts: {example}", stacklevel=2)
    return {name: column.filter(kept) for name, column in columns.items()}


def _refuse_labelled_summary(columns: Columns) -> None:
    """A total of rows since deleted or filtered no longer adds up, but is still no design."""
    for column in () if any(map(is_ours, columns)) else columns.values():
        if len(column) and (label := column[-1].as_py()) is not None:
            named = _SUMMARY_LABEL.fullmatch(str(label))
            if named and pc.index(column, label).as_py() == len(column) - 1:
                raise ValueError(f"Its last row, {label!r}, sums up the others. Delete that row.")
            return
