"""Other libraries' exact search, in each setting that can be their best.

A peer takes (pool, similarity, k, batch) and yields, per setting, a function that builds
an index and returns the call that searches it. Cosine is the search of normalised rows.
"""

from collections.abc import Callable, Iterator
from functools import partial

import faiss
import numpy as np
import torch
from pykdtree.kdtree import KDTree
from sklearn.neighbors import NearestNeighbors

Search = Callable[[np.ndarray], object]
Settings = Iterator[Callable[[], Search]]


def _prepared(rows: np.ndarray, similarity: str) -> np.ndarray:
    if similarity == "cosine":
        rows = rows.copy()
        faiss.normalize_L2(rows)
    return rows


def faiss_flat(pool: np.ndarray, similarity: str, k: int, batch: int) -> Settings:
    def build(blas_threshold: int) -> Search:
        index = (faiss.IndexFlatL2 if similarity == "rbf" else faiss.IndexFlatIP)(pool.shape[1])
        index.add(_prepared(pool, similarity))
        faiss.cvar.distance_compute_blas_threshold = blas_threshold
        return lambda queries: index.search(_prepared(queries, similarity), k)

    yield partial(build, 0)
    if batch * pool.size < 2e9:  # beyond that, its direct loop is far behind
        yield partial(build, 2**31 - 1)


def faiss_panorama(pool: np.ndarray, similarity: str, k: int, batch: int) -> Settings:
    """On rows rotated to their principal axes. The queries' rotation is part of the search."""
    width = pool.shape[1]

    def build(levels: int) -> Search:
        rows = torch.from_numpy(_prepared(pool, similarity))
        sample = rows[:: 1 + len(rows) // 20_000]
        centre = sample.mean(0) * (similarity != "inner")
        axes = torch.linalg.eigh((sample - centre).T @ (sample - centre))[1].flip(1)
        kind = faiss.IndexFlatIPPanorama if similarity == "inner" else faiss.IndexFlatL2Panorama
        index = kind(width, levels, 512)
        index.add(((rows - centre) @ axes).numpy())
        return lambda queries: index.search(
            ((torch.from_numpy(_prepared(queries, similarity)) - centre) @ axes).numpy(), k
        )

    # With more columns than rows, rotating costs more than a scan. On a large batch, its loop over
    # the queries is far behind the flat index's matrix product.
    if 32 <= width < len(pool) and batch * pool.size < 5e9:
        yield from (partial(build, levels) for levels in (8, 16))


def torch_topk(pool: np.ndarray, similarity: str, k: int, batch: int) -> Settings:
    def build(tile: int) -> Search:
        rows = torch.from_numpy(_prepared(pool, similarity))
        offset = -0.5 * rows.square().sum(1) if similarity == "rbf" else None

        def search(queries: np.ndarray) -> object:
            tiles = torch.from_numpy(_prepared(queries, similarity)).split(tile)
            if offset is None:
                return [(part @ rows.T).topk(k) for part in tiles]
            return [torch.addmm(offset, part, rows.T).topk(k) for part in tiles]

        return search

    if batch * len(pool) > 1e9:  # there, `topk` leaves it far behind FAISS
        return
    # Tiles of scores that stay in the cache, or that are just small enough to be reused by malloc.
    for tile in {min(batch, max(32, scores // len(pool))) for scores in (2**19, 2**23 - 2**16)}:
        yield partial(build, tile)


def scikit_learn(pool: np.ndarray, similarity: str, k: int, batch: int) -> Settings:
    def build(algorithm: str) -> Search:
        jobs = torch.get_num_threads() if algorithm == "kd_tree" and batch >= 1024 else None
        model = NearestNeighbors(n_neighbors=k, algorithm=algorithm, n_jobs=jobs)
        model.fit(_prepared(pool, similarity))
        return lambda queries: model.kneighbors(_prepared(queries, similarity))

    if similarity != "inner":
        yield partial(build, "kd_tree" if pool.shape[1] <= 8 else "brute")


def pykdtree(pool: np.ndarray, similarity: str, k: int, batch: int) -> Settings:
    def build(leaf: int) -> Search:
        tree = KDTree(_prepared(pool, similarity), leaf)
        return lambda queries: tree.query(_prepared(queries, similarity), k, sqr_dists=True)

    if similarity != "inner" and pool.shape[1] <= 24:
        yield from (partial(build, leaf) for leaf in (16, 48))


SEARCH_PEERS = {
    "pykdtree": pykdtree,
    "FAISS": faiss_flat,
    "torch": torch_topk,
    "Panorama": faiss_panorama,
    "scikit-learn": scikit_learn,
}
