"""Patterns, a model's own limits, rows that cannot be served, unfamiliar rows, and refits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from romo_fast.data.patterns import matching, spelt_out
from romo_fast.request.filters import where

QUICK = {"method": "grad", "epochs": 40, "hidden": 16, "members": 2, "steps": 9}
KNOBS = ["cio_a", "cio_b", "cio_c"]
FIXTURES = Path(__file__).parent / "fixtures"


def wide_log(rows=160, seed=0):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(rng.integers(-4, 5, (rows, 3)), columns=KNOBS)
    log["load_1"] = rng.uniform(0, 1, rows)
    log["load_2"] = log["load_1"] + rng.normal(0, 0.02, rows)
    log["site"] = rng.choice(["n", "s"], rows)
    return log.assign(cio_score=log[KNOBS].sum(axis=1) + log["load_1"] + rng.normal(0, 0.2, rows))


ROWS = wide_log(4, seed=1).assign(**dict.fromkeys(KNOBS, -3)).set_axis(list("wxyz"))


@pytest.fixture(scope="module")
def limited():
    limits = {"max_change": {"cio_*": 1, "cio_c": 3}, "constraints": ["sum(cio_a*) <= 2"]}
    return rf.fit(wide_log(), maximize="cio_score", adjust="cio_*", **limits, **QUICK)


def moves(model, **request):
    return (model.improve(ROWS, **request)[KNOBS] + 3).max().tolist()


def test_a_star_is_any_text_and_nothing_else_is_special():
    columns = ["t_1", "T 2", "temp", "t_[3]", 7, "romo_t_1"]
    assert matching("t_*", columns) == ["t_1", "T 2", "t_[3]"]
    assert matching("*[3]", columns) == ["t_[3]"] and matching("*t*_*1", columns) == ["t_1"]


def test_an_exact_name_wins_and_then_the_narrower_pattern():
    columns = pd.Index(["a_1", "a_2", "a_x_1", "a_x_2", "b*", "bc"])
    assert spelt_out([["a_*"], ["a_x_*"], ["A 2"], None, ["b*"]], columns) == [
        *(["a_1"], ["a_x_1", "a_x_2"], ["A 2"], None, ["b*"])
    ]
    with pytest.raises(ValueError, match=r"No column matches 'c_\*'"):
        spelt_out([["c_*"]], columns)


def test_a_functions_argument_is_a_pattern_unless_it_is_a_formula():
    table = pd.DataFrame({"a": [2], "b": [3], "a_b": [100], "x_1": [1], "x_2": [10]})
    for text in "sum(x_*) == 11", "sum(a*b) == 6", "max(*_1, a) == 2", "old(sum(`x*`)) == 11":
        assert where(table, text).all(), text
    with pytest.raises(ValueError, match=r"No column matches 'y_\*'"):
        where(table, "sum(y_*) > 0")


def test_patterns_name_every_role():
    log = wide_log(40).assign(note_1=1.5, note_2=2.5, kpi_1=lambda t: t["cio_a"] * 2.0)
    named = {"adjust": "cio_*", "fixed": ["cio_c", "load*"], "ignore": "note_*", "outcomes": "k*"}
    model = rf.fit(log, maximize="*score", ranges={"kpi_*": (-8, 8)}, **named, **QUICK)
    assert [c.name for c in model.schema.inputs] == [*KNOBS, "load_1", "load_2"]
    assert model.free.tolist() == [True, True, False, False, False]
    assert model.outcomes[1].scale.ceiling == 8
    sheet = model.propose(2, given={"load_*": 0.5, "cio_c": 0}, levels={"cio_*": [-1, 1]})
    assert sheet[["cio_a", "cio_b"]].isin([-1, 1]).all(axis=None) and sheet["load_2"].eq(0.5).all()
    first = rf.design(3, bounds={"x_1": (0, 9), "x_2": (0, 9)}, steps={"x_*": 3})
    assert (first % 3 == 0).all(axis=None)


def test_a_model_keeps_its_limits_in_its_file(limited, tmp_path):
    limited.save(tmp_path / "m.romo")
    assert moves(limited) == moves(rf.load(tmp_path / "m.romo")) == [1, 1, 3]


def test_a_call_replaces_a_columns_limit_and_adds_to_the_constraints(limited):
    assert moves(limited, max_change={"cio_b": 2}) == [1, 2, 3]
    assert moves(limited, max_change={"cio_*": 7}, constraints=["cio_b <= 0"]) == [5, 3, 7]
    assert moves(limited, fixed="*_c") == [1, 1, 0]
    assert limited.tabulate("site")["cio_a"].max() <= 2


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"max_change": {"coi_*": 1}}, "No column matches"),
        ({"max_change": {"load_*": 1}}, "No column that this applies to"),
        ({"max_change": {"cio_*": -1}}, "0 or more"),
        ({"steps": {"cio_*": 2, "*o_*": 1}}, "Two patterns match 'cio_a'"),
        ({"constraints": ["cio_d <= 1"]}, "no column 'cio_d'"),
        ({"fixed": "*o_*"}, "both fixed and to be adjusted"),
    ],
)
def test_fit_refuses_limits_that_no_call_could_use(limits, message):
    with pytest.raises(ValueError, match=message):
        rf.fit(wide_log(), maximize="cio_score", adjust="cio_*", **limits)


@pytest.mark.parametrize(
    ("column", "cell", "reason"),
    [
        ("cio_a", None, "no value for 'cio_a'"),
        ("cio_a", 40, "no value of 'cio_a'"),
        ("load_1", "offline", "'load_1'"),
        ("cap", -20, "cannot meet"),
        ("cap", "none left", "'cap'"),
    ],
)
def test_a_row_that_cannot_be_served_is_kept(limited, column, cell, reason):
    rows = ROWS.assign(cap=9).astype({column: object})
    rows.loc["x", column] = cell
    request = {"constraints": ["cio_a + cio_b <= cap"], "n": 2}
    with pytest.raises(ValueError, match=reason):
        limited.improve(rows, **request)
    better = limited.improve(rows, errors="keep", **request)
    assert better["romo_row"].tolist() == list("wwxxyyzz")
    kept, served = better[2:4], better.drop([2, 3]).reset_index(drop=True)
    assert kept["romo_status"].str.contains(reason).all() and kept["romo_gain"].isna().all()
    assert kept[column].isna().all() if cell is None else (kept[column] == cell).all()
    assert (kept["cio_b"] == -3).all() and (served["romo_status"] == "ok").all()
    alone = limited.improve(rows.drop("x"), **request)
    assert served[[*KNOBS, "romo_gain"]].to_numpy().tolist() == (
        alone[[*KNOBS, "romo_gain"]].to_numpy().tolist()
    )


def test_a_wrong_request_still_raises_and_no_good_row_is_needed(limited):
    for request in {"bounds": {"cio_x": (0, 1)}}, {"constraints": ["cio_a *"]}, {"n": 0}:
        with pytest.raises(ValueError):
            limited.improve(ROWS, errors="keep", **request)
    with pytest.raises(ValueError, match="no column 'site'"):
        limited.improve(ROWS.drop(columns="site"), errors="keep")
    with pytest.raises(ValueError, match="'raise' or 'keep'"):
        limited.improve(ROWS, errors="ignore")
    none = limited.improve(ROWS.assign(cio_a=40), errors="keep")
    assert list(none) == list(limited.improve(ROWS, errors="keep")) and none["cio_a"].eq(40).all()


def test_a_constraint_may_name_a_label_of_the_bad_row_alone(limited):
    rows = ROWS.assign(tag=list("abcd"), cio_a=[-3, 40, -3, -3])
    better = limited.improve(rows, constraints=["tag != b or cio_b <= -3"], errors="keep")
    assert better["romo_status"].eq("ok").tolist() == [True, False, True, True]


def test_unfamiliar_conditions_are_named(limited, caplog):
    assert limited.improve(wide_log(50, seed=2), errors="keep")["romo_unfamiliar"].eq("").all()
    assert "left what" not in caplog.text
    rows = ROWS.assign(load_1=[3, 0.1, None, 0.5], load_2=[1, 0.9, 0.5, 0.5], site=list("nnne"))
    notes = limited.improve(rows, errors="keep")["romo_unfamiliar"]
    assert notes[0].startswith("'load_1' is 3 (logged: ") and "never logged together" in notes[1]
    assert notes[2:].tolist() == ["'load_1' is blank", "'site' has a new label"]
    assert "4 of 4 rows have left what the model has seen" in caplog.text


def test_a_refit_keeps_the_brief_and_takes_new_columns_only_by_pattern(limited, tmp_path):
    limited.save(tmp_path / "m.romo")
    log = pd.concat([wide_log(), wide_log(60, seed=3)])
    log = log.assign(cio_d=np.random.default_rng(0).integers(-4, 5, 220), leak=log["cio_score"])
    new = rf.load(tmp_path / "m.romo").refit(log)
    assert "leak" in new.schema.ignored and new.free[new.schema.numbers["cio_d"]]
    better = new.improve(ROWS.assign(cio_d=0))
    assert (better[KNOBS] + 3).max().tolist() == [1, 1, 3] and better["cio_d"].abs().max() <= 1
    assert new.plan == limited.plan and new.logged.row_ids.max() < 160
    assert (
        "leak" in new.refit(log).schema.ignored and new.refit(log.drop(columns="leak")).comparison
    )


def test_both_errors_are_of_rows_that_neither_model_was_shown(limited, tmp_path):
    later = wide_log(200, seed=3).assign(cio_score=lambda t: t["cio_score"] - 2 * t["cio_a"])
    new = limited.refit(later)
    past = rf.fit(later[:160], maximize="cio_score", adjust="cio_*", **QUICK)
    old_error, new_error = (
        np.sqrt(np.mean((model.predict(later[160:]) - later["cio_score"][160:]) ** 2))
        for model in (limited, past)
    )
    assert new.comparison.rows == 40 and new.comparison.old_error == pytest.approx(old_error)
    assert new.comparison.new_error == pytest.approx(new_error, rel=0.3) and new_error < 1
    assert not new.comparison.worse and limited.refit(wide_log()).comparison.rows == 0


def test_a_bad_model_replaces_no_good_one(limited, tmp_path):
    log, rng, path = wide_log(), np.random.default_rng(0), tmp_path / "m.romo"
    limited.save(path)
    good = path.read_bytes()
    blind = rf.fit(log.assign(cio_score=rng.normal(size=160)), maximize="cio_score", **QUICK)
    noisy = limited.refit(log.assign(cio_score=log["cio_score"] + rng.normal(0, 3, 160)))
    for model, fault in (blind, "learned nothing"), (noisy, "clearly worse"):
        with pytest.raises(ValueError, match=fault):
            model.save(path)
    assert path.read_bytes() == good
    for model in blind, blind, noisy:  # a new file, and then ones that are no better
        model.save(tmp_path / "other.romo")


def test_a_refit_takes_arrays_and_the_old_missing_codes():
    x = np.random.default_rng(0).normal(size=(60, 2))
    table = pd.DataFrame(x)
    table.attrs["romo_missing"] = [-200.0]
    model = rf.fit(table, x.sum(1), minimize=True, **QUICK)
    new = model.refit(x, np.where(np.arange(60) < 5, -200, x.sum(1)))
    assert new.minimize and new.validation.rows == 55 and new.schema.missing == [-200]


def test_older_files_refit_with_their_roles():
    log = pd.read_csv(FIXTURES / "format2.csv", keep_default_na=False, dtype={"run_id": str})
    new = (old := rf.load(FIXTURES / "format2.romo")).refit(log[:30])
    assert [c.name for c in new.schema.inputs] == [c.name for c in old.schema.inputs]
    assert new.free.tolist() == old.free.tolist() and new.validation.held_out == "by group"
    assert new.outcomes[0].descriptors.columns == old.outcomes[0].descriptors.columns
    assert rf.load(FIXTURES / "format1.romo").brief.roles.adjust


def test_kept_rows_leave_the_others_labels_and_explanations_alone(model, log, tmp_path):
    rows = log[:3].assign(ligand=pd.Categorical(["A"] * 3), load=["0.5", "offline", "0.25"])
    better = model.improve(rows, adjust="ligand", errors="keep")
    assert better["ligand"].tolist() == ["B", "A", "B"] and better["ligand"].dtype == "category"
    assert better["load"].equals(rows["load"])
    parts = model.explain(rows, better)["ligand"]
    assert parts.tolist() == pytest.approx(better["romo_gain"].tolist(), nan_ok=True)
    rf.write_table(better, tmp_path / "better.parquet")


def test_a_refit_names_an_input_that_has_gone_bad(limited, caplog):
    with pytest.raises(ValueError, match="'offline' for 'load_1'"):
        limited.refit(wide_log().assign(load_1="offline"))
    limited.refit(wide_log().assign(load_1=np.nan))
    assert "'load_1' no longer varies" in caplog.text
