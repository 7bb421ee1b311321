"""The ridge kernels as torch operators, with their shapes and their derivative.

Eager calls go through an `autograd.Function` straight to the core, which is the cheapest way.
`torch.compile` sees the same functions as the operators `romo_fast::ridge` and `ridge_backward`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from romo_fast.retrieval.native import core

NORMALIZATIONS = ("affine", "l1", "sum")  # in the order of the core's enum


def _allocate(
    queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor, *_: Any
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Room for the weights, x, y, and the solves that the backward pass reuses."""
    _check(queries, pool, labels, ids)
    batch, k = ids.shape
    aggregated = 0 if labels is None else batch
    return (
        queries.new_empty((batch, k)),
        queries.new_empty((aggregated, queries.shape[1])),
        queries.new_empty(aggregated),
        queries.new_empty(_saved_size(batch, k), dtype=torch.float64),
    )


def _saved_size(batch: int, k: int) -> int:
    return (batch + 7) // 8 * 8 * (k * (k + 1) // 2 + 2 * k + 1)  # as ridge_saved_size()


def _check(queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor) -> None:
    if pool.ndim != 2 or queries.ndim != 2 or queries.shape[1] != pool.shape[1]:
        raise ValueError(
            "queries and pool must be 2-D and of the same width, "
            f"but their shapes are {tuple(queries.shape)} and {tuple(pool.shape)}"
        )
    if ids.ndim != 2 or ids.shape[0] != queries.shape[0]:
        raise ValueError(
            f"ids must be 2-D with a row for each of the {queries.shape[0]} queries, "
            f"but their shape is {tuple(ids.shape)}"
        )
    if not 1 <= ids.shape[1] <= core.MAX_NEIGHBOURS:
        raise ValueError(
            f"ids must name 1 to {core.MAX_NEIGHBOURS} neighbours per query, not {ids.shape[1]}"
        )
    if labels is not None and labels.shape != pool.shape[:1]:
        raise ValueError(
            f"labels must hold one value for each of the {pool.shape[0]} pool rows, "
            f"but their shape is {tuple(labels.shape)}"
        )


def _addresses(*tensors: Tensor | None) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]


def _problem(
    queries: Tensor,
    pool: Tensor,
    labels: Tensor | None,
    ids: Tensor,
    ridge: float,
    normalization: int,
    saved: Tensor,
) -> Any:
    if not (queries.is_cpu and pool.is_cpu and ids.is_cpu and (labels is None or labels.is_cpu)):
        raise ValueError("this build of romo_fast has no CUDA kernels: move the tensors to the CPU")
    sizes = (ids.shape[0], *pool.shape, ids.shape[1])
    return _addresses(queries, pool, labels, ids, saved), sizes, ridge, normalization


def _forward(*inputs: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    weights, x, y, saved = _allocate(*inputs)
    core.ridge_forward(_problem(*inputs, saved), _addresses(weights, x, y))  # type: ignore[call-arg]
    return weights, x, y, saved


def _allocate_gradients(inputs: Sequence[Any], wanted: Sequence[bool]) -> list[Tensor | None]:
    makers = torch.empty_like, torch.zeros_like, torch.zeros_like  # queries, pool, labels
    return [
        make(x) if want else None for make, x, want in zip(makers, inputs, wanted, strict=False)
    ]


def _backward(*arguments: Any) -> list[Tensor]:
    """The gradients that are `wanted`, of queries, pool and labels."""
    *problem, d_weights, d_x, d_y, wanted = arguments
    upstream = [d if d is None else d.contiguous() for d in (d_weights, d_x, d_y)]
    gradients = _allocate_gradients(problem, wanted)
    core.ridge_backward(_problem(*problem), _addresses(*upstream), _addresses(*gradients))
    return [gradient for gradient in gradients if gradient is not None]


def _remember(ctx: Any, inputs: tuple, output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:4], output[3])
    ctx.settings = inputs[4:]
    ctx.mark_non_differentiable(output[3])
    ctx.set_materialize_grads(False)


class _LastDerivative(torch.autograd.Function):
    """Refuses a second derivative. `once_differentiable` would often take it to be zero."""

    @staticmethod
    def forward(ctx: Any, kernel: Callable[..., list[Tensor]], *arguments: Any) -> tuple:
        return tuple(kernel(*arguments))

    @staticmethod
    def backward(ctx: Any, *_: Any) -> tuple:
        raise RuntimeError("the ridge functions cannot be differentiated twice")


def _derivative(kernel: Callable[..., list[Tensor]]) -> Callable[..., tuple]:
    def backward(ctx: Any, d_weights: Any, d_x: Any, d_y: Any, _: Any) -> tuple:
        *tensors, saved = ctx.saved_tensors
        wanted = list(ctx.needs_input_grad[:3])
        if tensors[2] is None:
            d_x = d_y = None
        call = partial(_LastDerivative.apply, kernel) if torch.is_grad_enabled() else kernel
        found = iter(call(*tensors, *ctx.settings, saved, d_weights, d_x, d_y, wanted))
        return *(next(found) if want else None for want in wanted), None, None, None

    return backward


class _Ridge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        output = _forward(*inputs)
        _remember(ctx, inputs, output)
        return output

    backward = staticmethod(_derivative(_backward))


def ridge_op(
    queries: Tensor, pool: Tensor, labels: Tensor | None, *rest: Any
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Takes contiguous float32 tensors, int64 ids, the ridge and the normalisation's number."""
    if torch.compiler.is_compiling():
        return torch.ops.romo_fast.ridge(queries, pool, labels, *rest)
    if torch.is_grad_enabled() and (
        queries.requires_grad or pool.requires_grad or (labels is not None and labels.requires_grad)
    ):
        return _Ridge.apply(queries, pool, labels, *rest)
    return _forward(queries, pool, labels, *rest)


_INPUTS = "Tensor queries, Tensor pool, Tensor? labels, Tensor ids, float ridge, int normalization"
_UPSTREAM = "Tensor saved, Tensor? d_weights, Tensor? d_x, Tensor? d_y, bool[] wanted"
_library = torch.library.Library("romo_fast", "DEF")
_tags = (torch.Tag.needs_contiguous_strides,)
_library.define(f"ridge({_INPUTS}) -> (Tensor, Tensor, Tensor, Tensor)", tags=_tags)
_library.define(f"ridge_backward({_INPUTS}, {_UPSTREAM}) -> Tensor[]", tags=_tags)
_library.impl("ridge", _forward, "CompositeExplicitAutograd")
_library.impl("ridge_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("romo_fast::ridge", _allocate, lib=_library)
torch.library.register_fake(
    "romo_fast::ridge_backward",
    lambda *given: [g for g in _allocate_gradients(given, given[-1]) if g is not None],
    lib=_library,
)
torch.library.register_autograd(
    "romo_fast::ridge",
    _derivative(torch.ops.romo_fast.ridge_backward),
    setup_context=_remember,
    lib=_library,
)
