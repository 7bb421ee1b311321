import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from romo_fast.io import csv_text, read_table, write_table

FORMULAS = ["=1+1", "+A1", "-OH", "@SUM(A1)"]


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".xlsx", ".parquet"])
def test_round_trip_is_exact(tmp_path, suffix):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": random.normal(size=200) * 10.0 ** random.integers(-20, 20, 200),
            "gaps": [1.234, np.nan] * 100,
            "count": range(200),
            "ok": [True, False] * 100,
            "id": ["007", "1234567890123456789"] * 100,
            "=text": [*FORMULAS, 'a,"b"\nc', "µm", "None", None] * 25,
        }
    )
    write_table(table, tmp_path / f"out{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path / f"out{suffix}"), table, check_exact=True)


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_csv_escapes_formulas_and_nothing_else(dtype):
    harmless = ["-", "+", "-1.5", "a=b", "x\r=1"]
    table = pd.DataFrame({"=a": pd.Series([*FORMULAS, "\t=1", *harmless], dtype=dtype), "b": -1})
    before = table.copy()
    first, second = zip(*csv.reader(io.StringIO(csv_text(table), newline="")), strict=True)
    assert list(first) == [f"'{text}" for text in ["=a", *FORMULAS, "\t=1"]] + harmless
    assert set(second) == {"b", "-1"}
    assert table.equals(before)


def test_workbook_keeps_text_long_integers_and_dates(tmp_path):
    texts, day = [*FORMULAS, "{=1+1}", "https://example.com"], pd.Timestamp("2024-01-02 03:04")
    write_table(pd.DataFrame({"=a": texts, "id": 2**62 + 1, "day": day}), tmp_path / "out.xlsx")
    first, ids, days = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in first] == [(t, "s") for t in ["=a", *texts]]
    assert (ids[1].value, days[1].value) == (str(2**62 + 1), day)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("out.json", pd.DataFrame({"a": [1]})),
        ("out.xlsx", pd.DataFrame({"a": ["x" * 40_000]})),
        ("out.xlsx", np.zeros((2**20, 1))),
        ("out.parquet", pd.DataFrame({"a": [1, "x"]})),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, table):
    with pytest.raises(ValueError, match=r"\.csv"):
        write_table(table, tmp_path / name)
    assert not list(tmp_path.iterdir())
