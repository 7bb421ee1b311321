"""What `fit` makes of awkward logs."""

import logging

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from romo_fast.methods import METHODS
from tests.conftest import QUICK, true_yield


def kinds(model):
    return {column.name: column.kind for column in model.schema.columns}


def test_recognises_each_kind_of_column(log, caplog):
    rows = range(len(log))
    extra = {
        "day": pd.date_range("2024-01-01", periods=len(log)).strftime("%d/%m/%Y"),
        "entry": np.random.default_rng(0).permutation(10 * len(log))[: len(log)],
        "comment": [f"note {i % 200}" for i in rows],
        "dose": [str(i * 0.37) if i % 50 else "?" for i in rows],
    }
    with caplog.at_level(logging.INFO, "romo_fast"):
        model = rf.fit(
            log.assign(**extra), maximize="Yield ", ignore="purity", fixed="load", **QUICK
        )
    assert kinds(model) == dict.fromkeys(["load", "temp", "water", "cement", "dose"], "real") | {
        "run_id": "identifier",
        "entry": "identifier",
        "hours": "integer",
        "speed": "levels",
        "ligand": "category",
        "stirred": "boolean",
        "site": "constant",
        "day": "date",
        "comment": "text",
    }
    assert model.validation.held_out == "in blocks of time"
    assert "load     fixed" in caplog.text and "purity   ignored" in caplog.text


def test_with_both_roles_the_rest_is_ignored(log, poor):
    model = rf.fit(log, maximize="yield", adjust=["temp"], fixed=["load"], **QUICK)
    assert list(model.improve(poor))[:4] == ["run_id", "load", "temp", "romo_row"]


def test_units_and_offsets_do_not_matter(log):
    moved = log.assign(temp=1e-6 * log["temp"] + 5, water=1e9 * log["water"] + 0.5)
    moved["yield"] = 1e6 + 1e3 * log["yield"]
    plain, scaled = (rf.fit(t, maximize="yield", **QUICK).predict(t) for t in (log, moved))
    np.testing.assert_allclose((scaled - 1e6) / 1e3, plain, atol=0.3)


def test_survives_heavy_tails_outliers_and_gaps(log, poor, caplog):
    dirty = log.assign(**{"yield": np.exp(log["yield"] / 2)})
    dirty.loc[:2, "yield"], dirty.loc[3:9, "yield"] = 1e12, np.nan
    dirty.loc[10:11, "temp"], dirty.loc[12:40, "water"], dirty.loc[41, "load"] = 1e5, np.nan, np.inf
    model = rf.fit(dirty, maximize="yield", ignore="purity")
    assert model.validation.rows == 290 and "7 of 300 rows have no 'yield'" in caplog.text
    assert "3 rows are left out, since their 'yield' is 1e+12" in caplog.text
    assert (true_yield(model.improve(poor.fillna(30), fixed="load")) > 14).all()


@pytest.mark.parametrize(("rows", "width", "copies"), [(50, 20, 1), (300, 4, 1), (100, 3, 4)])
def test_learns_nothing_from_noise_and_changes_nothing(rows, width, copies, caplog):
    values = np.random.default_rng(0).normal(size=(rows, width + 1)).repeat(copies, 0)
    model = rf.fit(values[:, 1:], values[:, 0])
    assert not model.validation.learned and "learned nothing" in caplog.text
    better = model.improve(values[:5, 1:], fixed=[0])
    np.testing.assert_array_equal(better[list(range(width))], values[:5, 1:])


def test_blocks_of_time_do_not_flatter_a_drifting_log():
    rng = np.random.default_rng(0)
    walks = pd.DataFrame(rng.normal(size=(400, 4)).cumsum(0), columns=list("abcy"))
    dated = walks.assign(at=pd.date_range("2024", periods=400, freq="h")).sample(
        frac=1, random_state=0
    )
    shuffled, *blocked = (
        rf.fit(t, maximize="y", **QUICK).validation.error
        for t in (dated.drop(columns="at"), dated, walks)
    )
    assert min(blocked) > 1.5 * shuffled


def test_a_few_designs_repeated_many_times():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"a": rng.choice(list("xyz"), 300), "b": rng.choice(list("pq"), 300)})
    log["score"] = 2.0 * (log["a"] == "y") + (log["b"] == "q") + rng.normal(0, 0.3, 300)
    better = rf.fit(log, maximize="score").improve(log.nsmallest(1, "score"))
    assert better.loc[0, ["a", "b"]].tolist() == ["y", "q"]


def test_a_wide_log_is_compressed_but_keeps_a_lone_condition():
    rng = np.random.default_rng(0)
    hidden, given = rng.normal(size=(300, 2)), rng.normal(size=(300, 1))
    x = np.hstack([hidden @ rng.normal(size=(2, 500)) + rng.normal(0, 0.01, (300, 500)), given])
    model = rf.fit(x, hidden[:, 0] + given[:, 0], **QUICK)
    assert model.projection.basis.shape == (501, 3)
    assert model.validation.rank_correlation > 0.95


