"""Exact search on a GPU, with the interface of the core's index. See csrc/cuda/search.cu."""

import torch
from torch import Tensor

from romo_fast.retrieval.cuda_library import launch, refuse_non_finite

MAX_SCAN_WIDTH = 32  # as in search.cu
TILE = 2**26  # the most products held at once (512 MiB), unless one query has more


class CudaIndex:
    def __init__(self, pool: Tensor, similarity: int, sigma: float) -> None:
        self.device, self._shape, self._similarity = pool.device, pool.shape, similarity
        self._narrow = pool.shape[1] <= MAX_SCAN_WIDTH
        self.layout = f"{'scan' if self._narrow else 'screen'} on {self.device}"
        self._norms = pool.new_empty(len(pool), dtype=torch.float64)
        launch("romo_norms", self.device, pool, *pool.shape, similarity, self._norms)
        refuse_non_finite(pool, "pool")
        rows = pool.double()
        self.sigma = float(sigma or rows.var(0, correction=0).sum().sqrt()) or 1.0
        self._values = rows.T.contiguous() if self._narrow else rows
        self.nbytes = self._values.nbytes + self._norms.nbytes

    def search(self, queries: Tensor, k: int, exclude: Tensor | None) -> tuple[Tensor, Tensor]:
        """Never makes the host wait. A query that is not finite gets the first k rows."""
        batch, k = len(queries), int(k)
        scores, ids = queries.new_empty(batch, k), queries.new_empty(batch, k, dtype=torch.int64)
        step = max(1, batch if self._narrow else TILE // self._shape[0])
        if batch <= step:
            self._fill(queries, k, exclude, scores, ids)
            return scores, ids
        for first in range(0, batch, step):
            part = slice(first, first + step)
            excluded = None if exclude is None else exclude[part]
            self._fill(queries[part], k, excluded, scores[part], ids[part])
        return scores, ids

    def pool(self) -> Tensor:
        return (self._values.T if self._narrow else self._values).float()

    def _fill(self, queries: Tensor, k: int, exclude: Tensor | None, *answers: Tensor) -> None:
        # Neither TF32 nor autocast touches a float64 product.
        products = None if self._narrow else queries.double() @ self._values.T
        index = self._values, self._norms, *self._shape, self._similarity, self.sigma
        request = queries, len(queries), k, exclude, products
        launch("romo_search", self.device, *index, *request, *answers)
