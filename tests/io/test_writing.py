import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from romo_fast.io import as_times, csv_text, read_table, write_table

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


def test_workbook_keeps_old_dates_and_large_floats(tmp_path):
    days = pd.to_datetime(["1850-06-01 12:00", "1900-01-01 00:00", "2024-01-02 03:04"])
    table = pd.DataFrame({"day": days, "x": [1e15, -2.5e15, 9007199254740992.0]})
    write_table(table, tmp_path / "out.xlsx")
    found = read_table(tmp_path / "out.xlsx")
    pd.testing.assert_frame_equal(found.assign(day=as_times(found.day)), table, check_exact=True)


def test_csv_spells_every_type_as_pandas_does():
    table = pd.DataFrame(
        {
            "float": [3.0, -0.0, np.nan, np.inf],
            "single": np.float32([0.1, 2, 3, 4]),
            "half": np.float16([0.5, 2, 3, 4]),
            "gaps": pd.array([1, None, 3, 4]),
            "ok": pd.array([True, None, False, True]),
            "mixed": [1, True, None, [2, 3]],
            "choice": pd.Categorical([0.5, None, 2, 2]),
            "day": pd.to_datetime(["2024-01-02", None, "1850-01-01", "2024-01-03"]),
            "blank": pd.array([None] * 4, "str"),
            7: ['a"b', "c,d", "", "µ"],
        }
    )
    for part in table, table[:0], table[["gaps"]], pd.concat([table] * 3000)[1:]:
        assert csv_text(part) == part.to_csv(index=False, lineterminator="\n")
