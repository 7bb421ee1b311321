import numpy as np
import pandas as pd
import pytest

from romo_fast.io import as_times

TIMES = pd.Series(pd.date_range("2024-01-01", periods=20, freq="13h"))


@pytest.mark.parametrize("clock", ["", "T%H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %H.%M.%S"])
@pytest.mark.parametrize(
    "date",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d %m %Y",
        "%Y %m %d",
        "%d. %m. %Y",
        "%a, %d %b %Y",
        "%Y年%m月%d日",
        "%Y/%m/%d",
    ],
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


@pytest.mark.parametrize("cells", [["10:10", "20:10", "10:30"], ["10:20:30", "20:20:10"], ["1:1"]])
def test_ratios_are_no_times(cells):
    assert as_times(pd.Series(cells * 20, name="blend")) is None


def test_a_few_times_of_day_are_told_by_a_zero_or_by_their_name():
    assert as_times(pd.Series(["08:30", "24:00"]))[1] == np.datetime64("1970-01-02")
    assert as_times(pd.Series(["10:10", "20:10"], name="Start time")) is not None


def test_all_dates_are_read_in_one_order():
    times = as_times(pd.Series(["01/02/2024", "13/01/2024", "01/03/2024"]))
    assert times.astype("datetime64[D]").astype(str).tolist() == [
        "2024-02-01",
        "2024-01-13",
        "2024-03-01",
    ]
    assert as_times(pd.Series(["13/01/2024", "01/13/2024"])) is None


@pytest.mark.parametrize("form", ["%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%S", "%Y-%m-%d_%H:%M UTC"])
def test_stamps_of_programs(form):
    np.testing.assert_array_equal(as_times(TIMES.dt.strftime(form)), TIMES)
