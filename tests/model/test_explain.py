from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from romo_fast.model.explaining import effect, influence
from romo_fast.model.quantities import quantities_of

LINEAR = {"gaussian_process": False}


def test_parts_are_the_mean_over_every_order_of_making_the_changes(model, poor):
    rows = poor[:1]
    better = model.improve(rows, adjust=["temp", "hours", "ligand", "cement"])
    parts, names = model.explain(rows, better), ["temp", "hours", "ligand", "cement"]
    expected = pd.DataFrame(0.0, better.index, parts.columns)
    for order in permutations(names):
        design = rows.reset_index(drop=True)
        for name in order:
            changed = design.assign(**{name: better[name]})
            expected[name] += (model.predict(changed) - model.predict(design)) / 24
            design = changed
    pd.testing.assert_frame_equal(parts, expected, atol=1e-4)
    assert parts.sum(axis=1).tolist() == pytest.approx(better["romo_gain"].tolist(), abs=1e-9)


def test_filtered_edited_and_incomplete_rows(model, poor):
    better = model.improve(poor, fixed="load").iloc[[4, 1]].assign(temp=90.0)
    parts = model.explain(poor, better)
    gains = model.predict(better) - model.predict(poor.iloc[[4, 1]])
    assert parts.index.tolist() == [4, 1] and (parts["load"] == 0).all()
    assert parts.sum(axis=1).to_numpy() == pytest.approx(gains, abs=1e-4)
    bare = poor[["load"]][:1]
    assert model.explain(bare, model.improve(bare, fixed="load")).isna().all(axis=None)
    assert model.explain(poor, better[:0]).shape == (0, parts.shape[1])


def test_hundreds_of_changes_share_a_product_equally():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((40, 300))).add_prefix("x").assign(y=rng.random(40))
    model = rf.fit(log, minimize="x0 * x1 + 2 * x2", outcomes=["y"], **LINEAR)
    old, new = log[:3], log[3:6].assign(romo_row=range(3)).set_axis(range(3))
    parts = model.explain(old, new)
    assert parts["x0"].tolist() == pytest.approx((old.x0 - new.x0) * (old.x1 + new.x1) / 2)
    assert parts["x2"].tolist() == pytest.approx(2 * (old.x2 - new.x2))
    assert (parts.iloc[:, 3:] == 0).all(axis=None)


def test_influence_and_effects_follow_the_truth(model, log):
    (goal,), numbers = quantities_of(model), model.schema.numbers
    swapped = abs(log["cement"].diff()).mean() / 10
    assert influence(goal)[numbers["cement"]] == pytest.approx(swapped, rel=0.2)
    middle, low, high = effect(goal, model.logged.designs[0], numbers["cement"], np.r_[50.0, 80])
    assert np.diff(middle) == pytest.approx(3, abs=0.3) and (low < middle).all()
    assert (middle < high).all()
