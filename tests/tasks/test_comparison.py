import re

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from romo_fast.cli.run import run
from romo_fast.tasks import TASKS, Task, compare, starts_by_bottom, summarize
from romo_fast.tasks.protocol import Attempt, attempt, judge
from tests.conftest import QUICK


def hill(seed, data=None, budget=1):
    designs = pd.DataFrame(np.random.default_rng(seed).random((200, 2)), columns=["x", "given"])

    def truth(rows):
        return -np.square(rows["x"] - 0.6).to_numpy()

    scores = truth(designs)
    return Task(designs, scores, ["given"], starts_by_bottom(scores, 8), truth, budget)


def test_a_users_task_and_method(monkeypatch):
    class Mine(rf.methods.METHODS["grad"]):
        pass

    monkeypatch.setitem(rf.methods.METHODS, "mine", Mine)
    records = compare({"hill": hill}, ["mine", "random"], seeds=2, members=2)
    assert [(r["method"], r["seed"]) for r in records] == [
        ("mine", 0),
        ("mine", 1),
        ("random", 0),
        ("random", 1),
    ]
    assert records[0]["start_mean"] < records[2]["mean"] < -0.01 < records[0]["mean"]
    assert summarize(records)["method"].tolist() == ["mine", "random"]


def test_an_interrupted_sweep_resumes(tmp_path):
    loaded = []

    def fragile(seed, data):
        loaded.append(seed)
        if loaded == [0, 1]:
            raise KeyboardInterrupt
        return hill(seed)

    with pytest.raises(KeyboardInterrupt):
        compare({"hill": fragile}, ["random"], seeds=3, keep=tmp_path)
    resumed = compare({"hill": fragile}, "random", seeds=3, keep=str(tmp_path))
    assert loaded == [0, 1, 1, 2] and resumed == compare({"hill": hill}, ["random"], seeds=3)


@pytest.mark.parametrize(("preset", "count"), [("paper", 10), ("default", 1)])
def test_protocol_2_allows_only_the_paper_ten_designs(preset, count):
    task = hill(0, budget=10)
    made = attempt(task, "romo", preset, 0, QUICK | {"learning_rate": 0.03})
    assert len(made.candidates) == count
    assert all(
        c["given"].tolist() == task.designs["given"][task.starts].tolist() for c in made.candidates
    )


def test_each_start_is_judged_by_its_best_candidate():
    candidates = [pd.DataFrame({"x": x}) for x in ([0.6, 0.0], [0.0, 0.4])]
    assert judge(hill(0), Attempt(None, candidates, 0, 0))["mean"] == pytest.approx(-0.02)


def test_runs_with_other_settings_or_presets_are_no_seeds():
    def sweep(**options):
        return compare({"hill": hill}, "random", seeds=2, hidden=(8, 8), **options)

    assert not {"preset", "settings"} & set(summarize(sweep()))
    lines = summarize(sweep() + sweep(k=3) + sweep(k=np.int64(3)) + sweep(k=3, preset="paper"))
    assert lines["settings"].tolist() == ["", "k=3", "k=3"]
    assert lines["preset"].tolist() == ["default", "default", "paper"]


@pytest.mark.parametrize("damage", [b"", b'{"task": "hi', b"\xff\x00\xfe", b"[1]"])
def test_a_damaged_record_is_run_again(tmp_path, damage):
    records = compare({"hill": hill}, "random", seeds=1, keep=tmp_path, hidden=(8, 8))
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    path.write_bytes(damage)
    assert compare({"hill": hill}, "random", seeds=1, keep=tmp_path, hidden=(8, 8)) == records
    assert path.read_bytes() == whole


def test_the_command_takes_commas_and_lines_up_its_header(monkeypatch, capsys, caplog):
    caplog.set_level("NOTSET", "romo_fast.model")  # and put it back afterwards
    monkeypatch.setitem(TASKS, "hill", hill)
    run(["hill"], ["random,grad", "random"], seeds=1, setting=["epochs=20"], fresh=True)
    header, *lines = capsys.readouterr().out.splitlines()
    assert [line.split()[1] for line in lines] == ["random", "grad"]
    starts = [{gap.end() for gap in re.finditer("  +", line)} for line in (header, *lines)]
    assert len(starts[0]) == 10 and all(cells <= starts[0] for cells in starts)
