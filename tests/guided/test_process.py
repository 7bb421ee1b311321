import itertools

import numpy as np
import pytest
from scipy import integrate, stats

from romo_fast.guided import Cell, Prior
from romo_fast.guided.kernels import BitKernel, IntervalKernel, hamming_distances
from romo_fast.guided.process import ACQUISITIONS, NOISE, GaussianProcess, log_expected_excess


@pytest.mark.parametrize("n_bits", [5, 64, 700])
def test_hamming_distances(n_bits):
    rows = Cell(n_bits).sample(7, np.random.default_rng(0))
    assert (hamming_distances(rows, rows[:3]) == (rows[:, None] != rows[:3]).sum(axis=2)).all()


def test_spread_is_the_deviation_within_the_cell():
    rows = np.array([(1, *bits) for bits in itertools.product([0, 1], repeat=5)])
    covariance = BitKernel(Cell(6, {0: 1}), 0.8, np.random.default_rng(0))(rows, rows)
    assert covariance.diagonal().mean() - covariance.mean() == pytest.approx(1)


def test_interval_kernel_tells_adjacent_points_apart_in_a_huge_domain():
    kernel = IntervalKernel(Cell(1200), 0.5, np.random.default_rng(0))
    rows = np.array([kernel.reduction.assignment(p) for p in (2**1199, 2**1199 - 1, 0)])
    assert kernel(rows[:1], rows)[0] == pytest.approx([1, np.exp(-1 / kernel.length), 0])


@pytest.mark.parametrize("kind", [BitKernel, IntervalKernel])
@pytest.mark.parametrize("at_start", [0, 8])
def test_posterior_matches_the_textbook(kind, at_start):
    rng = np.random.default_rng(0)
    rows, queries = np.split(rng.permutation(list(itertools.product([0, 1], repeat=6))), [12])
    scores, kernel = rng.normal(size=12), kind(Cell(6), 0.6, rng)
    prior = Prior(lambda rows: rows.sum(axis=1), spread=3.0, smoothness=0.6)
    process = GaussianProcess(prior, kernel, rows[:at_start], scores[:at_start])
    for row, score in zip(rows[at_start:], scores[at_start:], strict=True):
        process.observe(row, score)

    gain = kernel(queries, rows) @ np.linalg.inv(kernel(rows, rows) + NOISE * np.eye(12))
    covariance = 9 * (kernel(queries, queries) - gain @ kernel(rows, queries))
    mean, deviation = process.predict(queries)
    assert mean == pytest.approx(queries.sum(axis=1) + gain @ (scores - rows.sum(axis=1)))
    assert deviation**2 == pytest.approx(covariance.diagonal())


@pytest.mark.parametrize("mean", [-4.0, -0.5, 0.7, 3.0])
def test_acquisitions_match_their_definitions(mean):
    best, worst, density = 2.0, -1.0, stats.norm(mean, 1.5).pdf
    rise = integrate.quad(lambda y: (y - best) * density(y), best, np.inf)[0]
    fall = integrate.quad(lambda y: (worst - y) * density(y), -np.inf, worst)[0]
    merit = {
        name: rule(mean, 1.5, best, worst, Cell(10).reach) for name, rule in ACQUISITIONS.items()
    }
    assert np.exp([merit["ei"], merit["ei2"]]) == pytest.approx([rise, max(rise, fall)], rel=1e-5)
    assert merit["ucb2"] == pytest.approx(
        max(mean - best, worst - mean) + 1.5 * np.sqrt(2 * np.log(1024))
    )


def test_expected_improvement_still_ranks_hopeless_candidates():
    assert (np.diff(log_expected_excess(np.array([-1e9, -50, 0, 50, 1e3, 1e5]))) < 0).all()


@pytest.mark.parametrize(
    ("arguments", "culprit"),
    [
        ((np.nan, 1), "mean"),
        (("high", 1), "mean"),
        ((0, 0), "spread"),
        ((0, np.inf), "spread"),
        ((0, 1, 1), "smoothness"),
        ((0, 1, np.nan), "smoothness"),
    ],
)
def test_invalid_prior(arguments, culprit):
    with pytest.raises(ValueError, match=f"the {culprit} must"):
        Prior(*arguments)
