"""A pool's rows and codes on a GPU, and one search of them. See csrc/cuda/search.cu."""

from __future__ import annotations

import math
from copy import copy
from struct import Struct

import torch
from torch import Tensor
from torch.nn.functional import normalize

from romo_fast.retrieval.cuda_library import Gpu, pack
from romo_fast.retrieval.cuda_plan import STEP_COLUMNS, STRIP_ROWS, Shape, plan_for, screen_pays

COSINE = 2  # as in the core's enum
CENTRE_SAMPLE = 63  # rows, whose medians are the centre: any is correct, and outliers leave it be
CHUNK = 2**24  # values that are widened to float64 at once

_request = Struct("13q").pack  # Search's fields after the pool and the plan


class CudaPool:
    """The first `size` places of buffers that may have room for more. Those never change."""

    def __init__(
        self, gpu: Gpu, rows: Tensor, similarity: int, spread: float, planes: int, capacity: int
    ) -> None:
        """An empty pool, with a frame that suits these rows."""
        self.gpu, self.planes, self.width = gpu, planes, rows.shape[1]
        self.size, self.error, self.packed = 0, 0.0, b""
        steps, places = math.ceil(self.width / STEP_COLUMNS), capacity + -capacity % STRIP_ROWS
        self.rows = rows.new_empty(capacity, self.width)
        self.ids = rows.new_empty(capacity, dtype=torch.int64)
        self._tiles = rows.new_zeros(places * steps * STEP_COLUMNS * planes, dtype=torch.int8)
        self._codes = rows.new_empty(capacity, 3, dtype=torch.float32)
        self._inverses = rows.new_empty(capacity * (similarity == COSINE), dtype=torch.float64)
        self._centre, unit = _centre(rows, similarity), 1.0 if similarity == COSINE else 1 / spread
        self._frame = pack(similarity, unit, unit * float(self._centre.norm()), self._centre)
        self._coded = pack(self._tiles, self._codes, planes, steps, self._inverses)

    @torch.inference_mode()  # in which the buffers may have been made
    def extended(self, rows: Tensor, ids: Tensor) -> CudaPool:
        """With these rows in the next places. One beyond the frame makes the error infinite."""
        longer, places = copy(self), slice(self.size, self.size + len(rows))
        self.rows[places], self.ids[places], longer.size = rows, ids, places.stop
        arguments = self._frame, _rows(self.rows[places]), pack(self.size), self._coded, pack(None)
        self.gpu.call("romo_code", b"".join(arguments))
        if len(rows):  # this waits, so that other streams find the rows there
            longer.error = max(self.error, float(self._codes[places, 2].max()))
        described = _rows(self.rows[: longer.size]), self._frame, self._coded
        longer.packed = b"".join(described) + pack(self.ids, longer.error)
        return longer

    def search(
        self,
        queries: Tensor,
        k: int,
        sigma: bytes,
        allowed: Tensor | None = None,
        count: int | None = None,
        screened: bool | None = None,
        ranked: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Scores and ids. With the `count` of the `allowed` places, a few are ranked directly."""
        gpu, batch, subset = self.gpu, queries.shape[0], None
        scores = queries.new_empty((batch, k), dtype=torch.float32)
        ids = queries.new_empty((batch, k), dtype=torch.int64)
        if not batch:
            return scores, ids
        shape = Shape(self.size, self.width, self.planes, batch, k)
        if allowed is not None and count and not screen_pays(gpu, shape._replace(rows=count)):
            subset, screened = allowed.nonzero(), False
        plan = plan_for(gpu, shape, screen_pays(gpu, shape) if screened is None else screened)
        scratch = (
            queries.new_empty(plan.scratch_bytes, dtype=torch.uint8) if plan.scratch_bytes else None
        )
        row_bytes = self.width * queries.element_size()
        for first in range(0, batch, plan.batch):
            request = _request(
                _address(allowed),
                _address(subset),
                count or 0,
                queries.data_ptr() + first * row_bytes,
                min(plan.batch, batch - first),
                self.width,
                queries.dtype is torch.float64,
                k,
                scores.data_ptr() + 4 * first * k,
                ids.data_ptr() + 8 * first * k,
                0 if ranked is None else ranked[first:].data_ptr(),
                gpu.alarm_address,
                _address(scratch),
            )
            gpu.call("romo_search", self.packed + sigma + plan.packed + request)
        return scores, ids

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, Tensor))


def spread_of(rows: Tensor) -> float:
    """The root mean square distance of the rows from their mean; 1 if they are all equal."""
    origin = rows[:1].double()
    total, squares = origin.new_zeros(rows.shape[1]), origin.new_zeros(())
    for part in rows.split(max(CHUNK // rows.shape[1], 1)):
        moved = part - origin
        total, squares = total + moved.sum(0), squares + moved.square_().sum()
    variance = float(squares / len(rows) - (total / len(rows)).square().sum())
    return math.sqrt(variance) if variance > 0 else 1.0


def _centre(rows: Tensor, similarity: int) -> Tensor:
    sample = rows[:: len(rows) // CENTRE_SAMPLE + 1].double()
    if not len(sample):
        return sample.new_zeros(rows.shape[1])
    sample = normalize(sample, eps=1e-300) if similarity == COSINE else sample
    return sample.sort(0).values[len(sample) // 2].clone()


def _rows(rows: Tensor) -> bytes:
    return pack(rows, *rows.shape, rows.dtype is torch.float64)


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()
