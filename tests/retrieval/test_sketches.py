"""Each kind of sketch is chosen where it should be, and its bounds hold where they are tightest."""

import numpy as np
import pytest

import romo_fast as rf
from tests.retrieval.reference import SIMILARITIES, assert_exact, draw

pytestmark = pytest.mark.usefixtures("instruction_set")
every_similarity = pytest.mark.parametrize("similarity", SIMILARITIES)


def steep(count, width, rng):
    axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
    return (rng.normal(size=(count, width)) * np.arange(1, width + 1) ** -1.5) @ axes


@every_similarity
@pytest.mark.parametrize(("width", "scale"), [(130, 1), (257, 1e20)])
def test_a_prefix_of_axes_and_queries_that_it_does_not_suit(similarity, width, scale, set_threads):
    rng = np.random.default_rng(0)
    rows = (scale * steep(6010, width, rng)).astype(np.float32)
    pool, astray = rows[:6000], scale * rng.normal(size=(5, width))
    pool[::500] = 0.3 * scale * rng.normal(size=(12, width)) / width**0.5  # off the axes
    queries = np.concatenate([rows[6000:], astray, pool[:1001:500], 1e14 * astray[:1], 0 * astray])
    index = rf.Index(pool, similarity)
    assert "axes" in repr(index)
    assert_exact(index, pool, queries, 10)
    set_threads(3)
    assert_exact(index, pool, queries[8:12], 70)


@every_similarity
def test_int16_where_bytes_tell_too_few_rows_apart(similarity):
    pool, queries = draw("gaussian", 700, 14, 3001)
    index = rf.Index(pool, similarity)
    assert "int16" in repr(index)
    assert_exact(index, pool, queries, 10)
    assert "byte scan)" in repr(rf.Index(draw("gaussian", 9000, 0, 70)[0], similarity))


@every_similarity
@pytest.mark.parametrize("width", [33, 64, 200, 140_000])
def test_the_longest_codes_overflow_no_sum(similarity, width):
    """Queries equal to a row or its negative, with every column, or a few, at the limit."""
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], (12, width)) * (rng.random((12, width)) < rng.random((12, 1)))
    pool = np.concatenate([signs, np.ones((1, width)), np.eye(1, width) + np.eye(1, width, 1)])
    pool = np.concatenate([pool, -pool, 0 * pool, 0 * pool])[rng.permutation(56)]
    pool = np.tile(pool, (1 if width > 1000 else 20, 1))
    assert_exact(rf.Index(pool, similarity), pool, pool[pool.any(1)][:14], 1)


@every_similarity
def test_rounding_that_all_leans_one_way_loses_no_row(similarity):
    """Along one line, where the triangle inequality and Cauchy-Schwarz leave no slack."""
    rng = np.random.default_rng(0)
    rows = np.ones((3040, 40)) * rng.uniform(-1, 1, (3040, 1))
    rows[:, 0] = rng.choice([-3.0, 3.0], 3040)  # sets the step
    for first in range(0, 3000, 100):  # pools too small to try another sketch
        pool = rows[first : first + 100]
        assert_exact(rf.Index(pool, similarity), pool, rows[3000:], 1)


@pytest.mark.parametrize("width", [2, 40])
def test_rows_that_come_in_the_worst_order(width):
    pool = draw("gaussian", 30_000, 0, width)[0]
    pool = pool[np.argsort(-np.square(pool).sum(1))]
    assert_exact(rf.Index(pool), pool, 0.01 * pool[:3], 20)


@pytest.mark.parametrize("similarity", ["euclidean", "inner"])
@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_float64_rows_keep_their_digits_far_from_any_centre(similarity, width, dtype):
    rng = np.random.default_rng(0)
    rows = rng.choice([0, 1.7e9, -3e12], (2020, 1)) + 30 * rng.normal(size=(2020, width))
    pool, queries = np.split(rows.astype(dtype), [2000])
    index = rf.Index(pool, similarity)
    assert_exact(index, pool, queries, 5)
    assert index.nbytes <= 1.5 * pool.nbytes + 24 * len(pool) + 100 * width


def test_float64_queries_keep_their_digits_among_float32_rows():
    index = rf.Index(np.float32([[0], [1]]), "euclidean")
    assert index.search([[0.5 - 1e-8], [0.5 + 1e-8]], 1)[1].tolist() == [[0], [1]]
