"""Plain float64 versions of the kernels, and awkward data to compare them on."""

import numpy as np
import torch

SIMILARITIES = ["rbf", "inner", "cosine"]
NORMALIZATIONS = ["affine", "l1", "sum"]


def keys(pool, queries, similarity):
    """Lower is better: the squared distance, or minus the similarity."""
    pool, queries = (np.asarray(rows, np.float64) for rows in (pool, queries))
    if similarity in ("rbf", "euclidean"):
        return np.stack([((pool - query) ** 2).sum(1) for query in queries])
    if similarity == "cosine":
        pool, queries = (
            rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
            for rows in (pool, queries)
        )
    return -(queries @ pool.T)


def assert_best(ids, true_keys, tolerance=2e-9, floor=0.0):
    """Each position holds a distinct row whose key is that position's, to within the tolerance."""
    ids = np.asarray(ids)
    assert ids.min() >= 0
    assert (np.diff(np.sort(ids, axis=1), axis=1) > 0).all(), "a row is repeated"
    wanted = np.sort(true_keys, axis=1)[:, : ids.shape[1]]
    found = np.take_along_axis(true_keys, ids, 1)
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=floor)


def assert_exact(index, pool, queries, k, answer=None, allowed=slice(None)):
    """`pool` holds a row for each id, of which only the `allowed` may be found."""
    scores, ids = answer or index.search(queries, k)
    assert ids.shape == (len(queries), k)
    true_keys = np.full((len(queries), len(pool)), np.inf)
    true_keys[:, allowed] = keys(pool[allowed], queries, index.similarity)
    floor = 1e-14 if index.similarity == "cosine" else 0
    assert_best(ids, true_keys, floor=floor)
    wanted = -np.take_along_axis(true_keys, ids, 1)
    if index.similarity == "rbf":
        wanted = np.exp(wanted / (2 * index.sigma**2))
        assert scores.max() <= 1
    if index.similarity == "euclidean":
        wanted = np.sqrt(-wanted)
    with np.errstate(over="ignore"):
        wanted = wanted.astype(np.float32)
    np.testing.assert_allclose(scores, wanted, rtol=2e-5, atol=floor + 1e-37)


def _with_outliers(rng, n, d):
    return rng.normal(size=(n, d)) * 10.0 ** (
        rng.integers(0, 12, (n, 1)) * (rng.random((n, 1)) < 0.02)
    )


def _near_duplicates(rng, n, d):
    return rng.normal(size=(5, d))[rng.integers(5, size=n)] + 1e-5 * rng.normal(size=(n, d))


DATA = {
    "gaussian": lambda rng, n, d: rng.normal(size=(n, d)),
    "offset 1e3": lambda rng, n, d: 1e3 + rng.random((n, d)),
    "offset 1e6": lambda rng, n, d: 1e6 + rng.random((n, d)),
    "badly scaled": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.uniform(-4, 4, d),
    "constant columns": lambda rng, n, d: np.where(np.arange(d) % 2, 7, rng.normal(size=(n, d))),
    "low rank": lambda rng, n, d: rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)),
    "sparse with zero rows": lambda rng, n, d: (
        rng.normal(size=(n, d)) * (rng.random((n, d)) < 1 / (d + 1))
    ),
    "negative with zero rows": lambda rng, n, d: (
        (1 + rng.random((n, d))) * rng.choice([-1, 0, 1], (n, 1), p=[0.98, 0.01, 0.01])
    ),
    "outliers": _with_outliers,
    "near duplicates": _near_duplicates,
    "huge": lambda rng, n, d: 1e36 * rng.normal(size=(n, d)),
    "tiny": lambda rng, n, d: 1e-40 * rng.normal(size=(n, d)),
    "every magnitude": lambda rng, n, d: (
        rng.normal(size=(n, d)) * 10.0 ** rng.uniform(-36, 36, (n, 1))
    ),
}


def draw(kind, rows, queries, width, seed=0):
    """A pool and queries from one distribution."""
    values = DATA[kind](np.random.default_rng(seed), rows + queries, width).astype(np.float32)
    return values[:rows], values[rows:]


def ridge(queries, pool, labels, ids, ridge, normalize):
    """The weights, x and y, differentiable by torch."""
    queries, rows = queries.double(), pool.double()[ids]
    basis = rows - queries[:, None] if normalize == "affine" else rows
    matrix = basis @ basis.mT + ridge * torch.eye(ids.shape[1], dtype=torch.float64)
    target = torch.ones_like(rows[..., :1]) if normalize == "affine" else rows @ queries[..., None]
    v = torch.linalg.solve(matrix, target)[..., 0]
    weights = v / (v.abs() if normalize == "l1" else v).sum(1, keepdim=True)
    return weights, (weights[..., None] * rows).sum(1), (weights * labels.double()[ids]).sum(1)