def test_finds_three_columns_among_two_thousand_and_leaves_the_rest():
    x = np.random.default_rng(0).uniform(-1, 1, (400, 2000))
    y = x[:, 5] - 2 * x[:, 700] ** 2 + x[:, 1999]
    better = rf.fit(x, y, **QUICK).improve(x[:4], fixed=[1999], bounds={3: (2, 3)})
    assert (better[5] > 0.8).all() and (better[700].abs() < 0.2).all() and (better[3] == 2).all()
    np.testing.assert_array_equal(better[[0, 1, 2, 4]], x[:4, [0, 1, 2, 4]])
    assert not rf.fit(x, np.roll(y, 1), **QUICK | {"epochs": 5}).validation.learned


def test_a_binary_or_mostly_zero_target_is_not_blown_up(log, poor):
    for y in (log["yield"] > 11, (log["yield"] - 9).clip(0)):
        model = rf.fit(log.assign(**{"yield": y}), maximize="yield", members=3)
        assert model.validation.error < 0.8 * model.validation.baseline_error
        assert model.improve(poor, fixed="load")["romo_predicted"].max() < 3 * y.max()


def test_durations_huge_integers_and_missing_codes(log, poor, tmp_path):
    odd = log.assign(hours=pd.to_timedelta(log["hours"], "h"), big=10**18 + log.index % 200)
    better = rf.fit(odd, maximize="yield", **QUICK).improve(odd.loc[poor.index], fixed="load")
    assert better["hours"].dtype == odd["hours"].dtype and (better["hours"] < "13h").all()
    assert better["big"].tolist() == odd["big"][poor.index].tolist()
    log.assign(load=log["load"].mask(log.index < 20, -200)).to_csv(tmp_path / "a.csv", index=False)
    model = rf.fit(rf.read_table(tmp_path / "a.csv", missing=-200), maximize="yield", **QUICK)
    coded, absent = (model.predict(poor.assign(load=value)) for value in (-200, np.nan))
    assert coded.tolist() == absent.tolist()


def test_points_out_a_column_that_gives_away_the_target(log, caplog):
    rf.fit(log.assign(mass=2 * log["yield"]), maximize="yield", **QUICK)
    assert "'mass' all but gives away 'yield'" in caplog.text


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_every_method_learns_searches_and_is_saved(method, preset, tmp_path):
    x = np.random.default_rng(0).random((150, 2))
    log = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": ["p", "q"] * 75, "y": x.sum(1)})
    settings = QUICK | {"members": 1, "epochs": 30, "learning_rate": 0.02}
    model = rf.fit(log, maximize="y", fixed="b", method=method, preset=preset, **settings)
    better = model.improve(log.nsmallest(10, "a"))
    assert model.validation.rank_correlation > 0.7 and better["a"].mean() > 0.2
    model.save(tmp_path / "m.romo")
    assert rf.load(tmp_path / "m.romo").improve(log.nsmallest(10, "a")).equals(better)


def test_a_model_is_a_prior_for_guided_search():
    rng = np.random.default_rng(0)
    weights, bits = rng.normal(size=16), rng.integers(2, size=(300, 16))
    expert = rf.guided.FittedExpert(rf.fit(bits, bits @ weights, **QUICK))
    result = rf.guided.maximize(lambda x: x @ weights, 16, budget=15, expert=expert)
    assert result.value > 0.95 * weights.clip(0).sum()


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (None, {"maximize": "yeild"}, "Did you mean 'yield'"),
        (None, {"maximize": None}, "either maximize or minimize"),
        (None, {"maximize": "ligand"}, "does not hold numbers"),
        (None, {"maximize": "run_id", "seed": 2**70}, "seed must be"),
        (None, {"ignore": "temp", "fixed": "temp"}, "two roles"),
        (None, {"method": "magic"}, "method must be one of"),
        (None, {"epoch": 3}, "no setting 'epoch'"),
        (None, {"k": 0}, "k must be a whole number"),
        (None, {"sequences": "ligand"}, "must all have 1 letters"),
        (lambda log: log[:9], {}, "at least 10"),
        (lambda log: log.assign(**{"yield": 1}), {}, "nothing to learn"),
        (lambda log: log[["run_id", "site", "yield"]], {}, "No column is left"),
        (lambda log: log[["stirred", "yield"]], {"method": "romo"}, "only 2 distinct designs"),
        (lambda log: log[["temp", "temp", "yield"]], {}, "appears twice"),
        (
            lambda log: pd.concat([log] * 8).assign(lot=[f"L{i // 2}" for i in range(2400)]),
            {},
            "limit is 1,000",
        ),
    ],
)
def test_errors_name_their_cause(log, change, arguments, message):
    with pytest.raises(ValueError, match=message):
        rf.fit(change(log) if change else log, **{"maximize": "yield"} | arguments)
