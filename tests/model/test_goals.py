"""Further outcomes, limits on them, formulas, matching, trade-offs, and rules on inputs."""

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from tests.conftest import hasty


def strength(d):
    return 50 * d.a + 20 * d.b + 5 * (d.kind == "q")


def fumes(d):
    return 4 * d.a**2 + d.c


@pytest.fixture(scope="module")
def mixes():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((160, 3)).round(3), columns=list("abc"))
    log = log.assign(kind=rng.choice(list("pqr"), 160), oven=rng.choice(list("xy"), 160))
    log["strength"] = strength(log) + rng.normal(0, 1, 160)
    log["CO"] = (fumes(log) + rng.normal(0, 0.1, 160)).where(log.index % 2 == 0)
    return log.assign(test=np.where(log.b < 0.6, "pass", "fail"))


@pytest.fixture(scope="module")
def strong(mixes):
    return rf.fit(mixes, maximize="strength", outcomes=["CO", "test"])


def test_a_limit_on_an_outcome_holds_and_binds(strong, mixes):
    better = strong.improve(mixes[:12], fixed="c", constraints=["CO <= 2"])
    assert (fumes(better) <= 2).mean() > 0.8 and (fumes(better) > 1.7).all()
    assert better.romo_feasible.between(0.85, 1).all() and "CO" not in better
    assert (better.romo_low_CO < better.romo_predicted_CO).all()
    np.testing.assert_allclose(better.romo_predicted_CO, fumes(better), atol=0.15)


def test_a_limit_relative_to_the_row_and_on_a_label(strong, mixes):
    better = strong.improve(mixes[:8], constraints=["CO <= old(CO)", "test == pass"])
    assert (fumes(better) <= fumes(mixes[:8]) + 0.05).all() and better.b.between(0.4, 0.61).all()
    assert (better["romo_predicted_test=pass"] > 0.8).all() and better.romo_gain.mean() > 5
    same = strong.improve(mixes[:2], adjust="c", max_change={"c": 0}, constraints="CO <= old(CO)")
    assert (same.romo_feasible > 0.999).all()


def test_an_impossible_limit_gives_the_nearest_and_says_so(strong, mixes, caplog):
    better = strong.improve(mixes[:3], constraints=["strength >= 200"])
    assert (strength(better) > 72).all() and (better.romo_feasible < 0.01).all()
    assert "They get the nearest" in caplog.text


def test_the_cheapest_mix_that_is_strong_enough(mixes, tmp_path):
    model = rf.fit(
        mixes, minimize="3*a + 0.5*b + (kind == q)", outcomes="strength", ignore=["CO", "test"]
    )
    better = model.improve(mixes[:6], constraints="strength >= 40")
    cost = 3 * better.a + 0.5 * better.b + (better.kind == "q")
    np.testing.assert_allclose(better.romo_predicted, cost)
    assert (strength(better) > 39.7).all() and (cost < 1.85).all()  # 1.7 is possible
    np.testing.assert_allclose(better.romo_high, better.romo_low, atol=1e-6)
    model.save(tmp_path / "m.romo")
    assert (
        rf.load(tmp_path / "m.romo").improve(mixes[:6], constraints="strength >= 40").equals(better)
    )


def test_a_formula_of_outcomes_and_a_name_that_looks_like_one(mixes):
    log = mixes.drop(columns="test")
    model = rf.fit(log, maximize="strength - 10 * CO", adjust=["a", "c"], fixed=["b", "kind"])
    assert model.improve(log[:4]).a.between(0.5, 0.75).all()  # the best is 0.625
    named = rf.fit(log[["a", "b"]][:30].assign(**{"a-b": log.b}), maximize="a-b")
    assert list(named.schema.measured) == ["a-b"]


@pytest.mark.parametrize("wanted", [35, (30, 40)])
def test_matching_a_value_or_a_range(mixes, wanted):
    model = rf.fit(mixes, match={"strength": wanted}, ignore=["CO", "test"])
    rows = mixes.sort_values("strength").iloc[[0, 1, -2, -1]]
    better, (low, high) = model.improve(rows), np.broadcast_to(wanted, 2)
    assert strength(better).between(low - 1, high + 1).all()
    before, after = (abs(v - v.clip(low, high)) for v in map(model.predict, (rows, better)))
    np.testing.assert_allclose(better.romo_gain, before - after, atol=1e-6)


@pytest.mark.parametrize("label", ["pass", "fail"])
def test_matching_a_label(mixes, label):
    model = rf.fit(mixes, match={"test": label}, ignore=["CO", "strength"])
    better = model.improve(mixes[mixes.test != label][:5])
    assert ((better.b < 0.6) == (label == "pass")).all() and better.romo_predicted.between(
        0.9, 1
    ).all()


def test_a_trade_off(mixes):
    model = rf.fit(mixes, maximize="strength", minimize="CO", ignore="test")
    better = model.improve(mixes[:8])
    assert (strength(better) >= strength(mixes[:8]) - 0.3).all()
    assert (fumes(better) <= fumes(mixes[:8]) + 0.05).all() and better.romo_gain.mean() > 5
    front = model.improve(mixes[:1], n=6)
    assert front.a.min() < 0.2 < 0.95 < front.a.max() and np.diff(np.sort(front.a)).max() < 0.4
    assert front.b.mean() > 0.9 and (front.c < 0.15).all()


