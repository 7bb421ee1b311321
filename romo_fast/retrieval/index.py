"""Batched top-K retrieval (Section 3.2)."""

from __future__ import annotations

import math
import operator
import os
import threading
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from romo_fast.retrieval import index_file, search_op
from romo_fast.retrieval.arrays import float_array, float_tensor, id_array, mask
from romo_fast.retrieval.cpu_index import CpuIndex
from romo_fast.retrieval.cuda_index import CudaIndex
from romo_fast.retrieval.faiss_index import FaissIndex
from romo_fast.retrieval.native import core

SIMILARITIES = {"rbf": 0, "euclidean": 0, "inner": 1, "cosine": 2}  # the core's order of rows


class _Current:
    """The latest version of an index, which its tracking views share. Only changes take turns."""

    def __init__(self, engine: Any) -> None:
        self.engine, self.lock = engine, threading.Lock()


class Index:
    """A private copy of `pool`'s rows, arranged for exact search. Threads may share one.

    A row's id is its number in the pool, and added rows continue the count. The native index of a
    CUDA tensor lives and searches on that GPU.

    similarity: "rbf" is exp(-distance² / (2 sigma²)); "inner" and "cosine" are as usual. Under
        "euclidean", scores are distances, nearest first.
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
        on_gpu = backend == "native" and isinstance(pool, Tensor) and pool.is_cuda
        pool = float_tensor(pool, "pool", pool.device) if on_gpu else float_array(pool, "pool")
        if pool.ndim != 2 or 0 in pool.shape:
            raise ValueError(
                f"pool must be a non-empty 2-D array, but its shape is {tuple(pool.shape)}"
            )
        self._build(pool, range(len(pool)), len(pool), similarity, sigma, backend, factory)

    def _build(
        self,
        rows: Any,
        ids: Any,
        next_id: int,
        similarity: str,
        sigma: float | None,
        backend: str,
        factory: str | None,
    ) -> None:
        if similarity not in tuple(SIMILARITIES):
            raise ValueError(f"similarity must be one of {tuple(SIMILARITIES)}, not {similarity!r}")
        if sigma is not None and not 0 < sigma < math.inf:
            raise ValueError(f"sigma must be positive and finite, not {sigma}")
        if backend not in ("native", "faiss"):
            raise ValueError(f"backend must be 'native' or 'faiss', not {backend!r}")
        if factory is not None and backend != "faiss":
            raise ValueError("factory needs backend='faiss'")
        _check_limits(*rows.shape)
        self.similarity, self.backend, self.factory = similarity, backend, factory
        self._width = rows.shape[1]
        self._device = rows.device if isinstance(rows, Tensor) else None  # if it is a GPU
        scoring = SIMILARITIES[similarity], (sigma and float(sigma)) if similarity == "rbf" else 0.0
        if backend == "faiss":
            self._current = _Current(FaissIndex(rows, similarity, factory))
        else:
            kind = CudaIndex if self._device else CpuIndex
            self._current = _Current(kind.build(rows, ids, next_id, *scoring))
        self._tracked: tuple[Any, Any] = None, None  # an engine, and what stands in for it
        self._handle = search_op.register(self)

    @overload
    def search(
        self, queries: Tensor, k: int = 10, exclude: Any = None, allow: Any = None
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def search(
        self, queries: np.ndarray, k: int = 10, exclude: Any = None, allow: Any = None
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def search(
        self, queries: Any, k: int = 10, exclude: Any = None, allow: Any = None
    ) -> tuple[Any, Any]:
        """The scores and ids, (..., k), of each query's k best rows, best first.

        Ties go to the lower id. `exclude` names one id per query to leave out, and `allow` holds
        a boolean for each id. Tensors give tensors, and anything else gives NumPy arrays. No
        gradient flows.
        """
        if type(queries) is np.ndarray and exclude is None and allow is None:
            whole = getattr(engine := self._engine(), "whole", None)
            if whole and (answer := whole.search_if_usual(queries, k, engine.sigma)):
                return answer
        if not isinstance(queries, Tensor):
            answer = self._search(queries, k, exclude, allow)
            return (answer[0].cpu().numpy(), answer[1].cpu().numpy()) if self._device else answer
        if search_op.is_needed():
            return search_op.search(self._handle, queries, k, exclude, allow, checked=True)
        return self._search_tensor(queries, k, exclude, allow, checked=True)

    def search_unchecked(self, queries: Tensor, k: int = 10) -> tuple[Tensor, Tensor]:
        """`search` for inner loops, on the index's device: on a GPU, the host never waits.

        There, a query that is not finite gets the first k rows, with scores of NaN. On the CPU it
        still raises.
        """
        if not self._device:
            return self.search(queries, k)
        if search_op.is_needed():
            return search_op.search(self._handle, queries, k, None, None, checked=False)
        return self._search_tensor(queries, k, None, None, checked=False)

    def add(self, rows: Any) -> Any:
        """Adds a 2-D array of rows, and returns their ids."""
        self._need_native("add")
        values = self._floats(rows, "rows")
        if values.shape[1:] != (self._width,):
            raise ValueError(
                f"rows must be 2-D with the pool's width of {self._width} columns, "
                f"but their shape is {tuple(values.shape)}"
            )
        with self._current.lock:
            before = self._current.engine
            _check_limits(before.size + len(values), self._width)
            self._current.engine = before.added(values)
        ids = np.arange(before.next_id, before.next_id + len(values))
        return torch.from_numpy(ids).to(rows.device) if isinstance(rows, Tensor) else ids

    def remove(self, ids: Any) -> None:
        """Removes these rows, or none if one is not there. Their ids are never used again."""
        self._need_native("remove")
        ids = np.unique(id_array(ids, "ids"))
        with self._current.lock:
            self._current.engine = self._current.engine.removed(ids)

    def tracking(self) -> Index:
        """A view with the same answers, which come sooner when each query lies near the one in
        its place in the last call, as in an ascent. It keeps a copy of those queries."""
        view, engine = object.__new__(Index), self._current.engine
        vars(view).update(vars(self), _handle=search_op.register(view))
        if isinstance(engine, CpuIndex):
            view._tracked = engine, engine.tracking()
        return view

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the rows, their ids and the settings."""
        rows, *rest = self._state()
        index_file.write(path, float_array(rows, "pool"), *rest)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Index:
        """Reads what `save` wrote, onto that device. It runs no code from the file."""
        index = index_file.read(path, _restore)
        if torch.device(device).type == "cpu":
            return index
        index._need_native("device")
        rows, *rest = index._state()
        return _restore(torch.as_tensor(rows, device=device), *rest)

    def _search_tensor(
        self, queries: Tensor, k: int, exclude: Any, allow: Any, checked: bool
    ) -> tuple[Tensor, Tensor]:
        answer = self._search(queries, k, exclude, allow, checked)
        scores, ids = answer if self._device else map(torch.from_numpy, answer)
        if queries.device == self._device if self._device else queries.is_cpu:
            return scores, ids
        return scores.to(queries.device), ids.to(queries.device)

    def _search(
        self, queries: Any, k: int, exclude: Any, allow: Any, checked: bool = True
    ) -> tuple[Any, Any]:
        """The answer is in tensors on a GPU, and otherwise in arrays."""
        engine, rows = self._engine(), self._floats(queries, "queries")
        exclude, k = self._check(engine, rows.shape, k, exclude), int(k)
        if exclude is None and allow is None and rows.ndim == 2:
            return engine.search(rows, k, None) if checked else engine.search_unchecked(rows, k)
        if allow is not None:
            self._need_native("allow")
            allow = mask(allow, "allow", engine.next_id, self._device)
        flat, wanted = rows.reshape(-1, self._width), min(k + (exclude is not None), engine.size)
        answer = engine.search(flat, wanted, allow) if checked else engine.search_unchecked(flat, k)
        scores, ids = answer if exclude is None else self._without(exclude, k, *answer)
        if ids.shape[1] < k:
            raise ValueError(f"k is {k}, but only {ids.shape[1]} rows are allowed")
        return scores.reshape(*rows.shape[:-1], k), ids.reshape(*rows.shape[:-1], k)

    def _without(self, exclude: np.ndarray, k: int, scores: Any, ids: Any) -> tuple[Any, Any]:
        """The first k of each answer that are not its excluded id."""
        if ids.shape[1] < k:
            return scores, ids
        kept = ids != (ids.new_tensor(exclude) if self._device else exclude)[:, None]
        if ids.shape[1] == k and not kept.all():
            raise ValueError(f"k is {k}, but only {k} rows are allowed, less the one excluded")
        kept &= kept.cumsum(1) <= k
        return scores[kept].reshape(-1, k), ids[kept].reshape(-1, k)

    def _floats(self, values: Any, name: str) -> Any:
        if self._device:
            return float_tensor(values, name, self._device)
        return float_array(values, name)

    def _check(self, engine: Any, shape: tuple[int, ...], k: int, exclude: Any) -> Any:
        """Refuses a request that does not fit the pool. Returns `exclude` as a flat array."""
        if not shape or shape[-1] != self._width:
            raise ValueError(
                f"queries must have the pool's width of {self._width} columns, "
                f"but their shape is {tuple(shape)}"
            )
        if not 1 <= operator.index(k) <= engine.size:
            raise ValueError(f"k is {k}, but must be from 1 to the pool size of {engine.size} rows")
        if exclude is None:
            return None
        exclude = id_array(exclude, "exclude")
        if exclude.shape != shape[:-1]:
            raise ValueError(
                f"exclude must hold one id for each of the {math.prod(shape[:-1])} queries, in "
                f"their shape of {tuple(shape[:-1])}, but its shape is {exclude.shape}"
            )
        if len(outside := exclude[(exclude < 0) | (exclude >= engine.next_id)]):
            raise ValueError(
                f"exclude holds {outside[0]}, out of range for ids below {engine.next_id}"
            )
        return exclude.ravel()

    def _engine(self) -> Any:
        engine = self._current.engine
        return self._tracked[1] if engine is self._tracked[0] else engine

    def _need_native(self, feature: str) -> None:
        if self.backend != "native":
            raise NotImplementedError(
                f"`{feature}` is not available with FAISS: use a native index"
            )

    def _state(self) -> tuple[Any, np.ndarray, dict[str, Any]]:
        engine = self._current.engine
        empty = np.empty((0, self._width), np.float32), np.empty(0, np.int64)
        settings = {name: getattr(self, name) for name in index_file.SETTINGS}
        rows, ids = engine.contents() if engine.size or self._device else empty
        return rows, ids, settings | {"next_id": engine.next_id}

    @property
    def sigma(self) -> float | None:
        """The RBF kernel's width, or None under another similarity. Changes leave it as it is."""
        return self._current.engine.sigma if self.similarity == "rbf" else None

    @property
    def next_id(self) -> int:
        """The id that the next added row will get, which is also the length of an `allow` mask."""
        return self._current.engine.next_id

    @property
    def nbytes(self) -> int:
        """The memory that the index holds."""
        return self._current.engine.nbytes

    def __len__(self) -> int:
        return self._current.engine.size

    def __repr__(self) -> str:
        return f"Index({len(self)} x {self._width}, {self.similarity}, {self._engine().layout})"

    def __reduce__(self) -> tuple[Any, tuple]:
        return _restore, self._state()


def _restore(rows: Any, ids: np.ndarray, settings: dict[str, Any]) -> Index:
    index = object.__new__(Index)
    index._build(rows if isinstance(rows, Tensor) else float_array(rows, "pool"), ids, **settings)
    return index


def _check_limits(rows: int, width: int) -> None:
    if rows > core.MAX_ROWS or width > core.MAX_WIDTH:
        raise ValueError(
            f"the pool's shape would be {(rows, width)}, but the limits are "
            f"{core.MAX_ROWS:,} rows and {core.MAX_WIDTH:,} columns"
        )
