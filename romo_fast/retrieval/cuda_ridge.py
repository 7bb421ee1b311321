"""The ridge operator's kernels on a GPU. See csrc/cuda/ridge.cu.

A problem and its outputs are given as they are to the core: see `ridge_problem` in bindings.cpp.
"""

from collections.abc import Sequence
from struct import Struct
from typing import Any

from torch import Tensor

from romo_fast.retrieval.cuda_library import Gpu

_forward, _backward = Struct("9qd6q").pack, Struct("9qd8q").pack


def forward(gpu: Gpu, problem: Any, outputs: Sequence[int]) -> None:
    gpu.call("romo_ridge_forward", _forward(*_fields(problem), *outputs, gpu.alarm_address))


def backward(
    gpu: Gpu, problem: Any, upstream: Sequence[int], ids: Tensor, gradients: Sequence[Any]
) -> None:
    """Fills in those of the queries' gradient and the zeroed pool's and labels' that are given."""
    d_queries, *totals = gradients
    terms = [None if t is None else t.new_empty(*ids.shape, *t.shape[1:]) for t in totals]
    outputs = [0 if t is None else t.data_ptr() for t in (d_queries, *terms)]
    gpu.call("romo_ridge_backward", _backward(*_fields(problem), *upstream, *outputs))
    for total, term in zip(totals, terms, strict=True):
        if term is not None and len(total):  # unlike index_add_, this adds in a fixed order
            total.index_put_((ids.clamp(0, len(total) - 1),), term, accumulate=True)


def _fields(problem: Any) -> tuple[Any, ...]:
    (queries, pool, labels, ids, saved), (batch, rows, width, k), ridge, normalization = problem
    return queries, batch, width, pool, rows, width, labels, ids, k, ridge, normalization, saved
