import numpy as np
import pandas as pd
import pytest

from romo_fast.io import as_times

TIMES = pd.Series(pd.date_range("2024-01-01", periods=20, freq="13h"))


@pytest.mark.parametrize("clock", ["", "T%H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %H.%M.%S"])
@pytest.mark.parametrize(
    "date", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"]
)
def test_dates(date, clock):
    expected = TIMES if clock else TIMES.dt.normalize()
    np.testing.assert_array_equal(as_times(TIMES.dt.strftime(date + clock)), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["18.00.00", "9:30", None], ["1970-01-01T18", "1970-01-01T09:30", "NaT"]),
        (["2024-01-02", "?", "2024-01-02 06:00:00"], ["2024-01-02", "NaT", "2024-01-02T06"]),
        (["2024-01-02T06:00-03:30", "2024-01-02T06:00Z"], ["2024-01-02T09:30", "2024-01-02T06"]),
        (pd.to_datetime(["2024-01-02T06:00+01:00"]), ["2024-01-02T05"]),
        (list(TIMES.dt.date[:1]), ["2024-01-01"]),
    ],
)
def test_clocks_zones_and_gaps(cells, expected):
    np.testing.assert_array_equal(as_times(pd.Series(cells)), np.array(expected, "datetime64[us]"))


@pytest.mark.parametrize(
    "cells",
    [[2024, 2025], ["1:10", "1:20"], ["1.2.10"], ["12 apples 20"], ["2024-01-01", "soon"], [None]],
)
def test_other_columns(cells):
    assert as_times(pd.Series(cells)) is None


def test_day_numbers_count_only_in_a_column_called_a_date():
    assert as_times(pd.Series([45306.5], name="Run_Date"))[0] == np.datetime64("2024-01-15T12")
    assert as_times(pd.Series([45306.5], name="updates")) is None
