"""A new learner or objective is one definition and a line in a table. Models cross processes."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch

import romo_fast as rf
from romo_fast.learners import LEARNERS, Fit, Predictor
from romo_fast.model import PRESETS
from romo_fast.optimize import Objective

X = np.random.default_rng(0).uniform(0, 3, (40, 2))


def comb(designs):
    return (designs[:, 0].detach() * 40).sin() + designs[:, 1].detach()


@dataclass
class Comb(Predictor):
    """Knows a shape that is too fine for the others, and has no gradient."""

    line: torch.Tensor

    @classmethod
    def fit(cls, rows, checked):
        self = cls(rows.space, torch.tensor(np.polyfit(comb(rows.designs), rows.scores, 1)))
        return Fit(self, self.mean(rows.designs[checked]))

    def mean(self, designs):
        return self.line[0] * comb(designs) + self.line[1]


def test_a_new_learner_joins_the_blend_and_is_saved(monkeypatch, tmp_path):
    monkeypatch.setitem(LEARNERS, "comb", Comb)
    rf.fit(X, comb(torch.tensor(X))).save(tmp_path / "m.romo")
    better = rf.load(tmp_path / "m.romo").improve(X[:3])
    assert (comb(torch.tensor(better[[0, 1]].to_numpy())) > 3.7).all()
    monkeypatch.undo()
    with pytest.raises(ValueError, match="needs the learner 'comb'"):
        rf.load(tmp_path / "m.romo")


def test_a_new_objective_is_climbed(monkeypatch):
    def modest(merit, region):
        own = torch.tensor(region.own)

        def value(designs, rows):
            return -(merit.mean(designs) - merit.mean(own)[rows] - 1).square()

        return Objective(value, value)

    monkeypatch.setitem(
        PRESETS, "modest", replace(PRESETS["default"], preset="modest", objective=modest)
    )
    y = X.sum(1)
    better = rf.fit(X, y, preset="modest").improve(X[y < 3])
    np.testing.assert_allclose(better.romo_gain, y.std(), rtol=0.05)


def test_a_named_method_predicts_alone_unless_asked():
    settings = {"method": "grad", "epochs": 5, "hidden": 8}
    alone, joined = (
        rf.fit(X, X.prod(1), **settings, **more) for more in ({}, {"gaussian_process": True})
    )
    assert set(alone.outcomes[0].blend.predictors) - {"constant"} == {"networks"}
    assert joined.validation.error < alone.validation.error
    assert rf.fit(X, X.prod(1), epochs=5).plan.method == "romo"


def test_a_model_passes_to_another_process_and_shares_no_memory(model, poor):
    copy = pickle.loads(ForkingPickler.dumps(model))
    assert not copy.outcomes[0].noise.is_shared() and not model.outcomes[0].noise.is_shared()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_allclose(pool.apply(model.predict, (poor,)), copy.predict(poor))


def test_threads_share_a_model_under_a_float64_default(model, poor):
    wanted = model.improve(poor[:1], fixed="load").romo_predicted[0]
    torch.set_default_dtype(torch.float64)
    try:
        with ThreadPoolExecutor(3) as threads:
            found = list(threads.map(lambda _: model.improve(poor[:1], fixed="load"), range(3)))
        assert [one.romo_predicted[0] for one in found] == pytest.approx([wanted] * 3)
        assert rf.fit(X, X.prod(1)).propose(2).shape[0] == 2
    finally:
        torch.set_default_dtype(torch.float32)
