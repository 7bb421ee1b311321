import ast
import io
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf

QUICK = "--set epochs=60 --set hidden=16 --set members=2"


@pytest.fixture
def romo(romo, log, model, tmp_path, monkeypatch):
    """In a folder with log.csv and m.romo."""
    monkeypatch.setenv("ROMO_FAST_CACHE", str(tmp_path / "cache"))
    log.to_csv("log.csv", index=False)
    model.save("m.romo")
    return romo


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"run_id": str}, keep_default_na=False)


def test_from_a_file_to_suggestions_and_a_report(romo, log, tmp_path):
    status, out, err = romo(
        f"improve log.csv --maximize yield --adjust temp,ligand --fix load "
        f"--worst 3 -o out.csv --report r.html {QUICK}"
    )
    assert status == 0 and "ligand   adjust" in err and "water    ignored" in err
    assert "temp: " in out and " -> " in out and "gain +" in out and "sure to be better" in out
    better = table((tmp_path / "out.csv").read_text())
    assert better["run_id"].tolist() == log.nsmallest(3, "yield")["run_id"].tolist()
    assert "water" not in better and (tmp_path / "r.html").exists()


def test_every_constraint_reaches_the_model(romo, log):
    status, out, _ = romo(
        "improve log.csv --model m.romo --fix load --where 'ligand == A and hours > 15' "
        "--worst 2 -n 2 "
        "--bounds temp=101: --step temp=5 --levels ligand=A,None --max-change hours=2 "
        "--constraint 'water + cement <= 90'"
    )
    better = table(out)
    sources = log.loc[better["romo_row"]]
    assert status == 0 and len(better) == 4 and (sources["ligand"] == "A").all()
    assert better["temp"].isin([105, 110]).all() and (better["ligand"] != "B").all()
    assert (better["hours"] >= sources["hours"].to_numpy() - 2).all()
    assert (better["water"] + better["cement"] <= 90 + 1e-9).all()


def test_a_saved_model_answers_as_a_fresh_one_does(romo, log):
    log[["load"]][:2].to_csv("rows.csv", index=False)
    assert romo(f"fit log.csv --maximize yield --fix load -o new.romo {QUICK}")[0] == 0
    saved = romo("improve --model new.romo --rows rows.csv")[1]
    assert saved == romo(f"improve log.csv --maximize yield --fix load --rows rows.csv {QUICK}")[1]
    assert len(table(saved)) == 2


def test_a_saved_model_keeps_its_missing_codes_out_of_the_choice_of_rows(romo, log):
    log = log.copy()
    log.loc[:4, "yield"] = log.loc[5:9, "load"] = -200
    log.to_csv("log.csv", index=False)
    assert romo(f"fit log.csv --maximize yield --missing -200 -o new.romo {QUICK}")[0] == 0
    worst = table(romo("improve log.csv --model new.romo --worst 3")[1])
    assert worst["romo_row"].tolist() == log[5:].nsmallest(3, "yield").index.tolist()
    assert "No row meets" in romo("improve log.csv --model new.romo --where 'load < 0'")[0]


def test_repeated_options_add_up(romo, log):
    line = "improve log.csv --model m.romo --worst 3 "
    repeated = romo(
        line + "--where 'ligand == A' --where 'hours > 15' --levels ligand=B --levels ligand=None"
    )
    assert repeated[0] == 0
    assert repeated == romo(line + "--where 'ligand == A and hours > 15' --levels ligand=B,None")


def test_an_array_of_inputs_lines_up_wherever_the_target_was(romo):
    x = np.random.default_rng(0).random((100, 2)) + np.array([10, 0])
    np.save("log.npy", np.c_[x[:, 1], x]), np.save("rows.npy", x[:2])
    line = f"improve log.npy --maximize 0 --fix 1 --rows rows.npy --set learning_rate=.03 {QUICK}"
    assert table(romo(line)[1])["1"].tolist() == pytest.approx(x[:2, 0])


