import numpy as np
import pandas as pd
import pytest

from romo_fast.request.filters import where

TABLE = pd.DataFrame(
    {
        "wear and tear": [1, 2, 3, np.nan],
        "spice": ["salt and pepper", "salt and pepper", "salt", None],
        "metal": ["Pd(OAc)2", "Ni, 5%", "<none>", "salt"],
        "salt": [0, 1, 0, 1],
        "stirred": [True, False, True, False],
        "day": pd.to_datetime(["2024-03-01", "2024-03-02", "2024-03-01", "2024-03-04"]),
        "dna": ["ACG", "AAT", "CCT", None],
    }
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("wear and tear > 1 AND spice == salt and pepper", [1]),
        ("spice != salt and wear and tear > 1", [1]),
        ("spice == salt and salt == 0", [2]),
        ("spice != 'Salt'", [0, 1, 3]),
        ("(metal == pd(oac)2) or metal = Ni, 5% or `metal` == <none>", [0, 1, 2]),
        ("stirred = true and not (day != 2024-03-01 or wear and tear == 1)", [2]),
        ("not stirred and day == '2024-03-04'", [3]),
        ("stirred + salt == 1", [0, 1, 2, 3]),
        ("dna[0] == A or dna[-1] != T", [0, 1, 3]),
        ("wear and tear ^ 2 / (1 + salt) >= 2", [1, 2]),
        ("not wear and tear > 1", [0]),
        ("1 > 2", []),
    ],
)
def test_the_rows_that_meet_a_condition(text, rows):
    assert np.flatnonzero(where(TABLE, text)).tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("spice == slat", "Did you mean 'salt'"),
        ("day > 2024-03-01", "'day' does not hold numbers"),
        ("dna[3] == A", "names no position"),
        ("changed() < 2", "only limit suggestions"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        where(TABLE, text)
