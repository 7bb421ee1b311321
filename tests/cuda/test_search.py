"""The CPU index's own tests on the CUDA kernels, and what only those kernels can get wrong."""

import numpy as np
import pytest
import torch

import romo_fast as rf
from romo_fast.retrieval import Index, cuda_plan
from tests.retrieval import test_index, test_search
from tests.retrieval.reference import DATA, assert_best, assert_exact, draw, keys
from tests.retrieval.test_search import every_similarity

narrow_and_wide = pytest.mark.parametrize("width", [3, 40])
pytestmark = pytest.mark.usefixtures("pools_on_the_device", "every_path")

test_other_scales = test_search.test_queries_on_another_scale_than_the_pool
test_underflow = test_search.test_ranks_by_distance_when_every_similarity_underflows
test_identical_rows = test_search.test_identical_rows
test_zero_vector = test_search.test_a_zero_vector_has_cosine_zero
test_exclude = test_search.test_exclude_leaves_out_one_row_per_query
test_leading_dimensions = test_index.test_any_leading_dimensions
test_euclidean = test_index.test_euclidean_scores_are_distances
test_far_rows = test_index.test_rows_far_from_the_origin_keep_their_neighbours
test_an_empty_batch = test_index.test_an_empty_batch
test_owns_its_rows_and_pickles = test_index.test_owns_its_rows_and_pickles


@every_similarity
@pytest.mark.parametrize("kind", DATA)
def test_matches_a_float64_scan(kind, similarity):
    for seed, (rows, width, k) in enumerate(
        [(900, 1, 3), (601, 32, 10), (199, 33, 1), (150, 130, 40)]
    ):
        pool, queries = draw(kind, rows, 5, width, seed)
        assert_exact(rf.Index(pool, similarity), pool, queries, k)


@every_similarity
def test_random_shapes_that_fill_no_warp(similarity):
    rng = np.random.default_rng(0)
    for seed in range(15):
        rows, count, width = (int(np.exp(rng.uniform(0, top))) for top in (5.5, 2.5, 5))
        pool, queries = draw(rng.choice(list(DATA)), rows, count, width, seed)
        assert_exact(rf.Index(pool, similarity), pool, queries, int(rng.integers(1, rows + 1)))


@pytest.mark.parametrize(
    ("rows", "width", "batch", "k"),
    [(20_000, 3, 1, 33), (2500, 2, 2, 2400), (300, 9, 41, 3), (70, 600, 1, 2), (40, 8200, 1, 2)],
    ids=["large groups", "long answer", "many queries", "shared columns", "past shared memory"],
)
def test_extreme_shapes(rows, width, batch, k):
    pool, queries = draw("gaussian", rows, batch, width)
    assert_exact(rf.Index(pool), pool, queries, k)


@every_similarity
def test_answers_are_the_cpus_bit_for_bit(similarity):
    pool, queries = draw("badly scaled", 500, 10, 45)
    found = rf.Index(pool, similarity, sigma=1e4).search(queries, 20)
    np.testing.assert_equal(found, Index(pool, similarity, sigma=1e4).search(queries, 20))


def test_the_screen_leaves_few_rows_to_rank(to_device):
    pool, queries = draw("gaussian", 3000, 9, 70)
    ranked = to_device(np.zeros(9, np.int32))
    engine = rf.Index(pool)._engine()
    engine.pool.search(to_device(queries), 5, engine._sigma, screened=True, ranked=ranked)
    assert ranked.float().mean() < (40 if engine.pool.planes == 1 else 15)


@every_similarity
@pytest.mark.parametrize(("positions", "k"), [(2, 100), (8, 10), (12, 70)])
def test_mass_ties_go_to_the_lower_row(similarity, positions, k):
    letters = np.random.default_rng(0).integers(4, size=(1005, positions))
    rows = np.eye(4)[letters].reshape(len(letters), -1)
    mismatches = (letters[1000:, None] != letters[:1000]).sum(2)
    ids = rf.Index(rows[:1000], similarity).search(rows[1000:], k)[1]
    np.testing.assert_array_equal(ids, mismatches.argsort(1, kind="stable")[:, :k])


@every_similarity
@narrow_and_wide
def test_an_answer_depends_on_neither_batch_nor_pieces_nor_k(similarity, width, monkeypatch):
    pool, queries = draw("near duplicates", 400, 7, width)
    index, exclude = rf.Index(pool, similarity), keys(pool, queries, similarity).argmin(1)
    scores, ids = index.search(queries, 70, exclude)
    for first, scratch, k in [(6, 2**28, 10), (1, 1, 1), (0, 12_000, 33)]:
        monkeypatch.setattr(cuda_plan, "MAX_SCRATCH", scratch)
        cuda_plan.plan_for.cache_clear()
        found = index.search(queries[first:], k, exclude[first:])
        np.testing.assert_array_equal(found[0], scores[first:, :k])
        np.testing.assert_array_equal(found[1], ids[first:, :k])


def test_rounded_products_lose_no_row():
    pool, queries = (rows + np.float32(1.6e7) for rows in draw("gaussian", 300, 9, 200))
    assert_exact(rf.Index(pool), pool, queries, 5)


@narrow_and_wide
def test_default_sigma(width):
    pool = draw("offset 1e3", 500, 0, width)[0]
    assert rf.Index(pool).sigma == pytest.approx(Index(pool).sigma)
    assert rf.Index(pool[:1]).sigma == 1
    assert rf.Index(pool, sigma=2).sigma == 2


@every_similarity
@narrow_and_wide
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite(similarity, width, bad, to_device):
    pool, queries = draw("sparse with zero rows", 100, 3, width)
    index, true_keys = rf.Index(pool, similarity), keys(pool, queries, similarity)
    pool[45, -1] = queries[2, 0] = bad
    with pytest.raises(ValueError, match="row 45 of the pool holds NaN or infinity"):
        rf.Index(pool)
    with pytest.raises(ValueError, match="row 2 of the queries holds NaN or infinity"):
        index.search(queries)
    scores, ids = (a.numpy(force=True) for a in index.search_unchecked(to_device(queries), 40))
    assert_best(ids[:2], true_keys[:2], floor=1e-14)
    assert ids[2].tolist() == list(range(40)) and np.isnan(scores[2]).all()


@narrow_and_wide
def test_unchecked_search_converts_and_still_checks_shapes(width, to_device):
    pool, queries = (np.round(9 * rows) for rows in draw("gaussian", 50, 3, width))
    index, awkward = rf.Index(pool), to_device(queries.T.copy()).T.half().requires_grad_()
    on_cpu = Index(pool).search_unchecked(torch.tensor(queries), 4)[1]
    assert index.search_unchecked(awkward, 4)[1].tolist() == on_cpu.tolist()
    with pytest.raises(ValueError, match="k is 51"):
        index.search_unchecked(awkward, 51)
    with pytest.raises(ValueError, match=f"width of {width}"):
        index.search_unchecked(awkward[:, 1:], 1)
