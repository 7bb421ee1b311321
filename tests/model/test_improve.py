"""The main job: what `improve` returns, and that it really is better."""

import random

import numpy as np
import pandas as pd
import polars
import pytest
import torch

import romo_fast as rf
from tests.conftest import QUICK, plant_log, true_yield

VERDICTS = "row predicted gain uncertainty support evidence low high chance measured"
VERDICTS = [f"romo_{name}" for name in VERDICTS.split()]


def test_finds_the_true_optimum_of_mixed_columns(model, poor):
    better = model.improve(poor, fixed=["load"])
    assert (
        (better["ligand"] == "B").all()
        and better["stirred"].all()
        and (better["speed"] == 2.5).all()
    )
    assert better["hours"].between(7, 9).all()
    np.testing.assert_allclose(better["temp"], 80 + 20 * better["load"], atol=4)
    assert (true_yield(better) > 17).all()  # the best possible is 19


def test_returns_the_inputs_columns_and_types(model, log, poor):
    better = model.improve(poor, fixed=["load", "ligand"])
    inputs = poor.drop(columns=["purity", "yield"]).reset_index(drop=True)
    assert list(better) == [*inputs, *VERDICTS]
    assert better.dtypes[list(inputs)].equals(inputs.dtypes)
    kept = ["run_id", "load", "ligand", "site"]
    pd.testing.assert_frame_equal(better[kept], inputs[kept], check_exact=True)
    assert better["romo_row"].tolist() == poor.index.tolist()
    for name in ("temp", "water", "cement", "hours"):
        assert better[name].between(log[name].min(), log[name].max()).all()
    assert (better["temp"] == better["temp"].round(2)).all()


def test_verdicts_describe_the_row_returned(model, log, poor):
    better = model.improve(poor, fixed="load")
    np.testing.assert_allclose(better["romo_predicted"], model.predict(better), atol=1e-3)
    np.testing.assert_allclose(
        better["romo_gain"], model.predict(better) - model.predict(poor), atol=1e-3
    )
    assert better["romo_support"].between(0.3, 1).all() and (better["romo_uncertainty"] > 0).all()
    evidence = [int(row) for rows in better["romo_evidence"] for row in rows.split()]
    assert log.loc[evidence, "yield"].mean() > log["yield"].quantile(0.8)


def test_uncertainty_is_calibrated_on_new_rows(model):
    new = plant_log(400, seed=1)
    same = model.improve(new, adjust=["temp"], max_change={"temp": 0}, bounds={"temp": (0, 200)})
    errors = abs(new["yield"] - same["romo_predicted"]) / same["romo_uncertainty"]
    assert 0.55 < (errors < 1).mean() < 0.85 and (errors < 2).mean() > 0.88
    error = np.sqrt(np.mean((new["yield"] - same["romo_predicted"]) ** 2))
    assert error == pytest.approx(model.validation.error, rel=0.3)


def test_a_row_at_its_optimum_comes_back_unchanged(model, poor, caplog):
    best = model.improve(poor, fixed=["load"]).drop(columns=VERDICTS)
    again = model.improve(best, fixed=["load"])
    pd.testing.assert_frame_equal(again[list(best)], best, check_exact=True)
    assert (again["romo_gain"] == 0).all()
    assert "6 of 6 rows come back unchanged" in caplog.text


def test_rows_may_hold_only_the_fixed_columns(model):
    better = model.improve(pd.DataFrame({"LOAD ": [0.0, 1.0]}), fixed=["load"])
    assert better["romo_gain"].isna().all() and better["temp"].diff().iloc[1] > 12
    assert (better["hours"].dtype, better["stirred"].dtype) == (np.int64, bool)
    with pytest.raises(ValueError, match="no column 'load'"):
        model.improve(pd.DataFrame({"temp": [70.0]}), fixed=["load"])


def test_no_rows(model, poor):
    assert list(model.improve(poor[:0], fixed="load")) == list(
        model.improve(poor[:1], fixed="load")
    )
    assert model.predict(poor[:0]).shape == (0,)


def test_gaps_and_unseen_categories_in_the_rows(model, poor):
    rows = poor.assign(ligand=["Z", None, *"AAAA"], temp=np.nan)
    better = model.improve(rows, fixed=["load", "ligand"])
    assert (
        better["ligand"][0] == "Z" and pd.isna(better["ligand"][1]) and better["temp"].notna().all()
    )
    assert better["romo_support"][0] == 0 and (better["romo_support"][2:] > 0.3).all()


@pytest.mark.parametrize("adjust", [["temp", "water"], ["ligand", "stirred"], ["hours"]])
def test_alternatives_are_distinct_and_best_first(model, poor, adjust):
    better = model.improve(poor[:2].assign(hours=20, ligand="A", temp=60.5), adjust=adjust, n=4)
    assert better["romo_row"].tolist() == poor.index[:2].repeat(4).tolist()
    for _, four in better.groupby("romo_row"):
        assert (
            not four[adjust].duplicated().any() and four["romo_predicted"].is_monotonic_decreasing
        )


