import numpy as np
import pandas as pd
import pytest

from romo_fast.tasks import hartmann


def test_the_maximum_is_that_of_appendix_b():
    best = pd.DataFrame({"x2": [0.852547], "x0": [0.114614], "x1": [0.555649]})
    assert hartmann.truth(best) == pytest.approx([3.86278], abs=1e-5)


def test_the_log_and_the_starts_are_those_of_the_paper():
    task = hartmann.load(0)
    assert task.designs.shape == (10_000, 3)
    assert task.designs.index.equals(pd.RangeIndex(10_000))
    assert (task.fixed, task.budget) == (["x2"], 1)
    np.testing.assert_array_equal(task.truth(task.designs), task.scores)
    assert task.scores.max() < 3
    assert task.scores[task.starts].mean() == pytest.approx(0.120, abs=0.01)
    counts, _ = np.histogram(task.designs["x2"].iloc[task.starts], 10, range=(0, 1))
    assert len(set(task.starts)) == 100
    assert counts == pytest.approx([10] * 10, abs=1)


def test_the_seed_decides_the_log():
    assert hartmann.load(1).designs.equals(hartmann.load(1).designs)
    assert not hartmann.load(1).designs.equals(hartmann.load(2).designs)
