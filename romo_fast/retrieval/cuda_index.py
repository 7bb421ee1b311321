"""Exact search on a GPU, with the interface of the core's index. See csrc/cuda/search.cu."""

import numpy as np
import torch
from torch import Tensor

from romo_fast.retrieval.arrays import float_dtype
from romo_fast.retrieval.cuda_library import launch, refuse_non_finite

MAX_SCAN_WIDTH = 32  # as in search.cu
TILE = 2**26  # the most products held at once (512 MiB), unless one query has more


class CudaIndex:
    def __init__(self, pool: Tensor, similarity: int, sigma: float | None) -> None:
        """A sigma of 0 asks for plain distances. Without one, it is the rows' spread."""
        self.size = self.next_id = len(pool)
        self._dtype = torch.promote_types(float_dtype(pool), torch.float32)
        self.device, self._shape, self._similarity = pool.device, pool.shape, similarity
        self._narrow = pool.shape[1] <= MAX_SCAN_WIDTH
        self.layout = f"{'scan' if self._narrow else 'screen'} on {self.device}"
        self._norms = pool.new_empty(len(pool), dtype=torch.float64)
        rows = pool.double().contiguous()
        launch("romo_norms", self.device, rows, *pool.shape, similarity, self._norms)
        refuse_non_finite(pool, "pool")
        self.sigma = (
            float(rows.var(0, correction=0).sum().sqrt()) or 1.0 if sigma is None else sigma
        )
        self._values = (rows.T if self._narrow else rows).clone(
            memory_format=torch.contiguous_format
        )
        self.nbytes = self._values.nbytes + self._norms.nbytes

    def search(self, queries: Tensor, k: int, exclude: Tensor | None) -> tuple[Tensor, Tensor]:
        """Never makes the host wait. A query that is not finite gets the first k rows."""
        batch, k, queries = len(queries), int(k), queries.double().contiguous()
        scores = queries.new_empty(batch, k, dtype=torch.float32)
        ids = queries.new_empty(batch, k, dtype=torch.int64)
        step = max(1, batch if self._narrow else TILE // self._shape[0])
        if batch <= step:
            self._fill(queries, k, exclude, scores, ids)
            return scores, ids
        for first in range(0, batch, step):
            part = slice(first, first + step)
            excluded = None if exclude is None else exclude[part]
            self._fill(queries[part], k, excluded, scores[part], ids[part])
        return scores, ids

    def contents(self) -> tuple[Tensor, np.ndarray]:
        rows = self._values.T if self._narrow else self._values
        return rows.to(self._dtype), np.arange(self.size)

    def _fill(self, queries: Tensor, k: int, exclude: Tensor | None, *answers: Tensor) -> None:
        # Neither TF32 nor autocast touches a float64 product.
        products = None if self._narrow else queries @ self._values.T
        index = self._values, self._norms, *self._shape, self._similarity, self.sigma
        request = queries, len(queries), k, exclude, products
        launch("romo_search", self.device, *index, *request, *answers)
