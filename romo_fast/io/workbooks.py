"""Read the sheets of an Excel or OpenDocument workbook into columns."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

lazy import python_calamine as calamine

from romo_fast.io.frames import find_column, fold
from romo_fast.io.layout import HEAD_ROWS, Grid, Row, find_layout, point_out_units, to_columns
from romo_fast.io.numerals import cell_text


def read_sheets(path: Path, wanted: Sequence[str], names: Sequence[str] | None) -> list[Grid]:
    """The sheets that are named, or else the one that holds the table."""
    try:
        with path.open("rb") as file:  # Unnamed, so that its contents decide the format.
            book = calamine.CalamineWorkbook.from_filelike(file)
            titles = [str(find_column(title, book.sheet_names, "sheet")) for title in wanted]
            sheets = [_load(book, title) for title in titles] or [_only_table(book)]
    except calamine.CalamineError as error:
        raise ValueError(f"It is not a whole {path.suffix.lower()} file: {error}") from error
    return [_grid(sheet, names) for sheet in sheets]


def _load(book: calamine.CalamineWorkbook, title: str) -> calamine.CalamineSheet:
    with suppress(calamine.MergedCellsNotSupported):
        return book.get_sheet_by_name(title, load_merged_cells=True)
    return book.get_sheet_by_name(title, load_merged_cells=False)


def _only_table(book: calamine.CalamineWorkbook) -> calamine.CalamineSheet:
    """The first sheet on show, unless another is larger or carries on its table."""
    visible = calamine.SheetVisibleEnum.Visible
    hidden = {sheet.name for sheet in book.sheets_metadata if sheet.visible != visible}
    sheets = [sheet for title in book.sheet_names if (sheet := _load(book, title)).height]
    if not sheets:
        raise ValueError("It is empty.")

    def listed(sheets: list[calamine.CalamineSheet]) -> str:
        return ", ".join(
            f"{sheet.name!r} ({'hidden, ' * (sheet.name in hidden)}{sheet.height} rows)"
            for sheet in sheets
        )

    shown = [sheet for sheet in sheets if sheet.name not in hidden]
    if not shown or any(_rivals(other, shown[0]) for other in shown[1:]):
        raise ValueError(
            "Choose a sheet, or several with the same columns, with the `sheet` option: "
            f"{listed(sheets)}."
        )
    if others := [s for s in sheets if s is not shown[0] and s.width > 1 and s.height > 2]:
        message = f"Read the sheet {shown[0].name!r}, and not {listed(others)}."
        warnings.warn(f"{message} The `sheet` option chooses another.", stacklevel=2)
    return shown[0]


def _rivals(other: calamine.CalamineSheet, first: calamine.CalamineSheet) -> bool:
    if other.height * other.width > first.height * first.width:
        return True
    with suppress(ValueError):  # A sheet of spaces has no layout.
        ours, theirs = (find_layout(_rows(s, HEAD_ROWS), None).header for s in (first, other))
        if ours is None or theirs is None:
            return other.width == first.width
        names = set(map(fold, ours)) - {""}
        return 2 * len(names & set(map(fold, theirs))) > len(names)
    return False


def _rows(sheet: calamine.CalamineSheet, count: int | None = None) -> list[Row]:
    return [list(map(cell_text, row)) for row in sheet.to_python(nrows=count)]


def _grid(sheet: calamine.CalamineSheet, names: Sequence[str] | None) -> Grid:
    """A merged cell's value holds in every row that it covers, and among data in every column."""
    rows, merged = _rows(sheet), _merged_ranges(sheet)
    for down, across in merged:
        for row in rows[down]:
            row[across.start] = rows[down.start][across.start]
    layout = find_layout(rows[:HEAD_ROWS], names)
    for down, across in merged:
        for row in rows[down] if down.start >= layout.start else ():
            if sum(map(bool, row)) > 1:  # Alone in its row, it is a heading or a note.
                row[across] = [row[across.start]] * len(row[across])
    point_out_units(layout)
    return Grid(layout, to_columns(rows[layout.start :], len(rows[0])))


def _merged_ranges(sheet: calamine.CalamineSheet) -> list[tuple[slice, slice]]:
    """The rows and columns of each, counted from the sheet's first filled row and column."""
    top, left = sheet.start or (0, 0)
    with suppress(calamine.MergedCellsNotSupported):
        return [
            (slice(row - top, last_row - top + 1), slice(column - left, last_column - left + 1))
            for (row, column), (last_row, last_column) in sheet.merged_cell_ranges
            if 0 <= row - top < sheet.height and 0 <= column - left < sheet.width
        ]
    return []
