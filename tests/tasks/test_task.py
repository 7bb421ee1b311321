import numpy as np
import pandas as pd
import pytest

from romo_fast.tasks.task import (
    starts_by_bin,
    starts_by_bottom,
    starts_by_threshold,
    without_extremes,
)

SCORES = np.array([5.0, 1.0, 3.0, 1.0, 9.0, 0.0])


def test_threshold_is_strict():
    assert starts_by_threshold(SCORES, 3.0).tolist() == [1, 3, 5]


def test_bottom_is_worst_first_with_ties_to_the_lower_row():
    assert starts_by_bottom(SCORES, 3).tolist() == [5, 1, 3]


@pytest.mark.parametrize("count", [0, -1])
def test_bottom_refuses_a_count_under_one(count):
    with pytest.raises(ValueError, match="at least 1"):
        starts_by_bottom(SCORES, count)


def test_bins_match_pandas():
    scores, values = np.random.default_rng(0).normal(size=(2, 300))  # the outer bins are sparse
    worst = pd.Series(scores).groupby(pd.cut(values, 40), observed=True).nsmallest(2)
    assert starts_by_bin(scores, values, 40, 2).tolist() == list(worst.index.get_level_values(1))


def test_extremes_go_and_order_stays():
    assert without_extremes(SCORES, 1).tolist() == [0, 1, 2, 3]
