import re

import numpy as np
import pandas as pd
import pytest

from romo_fast.io import read_table, stray_numbers, why_not_numbers


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "?", " n/a", "#DIV/0!", None, "2e3"], [1.5, *[np.nan] * 4, 2000]),
        ([1, "?", 2.5], [1, np.nan, 2.5]),
        (["1", "nan", "-2"], [1, np.nan, -2]),
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "0,125"], [1234.5, 0.125]),
        (["1\u00a0234,5", "−2"], [1234.5, -2]),
        (["45%", "7.5 %"], [45, 7.5]),
    ],
)
def test_numbers(cells, expected):
    series = pd.Series(cells, index=range(5, 5 + len(cells)), name="x")
    expected = pd.Series(expected, index=series.index, name="x", dtype=float)
    pd.testing.assert_series_equal(stray_numbers(series), expected)


@pytest.mark.parametrize(
    "cells",
    [
        [],
        [None, ""],
        ["None", "NA", "XPhos"],
        ["None", "NA"],
        ["007", "12", "?"],
        ["1234567890123456789", "1"],
        ["1", "2", "3a", "4"],
        ["25", "60", "rt"] * 2,
        ["+", "-"],
        ["1E3", "1A3", "2B4"],
        ["18.00.00", "10.03.2004"],
        ["192.168.100.101"],
    ],
)
def test_labels_stay_text(cells):
    assert stray_numbers(pd.Series(cells, dtype=object)) is None


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "about 2", "3.5"],
        ["0.5", "<0.1", "<0.2"],
        ["1,234", "12"],
        ["1.5", "(0.25)", "2"] * 9,
        ["3", "4", "5"] * 20 + ["bad"] * 2,
    ],
)
def test_doubt_is_an_error(cells):
    with pytest.raises(ValueError, match=r"olumn 'x'.*option"):
        stray_numbers(pd.Series(cells, name="x"))


def test_why_a_column_is_not_numbers():
    series = pd.Series(["61", "n/a", "QUEUED", "QUEUED", "QUEUED"], name="y")
    assert stray_numbers(series) is None
    assert re.search(r"'y'.*row 3 has 'QUEUED'.*3.*`missing`", why_not_numbers(series))
    assert "only labels" in why_not_numbers(pd.Series(["007", None]))


def test_words_among_numbers_can_be_kept_and_the_numbers_keep_their_meaning(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a;b\n1.234;1\n2,5;2\nERR;3\nn/a;4\n17;5\n")
    with pytest.raises(ValueError, match="data row 3 has 'ERR'"):
        read_table(path, decimal=",")
    table = read_table(path, decimal=",", errors="keep")
    assert table["a"].fillna("").tolist() == ["1234", "2.5", "ERR", "", "17"]
    assert table["b"].dtype == "int64"
