"""FAISS's inner-product indexes, with the interface of the core's index."""

from typing import Any

import numpy as np


class FaissIndex:
    def __init__(self, pool: np.ndarray, similarity: str, factory: str | None) -> None:
        if similarity not in ("inner", "cosine"):
            raise ValueError(
                f"the FAISS backend serves similarity='inner' or 'cosine', not {similarity!r}"
            )
        try:
            import faiss  # only on use: it brings its own OpenMP, which can clash with torch's
        except ImportError as error:
            raise ImportError("the FAISS backend needs `pip install faiss-cpu`") from error
        self.size = self.next_id = len(pool)
        self._cosine = similarity == "cosine"
        rows = self._prepare(pool, "pool")
        self._exact = faiss.IndexFlatIP(pool.shape[1])
        self._first: Any = self._exact
        self._exact.add(rows)
        self.layout = f"faiss {factory or 'Flat'}"
        if factory is None:
            return
        parts = factory.split(",")
        structure = ",".join(part for part in parts if "=" not in part)
        settings = ",".join(part for part in parts if "=" in part)
        try:
            self._first = faiss.index_factory(pool.shape[1], structure, faiss.METRIC_INNER_PRODUCT)
            _refuse_other_metrics(self._first, factory)
            self._first.train(rows)
            self._first.add(rows)
            parameters: Any = faiss.ParameterSpace()  # whose stub takes the text for a number
            parameters.set_index_parameters(self._first, settings)
        except RuntimeError as error:
            raise ValueError(f"FAISS cannot build {factory!r} on this pool: {error}") from error

    def search(self, queries: np.ndarray, k: int, allow: None) -> tuple[np.ndarray, np.ndarray]:
        queries, k = self._prepare(queries, "queries"), int(k)
        scores, ids = self._first.search(queries, k)
        if (short := (ids < 0).any(axis=1)).any():
            scores[short], ids[short] = self._exact.search(queries[short], k)
        if (ids < 0).any():
            raise ValueError("an inner product overflows float32: use the native backend")
        order = np.lexsort((ids, -scores))
        return np.take_along_axis(scores, order, 1), np.take_along_axis(ids, order, 1)

    def contents(self) -> tuple[np.ndarray, np.ndarray]:
        return self._exact.reconstruct_n(), np.arange(self.size)

    @property
    def nbytes(self) -> int:
        import faiss

        approximate = 0 if self._first is self._exact else faiss.serialize_index(self._first).nbytes
        return self._exact.ntotal * self._exact.code_size + approximate

    def _prepare(self, rows: np.ndarray, name: str) -> np.ndarray:
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32, copy=False)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
        if len(bad := np.flatnonzero(~np.isfinite(lengths))):
            raise ValueError(f"row {bad[0]} of the {name} holds NaN or infinity")
        if not self._cosine:
            return rows
        return np.divide(
            rows, lengths[:, None], out=np.zeros_like(rows), where=lengths[:, None] > 0
        )


def _refuse_other_metrics(index: Any, factory: str) -> None:
    """FAISS builds some structures for distances whatever it is asked for, and some of its
    transforms centre or rescale the rows, which changes their inner products."""
    import faiss

    index = faiss.downcast_index(index)
    if index.metric_type != faiss.METRIC_INNER_PRODUCT:
        raise ValueError(
            f"FAISS builds {factory!r} with an {type(index).__name__}, which ranks by distance and "
            "not by the inner product. Try a factory such as 'HNSW32,SQ8' or 'IVF1024,PQ8'."
        )
    keeping = faiss.OPQMatrix, faiss.RandomRotationMatrix, faiss.RemapDimensionsTransform
    for step in range(index.chain.size() if hasattr(index, "chain") else 0):
        transform = faiss.downcast_VectorTransform(index.chain.at(step))
        if not isinstance(transform, keeping):
            raise ValueError(
                f"{factory!r} passes the rows through a {type(transform).__name__}, which changes "
                "their inner products. Leave it out, or use a rotation such as 'OPQ8' or 'RR64'."
            )
    for part in ("index", "base_index", "refine_index", "storage"):
        if isinstance(inner := getattr(index, part, None), faiss.Index):
            _refuse_other_metrics(inner, factory)