def test_each_combination_of_the_fixed_columns(romo):
    better = table(romo("improve log.csv --model m.romo --fix ligand,stirred --each")[1])
    assert len(better) == len(better.drop_duplicates(["ligand", "stirred"])) == 6


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("improve", "Give a log"),
        ("improve none.csv --maximize y", "no file none.csv"),
        ("improve log.csv", "--maximize or --minimize"),
        ("improve log.csv --maximize yeild", "Did you mean 'yield'"),
        ("improve log.csv --maximize yield -o ./log.csv", "would overwrite"),
        ("improve log.csv --maximize yield -o a.csv --report a.csv", "would overwrite"),
        ("improve log.csv --maximize yield -o no/such.csv", "folder that exists"),
        ("improve log.csv --maximize yield --set k=x", "k must be"),
        ("improve log.csv --maximize yield --names a,b", "but --names has 2"),
        ("improve log.csv --model log.csv", "not a romo_fast model"),
        ("improve log.csv --model m.romo --bounds temp=5", "LOW:HIGH"),
        ("improve log.csv --model m.romo --where 'temp > 900'", "No row meets"),
        ("improve log.csv --model m.romo --step temp=1 --step temp=2", "needs a number"),
        ("improve log.csv --maximize yield --set standardize=no", "true or false"),
        ("improve --model m.romo --rows r -o o --scheduler s --missing 9", "takes no --missing"),
        ("fit log.csv --maximize yield -o log.csv", "would overwrite"),
        ("run hartman", "Did you mean 'hartmann'"),
    ],
)
def test_a_mistake_gives_one_message(romo, line, message):
    status, out, _ = romo(line)
    assert message in status and "\n" not in status and out == ""


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--bounds tmp=1:2", "Did you mean 'temp'"),
        ("--step temp=x", "needs a number"),
        ("--constraint 'tmp + hours <= 9'", "Did you mean 'temp'"),
        ("--where 'tmp > 9'", "Did you mean 'temp'"),
    ],
)
def test_a_misspelling_is_named_before_the_fit(romo, option, message):
    status, _, err = romo(f"improve log.csv --maximize yield {option}")
    assert message in status and "Columns:" not in err


def test_a_constraint_may_name_a_column_that_only_the_rows_have(romo, log):
    log[:2].assign(cap=75).rename(columns={"temp": "TEMP"}).to_csv("rows.csv", index=False)
    line = f"improve log.csv --maximize yield --rows rows.csv --constraint 'Temp <= cap' {QUICK}"
    assert (table(romo(line)[1])["temp"] <= 75).all()


def test_run_prints_records_or_a_table_and_draws(romo, tmp_path):
    line = "run hartmann --preset paper --seeds 1 "
    line += "--set epochs=20 --set hidden=16,16 --set learning_rate=0.02"
    (record,) = json.loads(romo(f"{line} --json")[1])
    assert list(record) == [
        *("task", "method", "preset", "seed", "settings"),
        *("start_mean", "mean", "max", "p90", "p80", "median"),
        *("fit_seconds", "search_seconds"),
    ]
    _, out, err = romo(f"{line} --plots pictures")
    assert f"{record['mean']:.3f} ± 0.000" in out and "1.823" in out and "finished before" in err
    assert sorted(p.stem for p in (tmp_path / "pictures").iterdir()) == [
        "candidates",
        "paths",
        "surfaces",
    ]


