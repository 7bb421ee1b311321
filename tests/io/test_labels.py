import numpy as np
import pandas as pd
import pytest

from romo_fast.io import read_table, stray_numbers, write_table


@pytest.mark.parametrize("copies", [1, 60])
@pytest.mark.parametrize(
    "cells",
    [
        ["1.1", "1.10", "1E1"],
        ["10", "1E1", "2E1"],
        ["3.9", "3.10", "3.11"],
        [f"{part}.{step}" for part in (1, 2) for step in range(1, 13)],
    ],
)
def test_numbered_labels_stay_distinct(read, cells, copies):
    cells = np.repeat(cells, copies).tolist()
    with pytest.warns(UserWarning, match="read as labels"):
        column = read("a,y\n" + "".join(f"{cell},1\n" for cell in cells))["a"]
    assert column.tolist() == cells
    assert stray_numbers(column) is None


@pytest.mark.parametrize(
    "cells",
    [
        ["0.1", "0.10", "0.25"] * 9,
        ["12", "12.0", "15"] * 9,
        ["1.10", "1.20", "1.30"] * 9,
        ["1.1", "1.10", "1.05"] * 9,
        ["1E1", "1E2", "1E3"] * 9,
        ["2.5", "3.5"] * 30 + ["2.50"],
    ],
)
def test_amounts_spelt_in_two_ways_are_numbers(read, cells):
    column = read("a,y\n" + "".join(f"{cell},1\n" for cell in cells))["a"]
    assert column.tolist() == list(map(float, cells))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("copies", [1, 60])
@pytest.mark.parametrize(
    "evidence", [["12 345 678", "12", None], ["1", "2", "3"], ["1 23", "12 3", "4"], [None] * 3]
)
@pytest.mark.parametrize("rows", [[0, 1, 12], ["1.1", "1.5", "x"]])
def test_our_own_columns_read_back(tmp_path, suffix, copies, evidence, rows):
    columns = {"y": [1.5, 2.5, 7.5], "romo_row": rows, "romo_evidence": pd.array(evidence, "str")}
    table = pd.concat([pd.DataFrame(columns)] * copies, ignore_index=True)
    write_table(table, tmp_path / f"out{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path / f"out{suffix}", missing=12), table)
    assert stray_numbers(table.romo_evidence) is None
