"""The learners' two hot loops, on CPU tensors: a product kernel and the descent of trees."""

from typing import Any

import torch
from torch import Tensor

from romo_fast.retrieval.native import core


class _ProductKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        points, anchors, scales, _ = inputs
        covariances = points.new_empty(len(scales), len(points), anchors.shape[1])
        core.product_forward(*_arrays(*inputs, covariances))
        ctx.save_for_backward(*inputs, covariances)
        return covariances

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        points, _, scales, *_ = saved = ctx.saved_tensors
        parts = points.new_empty(len(scales), *points.shape, 3)
        core.product_backward(*_arrays(*saved, *upstream, parts))
        return parts[..., 0].sum(0), None, *parts[..., 1:].sum(1).unbind(-1)


def product_kernel(points: Tensor, anchors: Tensor, scales: Tensor, shares: Tensor) -> Tensor:
    """Π (1 - share + share · k(scale · distance)) over the columns, with Wendland's k, in float64.

    points (rows, width), anchors (count, width), scales and shares (members, width)
    -> (members, rows, count). No gradient flows to the anchors.
    """
    return _ProductKernel.apply(points, anchors.detach().T.contiguous(), scales, shares)


def descend_trees(rows: Tensor, *nodes: Tensor) -> Tensor:
    """Each tree's prediction, (rows, trees), from the arrays of `ForestProblem` in the core."""
    return torch.from_numpy(core.forest_predict(*_arrays(rows, *nodes)))


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
