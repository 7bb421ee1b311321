"""What an index accepts and refuses, and where it can be used."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import romo_fast as rf
from tests.retrieval.reference import SIMILARITIES, assert_best, assert_exact, draw, keys

pytestmark = pytest.mark.usefixtures("instruction_set")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def precision(values):
    return {"rtol": max(1e-6, torch.finfo(torch.as_tensor(values).dtype).eps), "atol": 1e-7}


FORMS = {
    "float64": lambda a: a.astype(np.float64),
    "half": lambda a: a.astype(np.float16),
    "integer": lambda a: a.astype(np.int16),
    "big-endian": lambda a: a.astype(">f4"),
    "column-major": np.asfortranarray,
    "strided": lambda a: a.repeat(2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "misaligned": misaligned,
    "lists": lambda a: a.tolist(),
    "tensor": torch.tensor,
    "transposed tensor": lambda a: torch.tensor(a.T).T,
    "bfloat16 tensor": lambda a: torch.tensor(a).bfloat16(),
    "integer tensor": lambda a: torch.tensor(a).long(),
    "tensor with a gradient": lambda a: torch.tensor(a, requires_grad=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_same_numbers_gives_the_same_answers(form):
    pool, queries = (np.round(9 * rows) for rows in draw("gaussian", 99, 5, 7))
    convert = FORMS[form]
    scores, ids = rf.Index(convert(pool)).search(convert(queries), 4)
    assert isinstance(ids, torch.Tensor if "tensor" in form else np.ndarray)
    assert_exact(rf.Index(pool), pool, queries, 4, (np.asarray(scores), np.asarray(ids)))
    weights = rf.ridge_weights(convert(queries), convert(pool), ids)
    wanted = torch.as_tensor(rf.ridge_weights(queries, pool, ids))
    torch.testing.assert_close(torch.as_tensor(weights).float(), wanted, **precision(weights))


@pytest.mark.parametrize("leading", [(), (2, 3), (2, 0, 3)])
def test_any_leading_dimensions(leading):
    pool, queries = draw("gaussian", 50, np.prod(leading, dtype=int), 4)
    index, exclude = rf.Index(pool), np.arange(len(queries))
    found = index.search(queries.reshape(*leading, 4), 3, exclude.reshape(leading))
    for part, wanted in zip(found, index.search(queries, 3, exclude), strict=True):
        np.testing.assert_array_equal(part, wanted.reshape(*leading, 3), strict=True)


@pytest.mark.parametrize("width", [3, 40])
def test_euclidean_scores_are_distances(width):
    pool, queries = draw("gaussian", 900, 5, width)
    index = rf.Index(pool, "euclidean")
    assert_exact(index, pool, queries, 10)
    assert index.sigma is None and (index.search(pool[:5], 1)[0] == 0).all()


def test_an_empty_batch():
    scores, ids = rf.Index(np.ones((5, 3))).search(torch.empty(0, 3), 2, exclude=[])
    assert scores.shape == ids.shape == (0, 2)
    assert (scores.dtype, ids.dtype) == (torch.float32, torch.int64)


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_owns_its_rows_and_pickles(width, similarity):
    pool, queries = draw("gaussian", 5000, 5, width)
    lent = pool.copy()
    index = rf.Index(lent, similarity)
    lent[:] = np.nan
    del lent
    assert_exact(index, pool, queries, 10)
    assert_exact(pickle.loads(pickle.dumps(index)), pool, queries, 10)


@pytest.mark.parametrize("width", [3, 40])
def test_python_threads_share_an_index(width):
    pool, queries = draw("gaussian", 5000, 64 * 12, width)
    index = rf.Index(pool)
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(lambda part: index.search(part)[1], np.split(queries, 12)))
    np.testing.assert_array_equal(np.concatenate(parts), index.search(queries)[1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_in_a_forked_loader_worker(set_threads):
    pool, queries = draw("gaussian", 5000, 256, 40)
    set_threads(2)
    index = rf.Index(pool)
    expected = index.search(queries)[1]  # starts the parent's threads

    def search(batch):
        torch.set_num_threads(2)
        return index.search(np.stack(batch))[1]

    loader = torch.utils.data.DataLoader(
        queries, 128, collate_fn=search, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    np.testing.assert_array_equal(np.concatenate(list(loader)), expected)


@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e300])
def test_names_the_row_that_is_not_finite(width, bad):
    pool, queries = (rows.astype(np.float64) for rows in draw("gaussian", 3000, 300, width))
    index = rf.Index(pool)
    pool[2345, -1] = queries[234, 0] = bad
    with pytest.raises(ValueError, match="row 2345 of the pool holds NaN or infinity"):
        rf.Index(pool)
    with pytest.raises(ValueError, match="row 234 of the queries holds NaN or infinity"):
        index.search(queries)


ONES = np.ones((5, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rf.Index(ONES[0]), "2-D"),
        (lambda: rf.Index(ONES[:0]), "non-empty"),
        (lambda: rf.Index([["a"]]), "real numbers"),
        (lambda: rf.Index(torch.ones(2, 2, dtype=torch.complex64)), "real numbers"),
        (lambda: rf.Index(ONES, "l2"), "similarity"),
        (lambda: rf.Index(ONES, sigma=0), "sigma"),
        (lambda: rf.Index(ONES, backend="other"), "backend"),
        (lambda: rf.Index(ONES, backend="faiss"), "not 'rbf'"),
        (lambda: rf.Index(ONES, factory="HNSW8"), "backend='faiss'"),
        (lambda: rf.Index(ONES).search(ONES, 6), "k is 6.*5 rows"),
        (lambda: rf.Index(ONES).search(ONES, 0), "k is 0"),
        (lambda: rf.Index(ONES).search(ONES, 1.5), "integer"),
        (lambda: rf.Index(ONES).search(ONES, 5, exclude=range(5)), "excluded"),
        (lambda: rf.Index(ONES).search(ONES[:, :2], 1), "width of 3"),
        (lambda: rf.Index(ONES).search(ONES, 1, exclude=[0]), "each of the 5 queries"),
        (lambda: rf.Index(ONES).search(ONES[:1], 1, exclude=[5]), "out of range"),
        (lambda: rf.Index(ONES).search(ONES[:1], 1, exclude=[-1]), "out of range"),
        (lambda: rf.Index(ONES).search(ONES[:1], 1, exclude=[0.5]), "integers"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("similarity", ["inner", "cosine"])
@pytest.mark.parametrize("factory", [None, "IVF16,Flat,nprobe=16"])
def test_faiss_agrees_to_float32_precision(similarity, factory):
    pytest.importorskip("faiss")
    pool, queries = draw("gaussian", 800, 30, 20)
    pool[5] = 0
    index = pickle.loads(pickle.dumps(rf.Index(pool, similarity, backend="faiss", factory=factory)))
    true_keys = keys(pool, queries, similarity)
    best = true_keys.argmin(1)
    true_keys[np.arange(30), best] = np.inf
    scores, ids = index.search(torch.tensor(queries), 10, exclude=best)
    assert_best(ids, true_keys, tolerance=1e-5)
    np.testing.assert_allclose(scores, -np.sort(true_keys)[:, :10], rtol=1e-5)
    assert index.search(queries[:0])[1].shape == (0, 10)
    with pytest.raises(ValueError, match="NaN"):
        index.search(queries * np.nan)


def test_a_short_approximate_answer_is_completed_exactly():
    pytest.importorskip("faiss")
    pool, queries = draw("gaussian", 800, 10, 8)
    ids = rf.Index(pool, "inner", backend="faiss", factory="IVF16,Flat").search(queries, 400)[1]
    assert_best(ids, keys(pool, queries, "inner"), floor=1e-5)
    with pytest.raises(ValueError, match="cannot build 'Nonsense'"):
        rf.Index(pool, "inner", backend="faiss", factory="Nonsense")


@pytest.mark.parametrize(
    "factory", ["HNSW32,PQ8x4", "NSG16_PQ8x4", "OPQ8,HNSW8,PQ8x4,RFlat", "PCA8,Flat", "L2norm,Flat"]
)
def test_a_factory_that_would_change_the_metric_is_refused(factory):
    pytest.importorskip("faiss")
    with pytest.raises(ValueError, match="inner product"):
        rf.Index(np.ones((300, 16)), "inner", backend="faiss", factory=factory)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_rows_far_from_the_origin_keep_their_neighbours(dtype):
    stamps = np.arange(1_700_000_000, 1_700_000_200).astype(dtype)[:, None]
    assert rf.Index(stamps).search(stamps[50:51], 3)[1].tolist() == [[50, 49, 51]]