@pytest.mark.parametrize(
    "line",
    [
        f"fit log.csv --maximize yield {QUICK} -o old.romo",
        *(f"improve log.csv --model m.romo -o old.{kind}" for kind in ("csv", "xlsx", "parquet")),
        "improve log.csv --model m.romo --report old.html",
    ],
)
def test_a_full_disk_is_named_and_the_old_file_stays(romo, tmp_path, monkeypatch, line):
    resource, old = pytest.importorskip("resource"), tmp_path / line.split()[-1]
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    old.write_text("old")
    files, limits = set(tmp_path.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        status = romo(line)[0]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == f"error: Cannot write {old.name}: File too large."
    assert old.read_text() == "old" and set(tmp_path.iterdir()) == files


def test_running_out_of_memory_says_so(romo, monkeypatch):
    monkeypatch.setattr("romo_fast.cli.options.read_table", lambda *_, **__: bytearray(2**62))
    assert "not enough memory" in romo("improve log.csv --maximize yield")[0]


def test_info(romo):
    assert "instruction set: " in romo("info")[1]


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "romo_fast", "improve", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Examples:" in shown.stdout
    assert not {"torch", "pandas", "numpy"} & {
        line.split()[-1] for line in shown.stderr.splitlines()
    }


def test_the_concrete_table(romo, shared_data, log):
    path = shlex.quote(str(shared_data / "Concrete_Data.csv"))
    out = romo(
        f"improve {path} --maximize 'Concrete compressive strength' --fix 'Age (day)' "
        f"--worst 20 {QUICK}"
    )[1]
    logged = pd.read_csv(shared_data / "Concrete_Data.csv", sep=";").iloc[:, :-1]
    better = table(out)
    before, after = logged.loc[better["romo_row"]].reset_index(drop=True), better[list(logged)]
    assert len(after) == 20 and (before != after).any(axis=1).all()
    assert after["Age (day)"].equals(before["Age (day)"])
    assert ((logged.min() <= after) & (after <= logged.max())).all(axis=None)


def test_goals_add_up_and_a_limited_column_becomes_an_outcome(romo, log):
    log[:60].to_csv("log.csv", index=False)
    status, out, err = romo(
        "improve log.csv --maximize yield --minimize '2 * temp' --minimize hours --worst 1 "
        "--adjust temp,hours,ligand --fix load --constraint 'purity >= 0.1' --range purity=0:1"
    )
    assert status == 0 and ["purity", "outcome"] in map(str.split, err.splitlines())
    assert {"romo_predicted_2 * temp", "romo_predicted_hours", "romo_high_purity"} < set(table(out))


def test_the_loop_of_proposals_from_no_log(romo):
    limits = "--maximize y --bounds a=0:1 --levels kind=p,q --given oven=x"
    first = table(romo(f"propose -n 6 {limits}")[1])
    assert list(first) == ["a", "oven", "kind", "y"] and len(first) == 6
    first.assign(y=first["a"]).to_csv("new.csv", index=False)
    status, out, err = romo(f"propose new.csv -n 6 {limits}")
    log = pd.concat([first, table(out)])
    assert status == 0 and "spread evenly" in err and log["a"].is_unique
    log.assign(y=log["a"]).to_csv("new.csv", index=False)
    assert table(romo(f"propose new.csv -n 2 {limits}")[1])["a"].max() > 0.95


def test_a_terminal_gets_no_control_codes_and_a_report_replaces_no_table(romo, log, tmp_path):
    log[:40].replace({"B": "B\x1b]0;title\x07"}).to_csv("odd.csv", index=False)
    _, out, err = romo("improve odd.csv --maximize yield -o out.csv")
    assert "\x1b" not in out + err and r"B\x1b]0;title\x07" in out
    assert "would overwrite" in romo("improve log.csv --model m.romo --report odd.csv")[0]


@pytest.mark.parametrize(
    "option", ["--constraint 'tmp <= 9'", "-n 101", "--constraint 'temp > 500'"]
)
def test_a_wrong_request_for_given_rows_is_named_before_the_fit(romo, option):
    status, _, err = romo(f"improve log.csv --maximize yield --rows log.csv {option}")
    assert status.startswith("error") and "Columns:" not in err


def test_no_option_uses_an_argument_that_typer_has_deprecated():
    """mypy does not look inside Annotated, and typer drops these without a warning."""
    for path in Path(rf.__file__).parent.glob("cli/*.py"):
        keywords = (
            n.arg for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.keyword)
        )
        assert not {"help", "short_help", "min", "max"} & set(keywords), path


def test_drift_is_noticed_unless_the_order_is_none(romo):
    walks = np.random.default_rng(0).normal(size=(100, 3)).cumsum(0)
    pd.DataFrame(walks, columns=list("aby")).to_csv("walks.csv", index=False)
    assert "in blocks of time" in romo("fit walks.csv --maximize y -o w.romo")[2]
    assert "at random" in romo("fit walks.csv --maximize y --order none -o w.romo")[2]


def test_set_sweeps_in_run_and_nowhere_else(romo):
    line = "run hartmann --method random --seeds 1 --json --set k=5,10 --set hidden=8,8"
    records = json.loads(romo(f"{line} --set hidden=4")[1])
    chosen = [(record["settings"]["k"], record["settings"]["hidden"]) for record in records]
    assert chosen == [(5, [8, 8]), (5, 4), (10, [8, 8]), (10, 4)]
    assert "only `run`" in romo("fit log.csv --maximize yield --set k=5,10 -o new.romo")[0]
