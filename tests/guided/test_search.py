import itertools
import subprocess
import sys

import numpy as np
import pytest

from romo_fast.guided import Prior, maximize
from romo_fast.guided.search import hoeffding_bound

FORMS = [
    {"method": method, "acquisition": acquisition}
    for method in ("bits", "paper")
    for acquisition in ("ei", "ei2", "ucb2")
]


def quadratic(n_bits, seed=0):
    couplings = np.random.default_rng(seed).normal(size=(n_bits, n_bits))
    return lambda x: x @ couplings @ x


def path(result):
    return [tuple(x) for x, _ in result.evaluations]


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_large_budget_visits_each_assignment_once_and_stops(form):
    objective, calls = quadratic(8), []
    result = maximize(
        lambda x: calls.append(tuple(x)) or objective(x), 8, 500, fixed={0: 1, 5: 0}, **form
    )
    allowed = [x for x in itertools.product([0, 1], repeat=8) if x[0] == 1 and x[5] == 0]
    assert sorted(calls) == allowed
    assert path(result) == calls
    assert result.value == objective(result.x) == max(objective(np.array(x)) for x in allowed)


@pytest.mark.parametrize("method", ["bits", "paper"])
@pytest.mark.parametrize(("n_bits", "budget"), [(1, 1), (12, 1), (70, 40), (1100, 11)])
def test_spends_exactly_the_budget(method, n_bits, budget):
    result = maximize(np.sum, n_bits, budget, method=method)
    assert len(set(path(result))) == len(result.evaluations) == budget


@pytest.mark.parametrize("method", ["bits", "paper"])
def test_flat_objective_and_no_free_bit(method):
    assert len(maximize(lambda x: 7, 10, 50, method=method).evaluations) == 50
    assert path(maximize(np.sum, 2, fixed={0: 1, 1: 0}, method=method)) == [(1, 0)]


def test_default_has_under_half_the_regret_of_random_search():
    rows = np.array(list(itertools.product([0, 1], repeat=14)))
    ours = random = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        couplings = rng.normal(size=(14, 14))
        table = (rows @ couplings * rows).sum(axis=1)
        ours += table.max() - maximize(quadratic(14, seed), 14, 50, seed=seed).value
        random += table.max() - rng.choice(table, (100, 50)).max(axis=1).mean()
    assert ours < random / 2


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_finds_the_optimum_in_any_units_despite_a_penalty(scale, offset):
    weights = np.arange(1, 17) * (-1) ** np.arange(16)

    def objective(x):
        return offset + scale * (-1e6 if x[1] and x[2] else x @ weights)

    assert (maximize(objective, 16, 90).x == (weights > 0)).all()


def test_stops_at_the_target():
    values = [value for _, value in maximize(np.sum, 20, target=17).evaluations]
    assert max(values[:-1]) < 17 <= values[-1]


def test_seed_decides_and_neither_global_state_nor_the_record_changes():
    def vandal(x):
        score, x[:] = quadratic(12)(x), 0
        return score

    state = np.random.get_state()[1].copy()
    first = path(maximize(quadratic(12), 12, 30, seed=3))
    assert first == path(maximize(vandal, 12, 30, seed=3))
    assert first != path(maximize(quadratic(12), 12, 30, seed=4))
    assert (np.random.get_state()[1] == state).all()


def test_each_split_halves_the_cell_with_the_highest_bound():
    """On a flat objective, the expert's spread alone decides the bounds."""
    asked = []

    def expert(cell, evaluations):
        asked.append(cell)
        return Prior(0, spread=10.0 ** sum(2 * bit - 1 for bit in cell.fixed.values()))

    maximize(lambda x: 0, 20, 63, expert, method="paper")
    assert [len(cell.fixed) for cell in asked] == [0, 1, 1, 2, 2, 3, 3]
    for earlier, later in zip(asked[1:5], asked[3:], strict=True):
        assert all(later.fixed[position] == 1 for position in earlier.fixed)


def test_hoeffding_bound_solves_the_inequality():
    margin = hoeffding_bound([1.0, 2.0, 6.0], score_range=10) - 3
    assert np.exp(-2 * 3 * margin**2 / 10**2) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_bits": 0}, "number of bits"),
        ({"n_bits": 10**9}, "number of bits"),
        ({"budget": 2.5}, "budget"),
        ({"fixed": {4: 1}}, "cannot fix bit 4"),
        ({"fixed": {0: 2}}, "cannot fix bit 0"),
        ({"method": "best"}, "unknown method"),
        ({"acquisition": "pi"}, "unknown acquisition"),
        ({"objective": lambda x: np.nan}, "gave nan for [01]{4}"),
        ({"objective": lambda x: None}, "gave None"),
        ({"objective": lambda x: x}, "one finite number"),
        ({"expert": "me"}, "must be callable"),
        ({"expert": lambda cell, found: (0, 1)}, "must return a .*Prior"),
        ({"expert": lambda cell, found: Prior(np.sum, 1)}, "number for each row"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        maximize(**{"objective": np.sum, "n_bits": 4} | change)


def test_needs_no_torch():
    code = "import sys, romo_fast.guided; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
