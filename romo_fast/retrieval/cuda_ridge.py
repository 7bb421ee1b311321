"""The ridge operator's kernels on a GPU. See csrc/cuda/ridge.cu."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from romo_fast.retrieval.cuda_library import launch


def forward(inputs: Sequence[Any], saved: Tensor, first: Tensor, y: Tensor) -> None:
    launch("romo_ridge_forward", saved.device, *_arguments(inputs, saved, first, y))


def backward(
    inputs: Sequence[Any], saved: Tensor, upstream: Sequence[Any], gradients: Sequence[Any]
) -> None:
    """Fills in those of the queries' gradient and the zeroed pool's and labels' that are given."""
    d_queries, *totals = gradients
    pool, ids = inputs[1], inputs[3]
    terms = [None if t is None else t.new_empty(*ids.shape, *t.shape[1:]) for t in totals]
    arguments = _arguments(inputs, saved, *upstream)
    launch("romo_ridge_backward", saved.device, *arguments, d_queries, *terms)
    for total, term in zip(totals, terms, strict=True):
        if term is not None and len(pool):  # unlike index_add_, this adds in a fixed order
            total.index_put_((ids.clamp(0, len(pool) - 1),), term, accumulate=True)


def _arguments(
    inputs: Sequence[Any], saved: Tensor, first: Tensor | None, y: Tensor | None
) -> tuple[Any, ...]:
    queries, pool, labels, ids, ridge, normalization = inputs
    outputs = (first, None, None) if labels is None else (None, first, y)
    sizes = len(ids), *pool.shape, ids.shape[1]
    return queries, pool, labels, ids, *sizes, float(ridge), normalization, saved, *outputs
