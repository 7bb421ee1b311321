from itertools import product

import numpy as np
import pytest

from romo_fast.model.smoothing import _cheapest
from romo_fast.model.tabulating import round_values


def test_a_setting_follows_the_condition_that_it_depends_on_and_no_other(model):
    table = model.tabulate({"load": [0.1, 0.5, 0.9], "speed": None}, adjust=["temp", "hours"])
    temps = table.pivot(index="load", columns="speed", values="temp")
    assert temps.columns.tolist() == [0.5, 1, 2.5] and (temps.nunique(axis=1) == 1).all()
    assert temps[1].to_numpy() == pytest.approx(80 + 20 * temps.index, abs=2)
    assert table["hours"].nunique() == table["ligand"].nunique() == 1


def test_smoothing_keeps_each_cells_own_limits(model):
    limits = ["temp <= 70 + 2 * load", "water + cement <= 100 + 5 * load"]
    table = model.tabulate("load", constraints=limits, steps={"temp": 0.1})
    assert table["load"].tolist() == [0.2, 0.4, 0.6, 0.8]
    assert all(table.eval(limit + " + 1e-9").all() for limit in limits)


@pytest.mark.parametrize(
    ("over", "message"),
    [
        (["load", "speed", "hours"], "one condition, or two"),
        ([], "one condition, or two"),
        ("site", "one column that varies"),
        ("yield", "is an outcome"),
        ({"ligand": ["Z"]}, "takes some of"),
        ({"load": ["x"]}, "takes numbers"),
        ({"load": range(2000)}, "2,000 cells"),
    ],
)
def test_a_wrong_grid_is_named(model, over, message):
    with pytest.raises(ValueError, match=message):
        model.tabulate(over)


def test_the_cheapest_path_is_the_best_of_all():
    rng = np.random.default_rng(0)
    losses, steps = rng.random((4, 3)), rng.random((3, 3, 3))

    def cost(path):
        return losses[range(4), path].sum() + steps[range(3), path[:-1], path[1:]].sum()

    assert _cheapest(losses, steps) == list(min(product(range(3), repeat=4), key=cost))


def test_round_values():
    assert round_values(0.07, 0.61, 6).tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    assert round_values(-130, 480, 3).tolist() == [0, 200, 400]