@pytest.mark.parametrize(
    "dtypes",
    [
        {"temp": "float32", "load": "float32", "hours": "int8", "ligand": "category"},
        {"temp": "Float64", "hours": "UInt16", "stirred": "boolean", "ligand": object},
        {"temp": "float64[pyarrow]", "hours": "int32[pyarrow]", "stirred": "bool[pyarrow]"},
    ],
)
def test_keeps_other_dtypes(model, poor, dtypes):
    rows = poor.astype(dtypes)
    better = model.improve(rows, fixed=["load"], bounds={"temp": (None, 70.1)})
    assert list(map(str, better.dtypes[list(dtypes)])) == list(map(str, rows.dtypes[list(dtypes)]))
    assert (better["temp"].astype(float) <= 70.1).all() and (better["ligand"] == "B").all()


def test_columns_fixed_in_fit_stay_fixed(log, poor):
    model = rf.fit(log, maximize="yield", fixed=["load", "ligand"], **QUICK)
    kept = ["load", "ligand", "hours"]
    assert model.improve(poor, fixed="hours")[kept].equals(poor[kept].reset_index(drop=True))
    assert (model.improve(poor.assign(ligand="A"), adjust="ligand")["ligand"] == "B").any()


def test_a_suggestion_that_was_logged_cites_that_row(model, log):
    row = log.query("ligand == 'B'")[:1]
    better = model.improve(row.assign(ligand="A"), adjust="ligand")
    assert better["romo_evidence"][0].split()[0] == str(row.index[0])


def test_no_gain_is_claimed_over_a_setting_that_is_not_given(model, poor):
    assert model.improve(poor.drop(columns="temp"), fixed="load")["romo_gain"].isna().all()


def test_other_spellings_of_a_level_and_new_values_of_a_constant(model, poor):
    spelled = poor.assign(ligand=poor["ligand"].str.lower(), stirred=poor["stirred"] * 1.0)
    assert model.predict(spelled).tolist() == model.predict(poor).tolist()
    assert (model.improve(poor.assign(site="south"), fixed="load")["romo_support"] == 0).all()


def test_a_forced_loss_is_pointed_out(model, poor, caplog):
    assert (
        model.improve(poor[:1].assign(hours=8), adjust="hours", bounds={"hours": (18, 20)})[
            "romo_gain"
        ][0]
        < 0
    )
    assert "1 rows move at a predicted loss" in caplog.text


def test_polars_rows(model, poor):
    pd.testing.assert_frame_equal(
        model.improve(polars.from_pandas(poor), fixed="load"),
        model.improve(poor.reset_index(drop=True), fixed="load"),
    )


def test_arrays_and_tensors_and_minimizing():
    x = torch.rand(200, 3, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        model = rf.fit(x, (x[:, 0] - x[:, 2]) ** 2 + x[:, 1], minimize=True, **QUICK)
    better = model.improve(x[:20].numpy(), fixed=[2])
    assert model.minimize and (better["romo_gain"] >= 0).all() and better["romo_gain"].mean() > 0.3
    assert better[2].tolist() == x[:20, 2].tolist() and better[1].median() < 0.1
    assert model.predict(x[0]) == pytest.approx(model.predict(x[:1]))
    with pytest.raises(ValueError, match="4 columns"):
        model.predict(np.ones((2, 4)))


def test_sequences_change_position_by_position():
    letters = np.random.default_rng(0).choice(list("ACGT"), (300, 5))
    log = pd.DataFrame({"dna": ["N" + "".join(row) for row in letters]})
    log["binding"] = (letters == list("GATCA")).sum(1)
    model = rf.fit(log, maximize="binding", sequences=["dna"], **QUICK)
    rows = pd.DataFrame({"dna": ["NCCCCC", "NTTTTX"]})
    assert model.improve(rows, fixed=["dna[5]"])["dna"].tolist() == ["NGATCC", "NGATCX"]
    assert model.improve(rows, fixed=["dna[-2:]"])["dna"].tolist() == ["NGATCC", "NGATTX"]
    assert model.improve(rows, adjust="dna[1]", levels={"dna[1]": "A"})["dna"][0] == "NACCCC"
    with pytest.raises(ValueError, match="names no position"):
        model.improve(rows, fixed=["dna[6]"])
    with pytest.raises(ValueError, match="must all have 6 letters"):
        model.improve(pd.DataFrame({"dna": ["AC"]}))


def test_stays_on_a_thin_sheet():
    rng = np.random.default_rng(0)
    t, given = rng.uniform(-1, 1, (2, 400))
    log = pd.DataFrame({"a": t, "b": t + rng.normal(0, 0.02, 400), "given": given})
    log["score"] = log["a"] + 30 * (log["b"] - log["a"])  # tempts a search to pull them apart
    better = rf.fit(log, maximize="score", **QUICK).improve(
        log.nsmallest(8, "score"), fixed="given"
    )
    assert (better["a"] > 0.5).all() and (abs(better["b"] - better["a"]) < 0.15).all()


def test_a_seed_fixes_the_answer_and_leaves_global_state_alone(log, poor):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    first, second, other = (
        rf.fit(log, maximize="yield", seed=seed, **QUICK).improve(poor, fixed="load")
        for seed in (1, 1, 2)
    )
    assert first.equals(second) and not first.equals(other) and states() == before


def test_a_rough_region_is_entered_if_it_scores_best():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (600, 3))
    rough = x[:, 0] + x[:, 1] > 1.3
    y = x[:, 0] + x[:, 1] + 3 * rough * rng.random(600)
    found = rf.fit(x, y, **QUICK).improve(x[y.argsort()[:20]], fixed=[2])
    assert (found[0] + found[1] > 1.3).all()
