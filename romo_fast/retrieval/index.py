"""Batched top-K retrieval (Section 3.2)."""

import math
import operator
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from romo_fast.retrieval.arrays import float_array, id_tensor
from romo_fast.retrieval.faiss_index import FaissIndex
from romo_fast.retrieval.native import core

SIMILARITIES = ("rbf", "inner", "cosine")  # in the order of the core's enum


class Index:
    """A private copy of `pool`'s rows, arranged for exact search. Threads may share one.

    similarity: "rbf" is exp(-distance² / (2 sigma²)); "inner" and "cosine" are as usual.
    sigma: by default the pool's spread, the root mean square distance of rows from their mean.
    backend: "native", or "faiss" for the inner product and cosine.
    factory: a FAISS index factory string such as "IVF1024,Flat,nprobe=16". Search is then
        approximate.
    """

    def __init__(
        self,
        pool: Any,
        similarity: str = "rbf",
        sigma: float | None = None,
        backend: str = "native",
        factory: str | None = None,
    ) -> None:
        if similarity not in SIMILARITIES:
            raise ValueError(f"similarity must be one of {SIMILARITIES}, not {similarity!r}")
        if sigma is not None and not 0 < sigma < math.inf:
            raise ValueError(f"sigma must be positive and finite, not {sigma}")
        if backend not in ("native", "faiss"):
            raise ValueError(f"backend must be 'native' or 'faiss', not {backend!r}")
        if factory is not None and backend != "faiss":
            raise ValueError("factory needs backend='faiss'")
        pool = float_array(pool, "pool")
        if pool.ndim != 2 or pool.size == 0:
            raise ValueError(f"pool must be a non-empty 2-D array, but its shape is {pool.shape}")
        if len(pool) > core.MAX_ROWS or pool.shape[1] > core.MAX_WIDTH:
            raise ValueError(
                f"pool's shape is {pool.shape}, but the limits are "
                f"{core.MAX_ROWS:,} rows and {core.MAX_WIDTH:,} columns"
            )
        self.similarity, self.backend, self.factory = similarity, backend, factory
        self._rows, self._width = pool.shape
        self._engine = (
            core.Index(pool, SIMILARITIES.index(similarity), sigma or 0.0)
            if backend == "native"
            else FaissIndex(pool, similarity, factory)
        )

    @overload
    def search(
        self, queries: Tensor, k: int = 10, exclude: Any = None
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def search(
        self, queries: np.ndarray, k: int = 10, exclude: Any = None
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def search(self, queries: Any, k: int = 10, exclude: Any = None) -> tuple[Any, Any]:
        """The similarities and row numbers of each query's k best pool rows, best first.

        Ties go to the lower row. `exclude` names one pool row per query to leave out.
        Tensors give tensors, and anything else gives NumPy arrays. No gradient flows.
        """
        if not isinstance(queries, Tensor):
            return self._search(queries, k, exclude)
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.search)(queries, k, exclude)
        scores, ids = self._search(queries, k, exclude)
        if queries.is_cpu:
            return torch.from_numpy(scores), torch.from_numpy(ids)
        return torch.tensor(scores, device=queries.device), torch.tensor(ids, device=queries.device)

    def _search(self, queries: Any, k: int, exclude: Any) -> tuple[np.ndarray, np.ndarray]:
        queries = float_array(queries, "queries")
        if queries.ndim != 2 or queries.shape[1] != self._width:
            raise ValueError(
                f"queries must be 2-D with the pool's width of {self._width} columns, "
                f"but their shape is {queries.shape}"
            )
        if not 1 <= operator.index(k) <= self._rows - (exclude is not None):
            raise ValueError(
                f"k is {k}, but must be from 1 to the pool size of {self._rows} rows"
                + ("" if exclude is None else ", less the one excluded")
            )
        if exclude is not None:
            exclude = id_tensor(exclude, "exclude").numpy(force=True)
            if exclude.shape != (len(queries),):
                raise ValueError(
                    f"exclude must hold one pool row for each of the {len(queries)} queries, "
                    f"but its shape is {exclude.shape}"
                )
            if len(outside := exclude[(exclude < 0) | (exclude >= self._rows)]):
                raise ValueError(
                    f"exclude holds {outside[0]}, out of range for a pool of {self._rows} rows"
                )
        return self._engine.search(queries, k, exclude)

    @property
    def sigma(self) -> float | None:
        """The RBF kernel's width, or None under another similarity."""
        return self._engine.sigma if self.similarity == "rbf" else None

    @property
    def nbytes(self) -> int:
        """The memory that the index holds."""
        return self._engine.nbytes

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"Index({self._rows} x {self._width}, {self.similarity}, {self._engine.layout})"

    def __reduce__(self) -> tuple[type, tuple]:
        return Index, (self._engine.pool(), self.similarity, self.sigma, self.backend, self.factory)
