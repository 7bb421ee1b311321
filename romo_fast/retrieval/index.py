"""Batched top-K retrieval (Section 3.2)."""

from __future__ import annotations

import math
import operator
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from romo_fast.retrieval.arrays import float_array, id_tensor, real_tensor
from romo_fast.retrieval.cuda_index import CudaIndex
from romo_fast.retrieval.cuda_library import refuse_non_finite
from romo_fast.retrieval.faiss_index import FaissIndex
from romo_fast.retrieval.native import core

SIMILARITIES = ("rbf", "inner", "cosine")  # in the order of the core's enum


class Index:
    """A private copy of `pool`'s rows, arranged for exact search. Threads may share one.

    The native index of a CUDA tensor lives and searches on that GPU.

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
        self._on_gpu = backend == "native" and isinstance(pool, Tensor) and pool.is_cuda
        pool = real_tensor(pool.detach(), "pool") if self._on_gpu else float_array(pool, "pool")
        shape = tuple(pool.shape)
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"pool must be a non-empty 2-D array, but its shape is {shape}")
        if shape[0] > core.MAX_ROWS or shape[1] > core.MAX_WIDTH:
            raise ValueError(
                f"pool's shape is {shape}, but the limits are "
                f"{core.MAX_ROWS:,} rows and {core.MAX_WIDTH:,} columns"
            )
        self.similarity, self.backend, self.factory = similarity, backend, factory
        self._rows, self._width = shape
        self._origin: Any = 0
        if self._on_gpu:
            pool = pool.float().contiguous()
        else:
            if similarity == "rbf" and pool.dtype == np.float64:  # distances survive the move
                self._origin = np.nan_to_num(np.median(pool[:: len(pool) // 15 + 1], axis=0))
            pool = self._narrowed(pool)
        native = CudaIndex if self._on_gpu else core.Index
        self._engine: Any = (
            native(pool, SIMILARITIES.index(similarity), sigma or 0.0)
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
        as_tensors = isinstance(queries, Tensor)
        if as_tensors and torch.compiler.is_compiling():
            return torch.compiler.disable(self.search)(queries, k, exclude)
        if self._on_gpu:
            return self._search_on_gpu(queries, k, exclude)
        rows = float_array(queries, "queries")
        exclude = self._check(rows.shape, k, exclude)
        scores, ids = self._engine.search(self._narrowed(rows), k, exclude)
        if not as_tensors:
            return scores, ids
        if queries.is_cpu:
            return torch.from_numpy(scores), torch.from_numpy(ids)
        return torch.tensor(scores, device=queries.device), torch.tensor(ids, device=queries.device)

    def search_unchecked(self, queries: Tensor, k: int = 10) -> tuple[Tensor, Tensor]:
        """`search` for inner loops, on the index's device: on a GPU, the host never waits.

        There, a query that is not finite gets the first k rows. On the CPU it still raises.
        """
        if not self._on_gpu:
            return self.search(queries, k)
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.search_unchecked)(queries, k)
        self._check(queries.shape, k, None)
        return self._engine.search(queries.detach().float().contiguous(), k, None)

    def tracking(self) -> Index:
        """A view with the same answers, which come sooner when each query lies near the one in
        its place in the last call, as in an ascent. It keeps a copy of those queries."""
        view = object.__new__(Index)
        vars(view).update(vars(self))
        if isinstance(self._engine, core.Index):
            view._engine = self._engine.tracker() or self._engine
        return view

    def _narrowed(self, rows: np.ndarray) -> np.ndarray:
        if rows.dtype == np.float32 and isinstance(self._origin, int):
            return rows
        with np.errstate(over="ignore"):
            return (rows - self._origin).astype(np.float32)

    def _search_on_gpu(self, queries: Any, k: int, exclude: Any) -> tuple[Any, Any]:
        rows = real_tensor(queries, "queries").detach().float().contiguous().to(self._engine.device)
        if (exclude := self._check(rows.shape, k, exclude)) is not None:
            exclude = torch.tensor(exclude, device=rows.device)
        scores, ids = self._engine.search(rows, k, exclude)
        refuse_non_finite(rows, "queries")
        if isinstance(queries, Tensor):
            return scores.to(queries.device), ids.to(queries.device)
        return scores.numpy(force=True), ids.numpy(force=True)

    def _check(self, shape: tuple[int, ...], k: int, exclude: Any) -> np.ndarray | None:
        """Refuses a request that does not fit the pool. Returns `exclude` as an array."""
        if len(shape) != 2 or shape[1] != self._width:
            raise ValueError(
                f"queries must be 2-D with the pool's width of {self._width} columns, "
                f"but their shape is {tuple(shape)}"
            )
        if not 1 <= operator.index(k) <= self._rows - (exclude is not None):
            raise ValueError(
                f"k is {k}, but must be from 1 to the pool size of {self._rows} rows"
                + ("" if exclude is None else ", less the one excluded")
            )
        if exclude is None:
            return None
        exclude = id_tensor(exclude, "exclude").numpy(force=True)
        if exclude.shape != shape[:1]:
            raise ValueError(
                f"exclude must hold one pool row for each of the {shape[0]} queries, "
                f"but its shape is {exclude.shape}"
            )
        if len(outside := exclude[(exclude < 0) | (exclude >= self._rows)]):
            raise ValueError(
                f"exclude holds {outside[0]}, out of range for a pool of {self._rows} rows"
            )
        return exclude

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
        pool = self._engine.pool() + self._origin
        return Index, (pool, self.similarity, self.sigma, self.backend, self.factory)
