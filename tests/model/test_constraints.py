"""Constraints hold in the values returned."""

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from tests.conftest import QUICK, hasty


def test_bounds_levels_steps_and_largest_changes(model, poor):
    better = model.improve(
        poor,
        fixed=["load"],
        bounds={"temp": (101, 130), "speed": (None, 2)},
        levels={"ligand": ["A", "none"], "hours": [4, 12, 30]},
        steps={"temp": 2.5, "water": 0.1},
        max_change={"cement": 1.5},
    )
    assert (better["temp"] == 102.5).all() and (better["speed"] == 1).all()
    assert better["ligand"].isin(["A", "None"]).all() and better["hours"].isin([4, 12]).all()
    assert better["water"].tolist() == better["water"].round(1).tolist()
    assert (abs(better["cement"] - poor["cement"].to_numpy()) <= 1.5).all()


def test_linear_constraints_with_fixed_columns_and_old_values(model, poor):
    rules = ["water <= 0.3 * cement + 5 * load", "cement <= old(cement)", "hours < 6"]
    better = model.improve(poor, fixed=["load"], constraints=rules)
    slack = 0.3 * better["cement"] + 5 * better["load"] - better["water"]
    assert slack.between(-1e-9, 2).all()  # more water pays, so the constraint binds
    assert (better["cement"] <= poor["cement"].to_numpy()).all() and (better["hours"] == 5).all()


@pytest.mark.parametrize("steps", [{}, {"water": 0.5}])
def test_the_same_total(model, poor, steps):
    better = model.improve(
        poor, fixed="load", steps=steps, constraints=["water + cement == old(water + cement)"]
    )
    total = (poor["water"] + poor["cement"]).to_numpy()
    np.testing.assert_allclose(better["water"] + better["cement"], total, rtol=1e-10)
    np.testing.assert_allclose(better["cement"], np.minimum(total - 10, 90), atol=6)


@pytest.mark.parametrize("unit", [1, 10])
def test_a_mixture_of_whole_parts_or_few_levels_sums_to_100(unit):
    parts = unit * np.random.default_rng(0).multinomial(
        100 // unit, np.random.default_rng(1).dirichlet([2] * 4, 400)
    )
    log = pd.DataFrame(parts, columns=list("abcd"))
    log["score"] = -((parts - [40, 30, 20, 10]) ** 2).sum(1)
    model = rf.fit(log, maximize="score")
    better = model.improve(
        log.nsmallest(8, "score").assign(d=10), fixed="d", constraints="a + b + c + d = 100"
    )
    assert (better[list("abcd")].sum(axis=1) == 100).all() and (better["a"] % unit == 0).all()
    np.testing.assert_allclose(better[list("abc")], [[40, 30, 20]] * 8, atol=3)


def test_random_feasible_requests_are_met(model, log):
    rng, names = np.random.default_rng(0), ["temp", "water", "cement", "hours", "speed"]
    model = hasty(model)
    for _ in range(12):
        witness = log[names].iloc[rng.integers(len(log))]
        matrix = rng.integers(-3, 4, (3, 5))
        totals, relations = matrix @ witness, rng.choice(["<=", ">=", "=="], 3, p=[0.4, 0.4, 0.2])
        sums = (" + ".join(f"{c} * {n}" for c, n in zip(row, names, strict=True)) for row in matrix)
        rules = [f"{s} {r} {float(t)!r}" for s, r, t in zip(sums, relations, totals, strict=True)]
        excess = (
            model.improve(log[:2], fixed="load", constraints=rules)[names].to_numpy() @ matrix.T
            - totals
        )
        assert (excess[:, relations != ">="] < 1e-7).all() and (
            excess[:, relations != "<="] > -1e-7
        ).all()


def test_open_bounds_on_a_column_of_levels_in_a_sum(model, poor):
    request = {"bounds": {"speed": (-np.inf, np.inf)}, "constraints": ["speed + hours <= 11"]}
    better = model.improve(poor, fixed="load", **request)
    assert (better["speed"] == 2.5).all() and better["hours"].isin([7, 8]).all()


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32", "float32[pyarrow]"])
def test_rounding_neither_leaves_a_grid_nor_crosses_a_bound(model, poor, dtype):
    rows = poor.assign(hours=90, speed=0.7).astype({"speed": dtype, "water": dtype})
    better = model.improve(
        rows,
        fixed="load",
        bounds={"hours": (63, 99), "speed": (0.75, 0.8), "water": (0, 0.3)},
        steps={"speed": 0.1},
        constraints=["hours <= 0.7 * old(hours)"],
    )
    assert better["hours"].tolist() == [63] * 6 and better["hours"].dtype == np.int64
    assert (better["water"].astype(float) <= 0.3).all()
    assert better["speed"].equals(pd.Series([0.8] * 6).astype(dtype))


def test_alternatives_fill_a_coarse_grid(model, poor):
    better = model.improve(poor[:1].assign(cement=41), adjust="cement", steps={"cement": 5}, n=9)
    assert sorted(better["cement"]) == list(range(45, 90, 5))


def test_constraints_hold_even_if_nothing_was_learned():
    x = np.random.default_rng(0).random((60, 3))
    better = rf.fit(x[:, 1:], x[:, 0], **QUICK).improve(x[:9, 1:], constraints=["`0` + `1` <= 0.7"])
    feasible = x[:9, 1:].sum(1) <= 0.7
    assert (better[0] + better[1] <= 0.7 + 1e-9).all() and 0 < feasible.sum() < 9
    np.testing.assert_array_equal(better[[0, 1]][feasible], x[:9, 1:][feasible])


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"constraints": ["water >= 3 * cement"]}, r"Row \d+ cannot meet 'water >= 3 \* cement'"),
        ({"constraints": ["water + cement > 100", "water + cement < 90"]}, "< 90', given 'water"),
        ({"constraints": ["load > 5"]}, r"Row \d+ cannot meet 'load > 5'"),
        ({"constraints": ["temp > 500"]}, "no value of 'temp'.*logged range and 'temp > 500'"),
        ({"constraints": ["2 * hours == 7"]}, "no value of 'hours'"),
        ({"bounds": {"speed": (1.2, 2)}}, "no value of 'speed'"),
        ({"bounds": {"temp": (90, 80)}}, "empty"),
        ({"bounds": {"temp": 90}}, r"must be \(low, high\)"),
        ({"bounds": {"ligand": (0, 1)}}, "holds categories"),
        ({"bounds": {"load": (0, 1)}}, "it is fixed"),
        ({"levels": {"ligand": ["C"]}}, "no logged ligand level 'C'"),
        ({"steps": {"temp": 0}}, "positive number"),
        ({"adjust": ["run_id"]}, "not one of the model's inputs"),
        ({"adjust": ["load"]}, "both fixed and"),
        ({"adjust": ["tmep"]}, "Did you mean 'temp'"),
        ({"constraints": ["purity > 0.5"]}, "not one of the model's inputs"),
        ({"constraints": ["ligand <= 1"]}, "does not hold numbers"),
        ({"constraints": ["stirred + speed <= 1"]}, "'stirred' does not hold numbers"),
        ({"constraints": ["water * cement <= 9"]}, "must be linear"),
        ({"constraints": ["water <="]}, "missing"),
        ({"constraints": ["__import__('os').getcwd() <= 1"]}, "Cannot read"),
        ({"n": 0}, "n must be"),
    ],
)
def test_errors_name_the_row_and_the_cause(model, poor, request_, message):
    with pytest.raises(ValueError, match=message):
        model.improve(poor, fixed=["load"], **request_)