def test_few_changes_go_where_they_pay_most(strong, mixes):
    rows = mixes[:5].assign(a=0.1, b=0.1, kind="p")
    for count, names in enumerate((["a"], ["a", "b"], ["a", "b", "kind"]), 1):
        better = hasty(strong).improve(rows, constraints=f"changed() <= {count}")
        moved = better[[*"abc", "kind", "oven"]] != rows[[*"abc", "kind", "oven"]]
        assert moved[names].all(axis=None) and (moved.sum(axis=1) == count).all()


def test_mutations_are_counted_and_named():
    letters = np.random.default_rng(0).choice(list("ACGT"), (140, 5))
    log = pd.DataFrame(
        {"dna": list(map("".join, letters)), "y": (letters == "G") @ [1, 2, 5, 1, 4]}
    )
    better = rf.fit(log, maximize="y", sequences="dna").improve(
        {"dna": "ACACT"}, constraints="changed() <= 2"
    )
    assert better[["dna", "romo_mutations"]].values.tolist() == [["ACGCG", "A3G T5G"]]


def test_few_ingredients_in_a_mixture():
    parts = np.random.default_rng(0).dirichlet([0.4] * 5, 150)
    log = pd.DataFrame(parts, columns=list("abcde")).assign(
        y=np.sqrt(parts + 0.05) @ [1, 3, 1, 3, 2]
    )
    rules = ["a + b + c + d + e == 1", "nonzero(a, b, c, d, e) <= 2"]
    bounds = dict.fromkeys("abcde", (0, 1))
    better = rf.fit(log, maximize="y").improve(log[:3], constraints=rules, bounds=bounds)
    np.testing.assert_allclose(better[list("abcde")], [[0, 0.5, 0, 0.5, 0]] * 3, atol=0.12)
    assert (better[list("ace")] == 0).all(axis=None)
    np.testing.assert_allclose(better.b + better.d, 1, 1e-10)


RULES = {
    "not (kind == q and oven == y)": lambda d, _: ~((d.kind == "q") & (d.oven == "y")),
    "kind != q or a <= 0.3": lambda d, _: (d.kind != "q") | (d.a <= 0.3),
    "a < 0.2 or b < 0.2": lambda d, _: (d.a < 0.2) | (d.b < 0.2),
    "oven == x or a + b <= c": lambda d, _: (d.oven == "x") | (d.a + d.b <= d.c + 1e-9),
    "a + b + c <= old(a + b + c)": lambda d, o: d.a + d.b + d.c <= o.a + o.b + o.c + 1e-9,
    "nonzero(a, b, c) <= 2": lambda d, _: (d[list("abc")] != 0).sum(axis=1) <= 2,
    "changed() <= 3": lambda d, old: (d[list(old)] != old).sum(axis=1) <= 3,
    "changed() >= 1": lambda d, old: (d[list(old)] != old).sum(axis=1) >= 1,
    "CO <= 2": lambda d, _: d.a == d.a,
}


@pytest.mark.parametrize("seed", range(8))
def test_any_combination_of_limits_holds_in_the_values_returned(strong, mixes, seed):
    rng, bounds = np.random.default_rng(seed), dict.fromkeys("abc", (0, 1))
    rules = rng.choice(list(RULES), 2 + seed % 4, replace=False).tolist()
    rows = mixes[[*"abc", "kind", "oven"]].sample(2, random_state=seed).reset_index(drop=True)
    steps = {"a": 0.001} if seed % 2 else {}
    limits = {"constraints": rules, "bounds": bounds, "steps": steps}
    better = hasty(strong).improve(rows, **limits, n=1 + seed // 6)
    old = rows.loc[better.romo_row].reset_index(drop=True)
    assert all(RULES[rule](better, old).all() for rule in rules), rules
    assert better[list("abc")].stack().between(0, 1).all()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("CO == 2", "exact 'CO'"),
        ("C0 <= 2", "no column 'C0'"),
        ("test == passed", "Did you mean 'pass'"),
        ("kind == q and (kind == p or kind == r)", "cannot meet"),
        ("a > 0.999999 or a < -1", "cannot meet"),
        ("changed() <= 0 and a == 0.5", "cannot meet"),
    ],
)
def test_a_wrong_request_names_its_cause(strong, mixes, rule, message):
    with pytest.raises(ValueError, match=message):
        strong.improve(mixes[:1], constraints=rule)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"minimize": "3*a + b"}, "nothing to learn"),
        ({"maximize": "CO", "minimize": "co"}, "a goal twice"),
        ({"match": {"strength": (40, 30)}}, "a number or a range"),
        ({"match": {"test": "ok"}}, "no label 'ok'"),
        ({"minimize": "a - old(a)", "outcomes": "CO"}, "cannot use old"),
        ({"maximize": "CO", "ranges": {"a": (0, 1)}}, "no outcome 'a'"),
    ],
)
def test_a_wrong_goal_names_its_cause(mixes, goal, message):
    with pytest.raises(ValueError, match=message):
        rf.fit(mixes, **goal)


def test_a_measured_column_is_not_silently_set(mixes):
    model = rf.fit(mixes, minimize="CO", ignore="test")
    with pytest.raises(ValueError, match="would set 'strength'"):
        model.improve(mixes[:1], constraints="strength >= 40")
