from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import LinearConstraint, minimize

from romo_fast.optimize.polytope import Polytope
from romo_fast.space import Space
from romo_fast.space.region import multiple


def test_projection_matches_a_general_solver():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(2, 5))
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    lower, upper, points = (
        np.array([0.2, -np.inf]),
        np.array([0.2, -0.1]),
        2 * rng.normal(size=(10, 5)),
    )
    parts = (
        -np.ones((10, 5)),
        np.ones((10, 5)),
        matrix,
        np.tile(lower, (10, 1)),
        np.tile(upper, (10, 1)),
    )
    found = Polytope(*map(torch.tensor, parts)).project(torch.tensor(points))
    rules = [LinearConstraint(matrix[[i]], lower[i], upper[i]) for i in range(2)]
    for point, nearest in zip(points, found, strict=True):
        wanted = minimize(
            lambda x, p=point: np.square(x - p).sum(),
            0 * point,
            bounds=[(-1, 1)] * 5,
            constraints=rules,
        )
        np.testing.assert_allclose(nearest, wanted.x, atol=5e-3)


@pytest.mark.parametrize("logits", [False, True])
def test_values_survive_encoding(logits):
    rng = np.random.default_rng(0)
    values = np.column_stack(
        [rng.integers(4, size=50), 1e9 + rng.random(50), rng.integers(2, size=50)]
    )
    space = replace(Space.fit(values, np.array([4, 0, 2])), logits=logits).scaled_to(values)
    np.testing.assert_allclose(space.decode(space.encode(values)), values, rtol=0, atol=1e-6)


def test_logits_are_design_benchs():
    codes = np.arange(4.0)[:, None]
    logs = np.log(0.6 * np.eye(4) + 0.1)
    found = replace(Space.fit(codes, np.array([4])), logits=True).unscaled().encode(codes)
    np.testing.assert_allclose(found, logs[:, 1:] - logs[:, :1], atol=1e-6)


def test_multiples_of_a_step_have_tidy_digits():
    steps = np.array([0.1, 0.05, 1e-7, 2.5, 1 / 3, 1e9])
    assert multiple(np.full(6, 3.0), steps).tolist() == [0.3, 0.15, 3e-7, 7.5, 1.0, 3e9]
    assert multiple(np.array(1_700_000_000_123.0), np.array(1.0)) == 1_700_000_000_123
