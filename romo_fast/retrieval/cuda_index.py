"""A pool on a GPU that can change, with the interface of `CpuIndex`.

New rows go into spare room, and a removed row is marked. The pool is rebuilt when the room runs
out, or when many rows are marked. A change makes a new `CudaIndex` and leaves the old one's answers
alone, so searches need no lock.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from romo_fast.retrieval.cpu_index import MOST_REMOVED, refuse_absent
from romo_fast.retrieval.cuda_check import checked_gpu
from romo_fast.retrieval.cuda_library import pack, refuse_non_finite
from romo_fast.retrieval.cuda_plan import ROW_OVERHEAD, STEP_COLUMNS
from romo_fast.retrieval.cuda_pool import CudaPool, spread_of

ROOM = 1.5  # a pool that outgrows its buffers gets this many times its size
PROBES, PROBE_K = 8, 11  # some rows are tried as queries, for a typical k and the row itself
SCREENED_PER_RANKED = 256  # values of a second plane that cost as much as ranking one


@dataclass(frozen=True)
class CudaIndex:
    pool: CudaPool
    size: int
    next_id: int
    similarity: int
    sigma: float  # 0 asks for plain distances
    present: Tensor | None = None  # for each of the pool's places, once a row has been removed

    @classmethod
    def build(
        cls,
        rows: Tensor,
        ids: Any,
        next_id: int,
        similarity: int,
        sigma: float | None,
        room: float = 1,
    ) -> CudaIndex:
        """Without a sigma, it is the rows' spread."""
        gpu = checked_gpu(rows.device)
        refuse_non_finite(rows, "pool")
        rows, ids, spread = _narrowed(rows), _id_tensor(ids, rows), spread_of(rows)

        def coded(planes: int) -> CudaPool:
            empty = CudaPool(gpu, rows, similarity, spread, planes, math.ceil(room * len(rows)))
            return empty.extended(rows, ids)

        pool = coded(1)
        if (doubtful := _doubtful_rows(pool)) > _worth_a_plane(pool):
            finer = coded(2)
            pool = finer if _doubtful_rows(finer) < doubtful - _worth_a_plane(pool) else pool
        return cls(pool, len(rows), next_id, similarity, spread if sigma is None else sigma)

    def search(self, queries: Tensor, k: int, allow: Tensor | None) -> tuple[Tensor, Tensor]:
        """The best k, or as many as are allowed."""
        gpu = self.pool.gpu
        alarm = gpu.alarm.value
        if allow is None:
            answer = self.search_unchecked(queries, k)
        else:
            allowed = allow[self.pool.ids[: self.pool.size]]
            if self.present is not None:
                allowed &= self.present[: self.pool.size]
            if not (count := int(allowed.count_nonzero())):
                return queries[:, :0].float(), queries[:, :0].long()
            answer = self.pool.search(queries, min(k, count), self._sigma, allowed, count)
        if gpu.alarmed(alarm):
            refuse_non_finite(queries, "queries")
        return answer

    def search_unchecked(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Never makes the host wait. A query that is not finite gets the first k rows, and NaN."""
        return self.pool.search(queries, k, self._sigma, self.present)

    def added(self, rows: Tensor) -> CudaIndex:
        refuse_non_finite(rows, "pool")
        rows, pool, next_id = _narrowed(rows), self.pool, self.next_id + len(rows)
        ids = _id_tensor(range(self.next_id, next_id), rows)
        if pool.size + len(rows) <= len(pool.rows) and rows.itemsize <= pool.rows.itemsize:
            pool = pool.extended(rows, ids)
            if pool.error < math.inf:
                return replace(self, pool=pool, size=self.size + len(rows), next_id=next_id)
        rows, ids = map(torch.cat, zip(self._remaining(), (rows, ids), strict=True))
        return self.build(rows, ids, next_id, self.similarity, self.sigma, ROOM)

    def removed(self, ids: np.ndarray) -> CudaIndex:
        """The ids are distinct and sorted."""
        pool, gone = self.pool, _id_tensor(ids, self.pool.ids)
        present = self.present
        present = (
            torch.ones_like(pool.ids, dtype=torch.bool) if present is None else present.clone()
        )
        places = torch.searchsorted(pool.ids[: pool.size], gone)
        places = places[places < pool.size]
        places = places[(pool.ids[places] == gone[: len(places)]) & present[places]]
        present[places] = False
        refuse_absent(ids, pool.ids[places].numpy(force=True), self.next_id)  # and waits
        marked = replace(self, size=self.size - len(ids), present=present)
        if marked.size >= (1 - MOST_REMOVED) * pool.size:
            return marked
        return self.build(*marked._remaining(), self.next_id, self.similarity, self.sigma)

    def contents(self) -> tuple[Tensor, np.ndarray]:
        rows, ids = self._remaining()
        return rows.clone(), ids.numpy(force=True)

    @property
    def nbytes(self) -> int:
        return self.pool.nbytes + getattr(self.present, "nbytes", 0)

    @property
    def layout(self) -> str:
        return f"{'byte' if self.pool.planes == 1 else 'int16'} scan on {self.pool.gpu.device}"

    @cached_property
    def _sigma(self) -> bytes:
        return pack(float(self.sigma))

    def _remaining(self) -> tuple[Tensor, Tensor]:
        used = slice(self.pool.size)
        kept = used if self.present is None else self.present[used]
        return self.pool.rows[used][kept], self.pool.ids[used][kept]


def _doubtful_rows(pool: CudaPool) -> float:
    """How many rows beyond its first k a typical query has to rank."""
    if pool.size < 8 * PROBE_K:
        return 0
    probes = pool.rows[: pool.size : math.ceil(pool.size / PROBES)].contiguous()
    ranked = probes.new_empty(len(probes), dtype=torch.int32)
    pool.search(probes, PROBE_K, pack(0.0), screened=True, ranked=ranked)
    return float(ranked.double().mean())


def _worth_a_plane(pool: CudaPool) -> float:
    values = pool.size * (pool.width + -pool.width % STEP_COLUMNS)
    return PROBE_K + values / SCREENED_PER_RANKED / (pool.width + ROW_OVERHEAD)


def _id_tensor(ids: Any, beside: Tensor) -> Tensor:
    if isinstance(ids, range):
        return torch.arange(ids.start, ids.stop, device=beside.device)
    return torch.as_tensor(ids, device=beside.device)


def _narrowed(rows: Tensor) -> Tensor:
    """As float32 if that loses nothing."""
    narrow = rows.float()
    return narrow if narrow is rows or (narrow == rows).all() else rows
