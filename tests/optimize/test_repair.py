"""Rounded designs are moved a little, until the linear constraints hold exactly."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import scipy.optimize

from romo_fast.optimize.repair import settle
from romo_fast.space import Region


def region_of(matrix, lower, upper, high, steps=1.0, levels=None, real=0):
    """One row, from 0 to `high`. The first `real` columns have no steps."""
    size, levels = len(matrix[0]), levels or {}
    stepped = np.array([column >= real and column not in levels for column in range(size)])
    return Region(
        own=np.zeros((1, size)),
        free=np.ones(size, bool),
        low=np.zeros((1, size)),
        high=np.full((1, size), high, float),
        grid=np.where(stepped, steps, 0.001),
        stepped=stepped,
        levels=levels,
        strict=stepped,
        matrix=np.array(matrix, float),
        lower=np.array([lower], float),
        upper=np.array([upper], float),
        known=np.empty((1, 0)),
        may_be_blank=np.zeros(size, bool),
    )


def is_feasible(region, designs):
    on_grid = np.allclose(region.snap(designs), designs, rtol=0, atol=1e-3)
    return on_grid and region.meets_linear(designs).all()


@pytest.fixture
def programs(monkeypatch):
    """The options of each linear program that is solved. One takes about a millisecond."""
    solved, milp = [], scipy.optimize.milp

    def counted(*arguments, **options):
        solved.append(options)
        return milp(*arguments, **options)

    monkeypatch.setattr(scipy.optimize, "milp", counted)
    return solved


def test_nothing_is_printed_and_answers_repeat(capfd, programs):
    region = region_of([[1, 2.65, 1.2]], [832], [832], 400, steps=[5, 1, 0.5])[[0] * 10]
    targets = np.random.default_rng(0).uniform(0, 400, (10, 3))
    designs = settle(region, targets)
    assert is_feasible(region, designs) and capfd.readouterr() == ("", "")
    assert not any("integrality" in options for options in programs)  # that solver prints
    np.testing.assert_array_equal(settle(region, targets), designs)


@pytest.mark.parametrize(
    ("digits", "high", "real"), [(2, 300, 0), (2, 300, 1), (6, 300, 0), (2, 10**7, 0)]
)
@pytest.mark.parametrize("as_inequalities", [False, True])
def test_two_equalities_take_few_programs(programs, digits, high, real, as_inequalities):
    rng = np.random.default_rng(0)
    for _ in range(3):
        matrix, witness = rng.uniform(0.5, 5, (2, 6)).round(digits), rng.integers(0, high, 6)
        lower = upper = matrix @ witness
        if as_inequalities:
            matrix, lower, upper = [*matrix, *-matrix], [-np.inf] * 4, [*upper, *-upper]
        region = region_of(matrix, lower, upper, high, real=real)
        assert is_feasible(region, settle(region, rng.uniform(0, high, (1, 6))))
    assert len(programs) < 3 * 100


def test_a_total_that_no_steps_reach_is_soon_refused(programs):
    region = region_of([[2, 4, 6, 10]], [100_001], [100_001], np.inf)
    assert np.isnan(settle(region, region.own)).all() and len(programs) < 10


def test_uneven_levels_meet_an_equality():
    rng = np.random.default_rng(0)
    levels, weights = np.sort(rng.uniform(0, 100, (8, 6))), rng.uniform(1, 5, 8)
    total = weights @ levels[:, 2]
    region = region_of([weights], [total], [total], 100, levels=dict(enumerate(levels)))
    np.testing.assert_array_equal(settle(region, region.own), [levels[:, 2]])


def test_a_held_column_does_not_move():
    region = replace(region_of([[1, 1, 1]], [9], [9], 5), own=np.array([[1.0, 5, 5]]))
    designs = settle(region.holding(np.array([False, True, True]), region.own), region.own)
    assert np.isnan(designs).all()


def test_small_programs_agree_with_trying_every_design():
    rng, excess = np.random.default_rng(0), []
    for _ in range(80):
        steps, kinds = rng.choice([0.5, 1, 2], 4), rng.random(4) < rng.choice([0, 0.5, 1])
        uneven = {c: np.unique([0, *rng.uniform(0, 6, 3).round(1), 6]) for c in range(4)}
        levels = {column: uneven[column] for column in range(4) if kinds[column]}
        every = np.array(
            list(product(*(levels.get(c, np.arange(0, 6.1, steps[c])) for c in range(4))))
        )
        matrix = rng.integers(-30, 31, (2, 4)) / 10
        upper = matrix @ rng.choice(every) + rng.choice([0, 0, 0, 0.1])
        region = region_of(matrix, upper - rng.choice([0, 0.3, np.inf], 2), upper, 6, steps, levels)
        target, feasible = rng.choice(every), every[region.meets_linear(every)]
        design = settle(region, target[None])
        assert is_feasible(region, design) if len(feasible) else np.isnan(design).all()
        if len(feasible):
            excess.append(abs(design - target).sum() - abs(feasible - target).sum(1).min())
    assert np.mean(excess) < 0.1
