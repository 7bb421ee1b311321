"""The exactness contract, on every instruction set that this machine has."""

import numpy as np
import pytest

import romo_fast as rf
from tests.retrieval.reference import DATA, SIMILARITIES, assert_best, assert_exact, draw, keys

pytestmark = pytest.mark.usefixtures("instruction_set")
every_similarity = pytest.mark.parametrize("similarity", SIMILARITIES)


def test_the_comparator_allows_ties_and_nothing_else():
    true_keys = np.array([[1.0, 2.0, 2.0, 3.0]])
    assert_best([[0, 2]], true_keys)
    for wrong in ([[0, 3]], [[1, 0]], [[0, 1, 1]], [[0, -1]]):
        with pytest.raises(AssertionError):
            assert_best(wrong, true_keys)


@every_similarity
@pytest.mark.parametrize("kind", DATA)
def test_matches_a_float64_scan(kind, similarity):
    for seed, (rows, width, k) in enumerate(
        [(5000, 1, 3), (6001, 3, 10), (999, 37, 1), (700, 130, 40)]
    ):
        pool, queries = draw(kind, rows, 29, width, seed)
        assert_exact(rf.Index(pool, similarity), pool, queries, k)


@every_similarity
def test_random_shapes_that_fill_no_vector(similarity):
    rng = np.random.default_rng(0)
    for seed in range(150):
        rows, count, width = (int(np.exp(rng.uniform(0, top))) for top in (7, 3.5, 4.5))
        pool, queries = draw(rng.choice(list(DATA)), rows, count, width, seed)
        assert_exact(rf.Index(pool, similarity), pool, queries, int(rng.integers(1, rows + 1)))


@every_similarity
@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1e6, 1e30])
def test_queries_on_another_scale_than_the_pool(similarity, width, scale):
    pool, queries = draw("gaussian", 3000, 9, width)
    assert_exact(rf.Index(pool, similarity), pool, queries * np.float32(scale), 5)


@every_similarity
def test_both_layouts_are_under_test(similarity):
    assert "tree" in repr(rf.Index(draw("gaussian", 6001, 0, 3)[0], similarity))
    assert "scan" in repr(rf.Index(draw("gaussian", 999, 0, 37)[0], similarity))


@pytest.mark.parametrize("kind", ["offset 1e3", "offset 1e6"])
def test_offset_rows_at_any_batch_size(kind):
    pool, queries = draw(kind, 300, 1000, 128)
    index = rf.Index(pool)
    assert_exact(index, pool, queries, 10)
    np.testing.assert_array_equal(index.search(queries[:999])[1], index.search(queries)[1][:999])
    scores, ids = index.search(pool, 1)
    assert (scores == 1).all() and (ids[:, 0] == np.arange(300)).all()


def test_ranks_by_distance_when_every_similarity_underflows():
    pool, queries = draw("gaussian", 200, 7, 5126)
    scores, ids = rf.Index(pool, sigma=0.01).search(queries)
    assert (scores == 0).all()
    np.testing.assert_array_equal(ids, keys(pool, queries, "rbf").argsort(1)[:, :10])


@every_similarity
@pytest.mark.parametrize(("positions", "k"), [(1, 10), (2, 700), (8, 10), (12, 100)])
def test_mass_ties_go_to_the_lower_row(similarity, positions, k):
    letters = np.random.default_rng(0).integers(4, size=(4020, positions))
    rows = np.eye(4)[letters].reshape(len(letters), -1)
    mismatches = (letters[4000:, None] != letters[:4000]).sum(2)
    ids = rf.Index(rows[:4000], similarity).search(rows[4000:], k)[1]
    np.testing.assert_array_equal(ids, mismatches.argsort(1, kind="stable")[:, :k])


@every_similarity
@pytest.mark.parametrize("width", [3, 50])
def test_identical_rows(similarity, width):
    index = rf.Index(np.full((2000, width), 3.7), similarity)
    ids = index.search(draw("gaussian", 0, 4, width)[1], 5)[1]
    assert (ids == np.arange(5)).all()


def test_orthogonal_rows_tie_under_cosine():
    pool = np.random.default_rng(0).integers(1, 60, (5000, 1)) * np.array([[3, -1]])
    scores, ids = rf.Index(pool, "cosine").search([[1, 3]], 4)
    assert ids.tolist() == [[0, 1, 2, 3]] and (scores == 0).all()


@pytest.mark.parametrize("width", [2, 50])
def test_a_zero_vector_has_cosine_zero(width):
    pool = 1 + np.random.default_rng(0).random((3000, width))
    pool[1234] = 0
    scores, ids = rf.Index(pool, "cosine").search(np.array([[0.0], [-1.0]]).repeat(width, 1), 2)
    assert ids[0].tolist() == [0, 1] and scores[0].tolist() == [0, 0]
    assert ids[1, 0] == 1234 and scores[1, 0] == 0 and scores[1, 1] < 0


@every_similarity
@pytest.mark.parametrize("kind", ["gaussian", "offset 1e6", "near duplicates"])
@pytest.mark.parametrize("width", [3, 70])
def test_an_answer_depends_on_neither_batch_nor_threads_nor_k(similarity, kind, width, set_threads):
    pool, queries = draw(kind, 9000, 40, width)
    set_threads(1)
    scores, ids = rf.Index(pool, similarity).search(queries, 600)
    for threads, count, k in [(2, 1, 10), (5, 3, 1), (3, 40, 33), (2, 13, 600)]:
        set_threads(threads)
        found = rf.Index(pool, similarity).search(queries[:count], k)
        np.testing.assert_array_equal(found[0], scores[:count, :k])
        np.testing.assert_array_equal(found[1], ids[:count, :k])


@every_similarity
@pytest.mark.parametrize(("rows", "width", "k"), [(4000, 2, 10), (300, 40, 10), (20, 40, 19)])
def test_exclude_leaves_out_one_row_per_query(similarity, rows, width, k):
    pool = draw("gaussian", rows, 0, width)[0]
    own = np.arange(rows - 20, rows)
    true_keys = keys(pool, pool[own], similarity)
    true_keys[np.arange(20), own] = np.inf
    assert_best(rf.Index(pool, similarity).search(pool[own], k, exclude=own)[1], true_keys)


@pytest.mark.parametrize("width", [1, 3, 33, 138])
def test_default_sigma_and_memory(width):
    pool = draw("offset 1e3", 20_000, 0, width)[0]
    assert rf.Index(pool).sigma == pytest.approx(np.sqrt(pool.var(0, dtype=np.float64).sum()))
    for similarity in SIMILARITIES:
        assert (
            pool.nbytes <= rf.Index(pool, similarity).nbytes <= 1.5 * pool.nbytes + 24 * len(pool)
        )


@pytest.mark.slow
def test_offsets_past_two_to_the_31_elements():
    rows, width = 2**21 + 100, 1024
    pool = np.zeros((rows, width), np.float32)  # untouched pages take no memory
    pool[-50:] = np.random.default_rng(0).normal(size=(50, width))
    ids = rf.Index(pool).search(pool[-50:], 1)[1]
    np.testing.assert_array_equal(ids[:, 0], np.arange(rows - 50, rows))
    x, y = rf.ridge_aggregate(pool[-50:], pool, np.arange(rows), ids)
    np.testing.assert_array_equal(x, pool[-50:])
    np.testing.assert_array_equal(y, ids[:, 0])
