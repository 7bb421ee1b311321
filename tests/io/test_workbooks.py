import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from romo_fast.io import read_table


def save(path, hidden=(), **sheets):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for title, table in sheets.items():
            table.to_excel(book, sheet_name=title, index=False)
            book.sheets[title].sheet_state = "hidden" if title in hidden else "visible"
    return path


def test_typed_and_stored_cells(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "log.XLSX"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Runs")
    for row in [["Report"], [], ["id", "stored", "typed"], ["007", 1.234, "2,5"], [8, "#N/A", 3]]:
        sheet.append([None, *row])
    book.save(path)
    expected = pd.DataFrame({"id": ["007", "8"], "stored": [1.234, np.nan], "typed": [2.5, 3]})
    assert_frame_equal(read_table(path, sheet="runs", decimal=","), expected)
    with pytest.raises(ValueError, match=r"`sheet` option.*'Runs'"):
        read_table(path)
    with pytest.raises(ValueError, match=r"no sheet 'Rns'\. Did you mean 'Runs'"):
        read_table(path, sheet="Rns")


def test_a_table_that_goes_on_in_another_sheet_is_not_cut_short(tmp_path, log):
    path = save(tmp_path / "log.xlsx", May=log[:-3], June=log[-3:].iloc[:, ::-1])
    with pytest.raises(ValueError, match=r"`sheet` option.*'May'.*'June'"):
        read_table(path)
    assert_frame_equal(read_table(path, sheet=["may", "june"]), log)


def test_hidden_and_other_sheets_are_left_out_and_pointed_out(tmp_path, log):
    prices = pd.DataFrame({"item": ["a", "b"], "price": [1, 2]})
    path = save(tmp_path / "log.xlsx", ["old"], old=log.assign(gloss=0), new=log, prices=prices)
    with pytest.warns(UserWarning, match=r"'new', and not 'old' \(hidden.*'prices'"):
        assert_frame_equal(read_table(path), log)
    assert (read_table(path, sheet="old").gloss == 0).all()


@pytest.mark.parametrize("corner", [0, 3])
def test_a_merged_cell_holds_in_all_its_rows(tmp_path, log, corner):
    log = log.assign(speed=log.groupby("resin").speed.transform("first"))
    merged = log.set_index(["resin", "speed", "cure"])
    merged.to_excel(tmp_path / "log.xlsx", startrow=corner, startcol=corner, merge_cells=True)
    assert_frame_equal(read_table(tmp_path / "log.xlsx"), log)


def test_merged_titles_names_and_values(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Trials"],
        ["run", "Zones", None, "y"],
        [None, "a", "b"],
        [1, 5, None, 2],
        [2, 6, 7, 3],
    ]:
        book.active.append(row)
    for cells in "A1:D1", "A2:A3", "B2:C2", "D2:D3", "B4:C4":
        book.active.merge_cells(cells)
    book.save(tmp_path / "log.xlsx")
    expected = pd.DataFrame({"run": [1, 2], "a": [5, 6], "b": [5, 7], "y": [2, 3]})
    assert_frame_equal(read_table(tmp_path / "log.xlsx"), expected)
