"""A task of arrays, a network of one's own, and a sweep."""

import numpy as np
import pytest
import torch
from torch import nn

import romo_fast as rf
from romo_fast.tasks import Task, compare, starts_by_bottom, summarize

X = torch.rand(120, 3, generator=torch.Generator().manual_seed(0))
QUICK = {"epochs": 30, "members": 2, "steps": 6}


def task_of(x, seen=None):
    def truth(designs):
        (seen if seen is not None else []).append((type(designs), designs.dtype))
        return designs[:, :2].sum(1)

    return Task(x, truth(x)[:, None], [2], starts_by_bottom(truth(x), 4), truth)


@pytest.mark.parametrize("x", [X, X.double().requires_grad_(), X.numpy()])
def test_truth_gets_designs_of_the_kind_that_the_task_was_made_from(x):
    seen = []
    (record,) = compare({"mine": task_of(x, seen)}, "grad", seeds=1, hidden=8, **QUICK)
    assert len(seen) == 3 and set(seen) == {(type(x), x.dtype)}
    assert record["mean"] > record["start_mean"] + 1


@pytest.mark.parametrize(
    ("scores", "starts", "message"),
    [(X[:5, 0], [0], "but 5 scores"), (X[:, 0], [120], "positions"), (X[:, 0], [], "positions")],
)
def test_a_task_checks_its_parts(scores, starts, message):
    with pytest.raises(ValueError, match=message):
        Task(X, scores, [], starts, sum)


def test_a_grid_runs_every_combination_and_resumes(tmp_path):
    sweep = {"tasks": {"mine": task_of(X)}, "seeds": 1, "keep": tmp_path, "hidden": 8} | QUICK
    records = compare(**sweep, grid={"k": np.array([5, 10]), "ridge": [0.1, 1]})
    chosen = [(r["method"], r["settings"]["k"], r["settings"]["ridge"]) for r in records]
    assert chosen == [("romo", k, ridge) for k in (5, 10) for ridge in (0.1, 1)]
    assert len({record["mean"] for record in records}) > 1
    assert summarize(records)["settings"].tolist()[:2] == ["k=5 ridge=0.1", "k=5 ridge=1"]
    assert compare(**sweep, grid={"ridge": [1], "k": [10]}) == records[3:]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"k": [5, 0]}, "k must be"),
        ({"kk": [5]}, "no setting 'kk'"),
        ({"k": []}, "no value for k"),
        ({"epochs": [1, 2]}, "argument of its own"),
        ([5], "must be a dict"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_run(grid, message):
    with pytest.raises(ValueError, match=message):
        compare({"never": lambda seed, data: pytest.fail("It ran.")}, grid=grid, epochs=1)


@pytest.mark.parametrize("base", ["romo", "coms"])
def test_a_network_of_ones_own_is_seeded_and_predicts_in_eval_mode(base, monkeypatch, tmp_path):
    modes = set()

    class Mine(rf.methods.METHODS[base]):
        def network(self, inputs, outputs):
            frozen = nn.LayerNorm(16).requires_grad_(False)
            layers = nn.Linear(inputs, 16), nn.BatchNorm1d(16), nn.ELU(), nn.Dropout(0.1), frozen
            layers[3].register_forward_hook(lambda layer, *_: modes.add(layer.training))
            return nn.Sequential(*layers, nn.Linear(16, outputs))

    def fit(seed):
        quick = QUICK | {"epochs": 30 if base == "romo" else 4}
        return rf.fit(X, X.sum(1), method="mine", seed=seed, **quick)

    monkeypatch.setitem(rf.methods.METHODS, "mine", Mine)
    state, model = torch.get_rng_state(), fit(0)
    assert modes == {True, False}
    model.save(tmp_path / "m.romo")
    loaded, predicted = rf.load(tmp_path / "m.romo"), model.predict(X)
    assert torch.equal(torch.get_rng_state(), state)
    modes.clear()
    assert loaded.predict(X).tolist() == predicted.tolist() and modes == {False}
    assert model.predict(X[:1]) == pytest.approx(predicted[:1], abs=1e-5)
    torch.rand(1)
    assert fit(0).predict(X).tolist() == predicted.tolist() != fit(1).predict(X).tolist()
    if base == "romo":
        assert model.validation.error < 0.5 * model.validation.baseline_error


def test_modules_that_a_method_builds_itself_are_treated_alike(monkeypatch):
    class Mine(rf.methods.METHODS["grad"]):
        def build(self, width):
            self.f = nn.Sequential(nn.Linear(width, 8), nn.Dropout(0.5), nn.Linear(8, 1))

        def forward(self, x, retrieved):
            return self.f(x)[..., 0].expand(1, 1, -1)

    monkeypatch.setitem(rf.methods.METHODS, "mine", Mine)
    one, two = (rf.fit(X, X.sum(1), method="mine", members=1, epochs=5) for _ in range(2))
    assert one.predict(X).tolist() == one.predict(X).tolist() == two.predict(X).tolist()
