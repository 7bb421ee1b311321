"""Columns as real logs have them."""

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from romo_fast.data.columns import describe

RNG = np.random.default_rng(0)
A = RNG.random(60)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (10 ** RNG.uniform(15, 19, 40), "real"),
        (RNG.permutation(np.arange(60, 100)), "integer"),
        (np.arange(1, 15), "identifier"),
        (RNG.permutation(500), "identifier"),
        (1_700_000_000_000_000 + np.arange(20) ** 2, "identifier"),
        (["on", None] * 10, "category"),
    ],
)
def test_settings_are_told_from_row_numbers(values, kind):
    assert describe(pd.Series(values, name="x"), named=False).kind == kind


@pytest.mark.parametrize("options", [["balanced", None], [3.0, 5.0, np.nan], [False, True, None]])
def test_a_blank_can_be_the_best_choice(options):
    log = pd.DataFrame({"a": A, "choice": pd.Series(options * 30)[:60]})
    log["y"] = A + 2 * log.choice.isna()
    better = rf.fit(log, maximize="y").improve(log.nsmallest(3, "y"))
    assert better.choice.isna().all() and (better.romo_gain > 2).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_setting_is_blank_exactly_where_it_does_not_apply(sign):
    deep = np.arange(60) % 2 == 1
    log = pd.DataFrame({"layers": 1 + deep, "units": 100 * A, "act": ["relu", "relu", "tanh"] * 20})
    log = log.assign(y=sign * deep * (1 + A), units=log.units.where(deep), act=log.act.where(deep))
    model = rf.fit(log, maximize="y")
    for designs in (model.improve(log[:6]), model.propose(5)):
        assert designs.units.isna().equals(designs.layers == 1)
        assert designs.act.isna().equals(designs.layers == 1)
    assert (model.improve(log[:6]).layers == (2 if sign > 0 else 1)).all()


def test_mixed_choices_keep_their_types():
    log = pd.DataFrame({"a": A, "share": pd.Series(["sqrt", 0.5, 3] * 20, dtype=object)})
    model = rf.fit(log.assign(y=A + (log.share == 0.5)), maximize="y")
    assert model.improve(log[:1]).share.tolist() == model.improve({"a": 1}).share.tolist() == [0.5]


def test_unscored_rows_widen_no_range_and_suggestions_are_as_precise_as_the_log():
    log = pd.DataFrame({"a": A.round(2), "kind": ["p", "q"] * 30, "y": -abs(A - 0.456)})
    log.loc[60] = 9, "r", np.nan
    model = rf.fit(log, maximize="y")
    better = model.improve(log[-4:].assign(kind="p"), n=3)
    assert better.a.max() < 1 and better.a.equals(better.a.round(2)) and "r" not in set(better.kind)


def test_suggestions_can_be_scored_and_appended(model, log, poor):
    tried = model.improve(poor, fixed="load").assign(**{"yield": 19.0})
    again = rf.fit(pd.concat([log[:50], tried]), maximize="yield", ignore="purity")
    assert not [column for column in again.schema.columns if column.name.startswith("romo_")]
    assert again.improve(tried).columns.is_unique


def test_scores_given_apart_keep_the_missing_value_codes(tmp_path):
    pd.DataFrame({"a": np.r_[-200, A]}).to_csv(tmp_path / "x.csv", index=False)
    model = rf.fit(rf.read_table(tmp_path / "x.csv", missing=-200), np.r_[0.5, A])
    assert model.predict({"a": -200}) == model.predict({"a": np.nan})


def test_a_mask_or_a_name_given_twice_is_refused(model, poor):
    with pytest.raises(ValueError, match="not a mask"):
        rf.fit(np.c_[A, A**2], A, fixed=np.array([False, True]))
    with pytest.raises(ValueError, match="'temp' has bounds twice"):
        model.improve(poor, bounds={"temp": (60, 70), "TEMP": (80, 90)})
