"""The ridge kernels as torch operators, with their shapes and their derivative.

Eager calls go through an `autograd.Function` straight to the core, which is the cheapest way.
`torch.compile` sees the same functions as the operators `romo_fast::ridge` and `ridge_backward`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from romo_fast.retrieval import cuda_ridge, forks
from romo_fast.retrieval.cuda_check import checked_gpu
from romo_fast.retrieval.native import core
from romo_fast.retrieval.ridge_torch import is_transformed, ridge_in_torch

NORMALIZATIONS = ("affine", "l1", "sum")  # in the order of the core's enum


def _allocate(
    queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor, *_: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """Room for x (without labels, the weights), y, and the solves that the backward pass reuses."""
    batch, width, k = _sizes(queries, pool, labels, ids)
    return (
        queries.new_empty(batch, k if labels is None else width),
        queries.new_empty(0 if labels is None else batch),
        queries.new_empty(_saved_size(batch, k), dtype=torch.float64),
    )


def _sizes(
    queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor
) -> tuple[int, int, int]:
    """The batch, the width and K. It is quick, and leaves the explaining to `check_shapes`."""
    if pool.ndim == ids.ndim == 2:
        (rows, width), (batch, k) = pool.shape, ids.shape
        fits = queries.shape == (batch, width) and (labels is None or labels.shape == (rows,))
        if fits and width > 0 and 1 <= k <= core.MAX_NEIGHBOURS:
            return batch, width, k
    check_shapes(queries, pool, labels, ids)
    raise ValueError("the ridge operator takes 2-D queries and ids, and one column of labels")


def _saved_size(batch: int, k: int) -> int:
    return (batch + 7) // 8 * 8 * (k * (k + 1) // 2 + 2 * k + 1)  # as ridge_saved_size()


def check_shapes(queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor) -> None:
    of_queries, of_pool, of_ids = queries.shape, pool.shape, ids.shape
    if len(of_pool) != 2 or of_queries[-1:] != of_pool[1:] or of_pool[1] == 0:
        raise ValueError(
            "the pool must be 2-D, with the same width as the queries, "
            f"but their shapes are {tuple(of_pool)} and {tuple(of_queries)}"
        )
    if not of_ids or of_ids[:-1] != of_queries[:-1]:
        raise ValueError(
            f"ids must hold a row for each of the {of_queries[:-1].numel()} queries, "
            f"but their shapes are {tuple(of_ids)} and {tuple(of_queries)}"
        )
    if not 1 <= of_ids[-1] <= core.MAX_NEIGHBOURS:
        raise ValueError(
            f"ids must name 1 to {core.MAX_NEIGHBOURS} neighbours per query, not {of_ids[-1]}"
        )
    if labels is not None and labels.shape[:1] != of_pool[:1]:
        raise ValueError(
            f"labels must hold a value or a row for each of the {of_pool[0]} pool rows, "
            f"but their shape is {tuple(labels.shape)}"
        )


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _outputs(labels: Tensor | None, first: Tensor | None, y: Tensor | None) -> tuple[int, int, int]:
    return (_address(first), 0, 0) if labels is None else (0, _address(first), _address(y))


def _checked_address(tensor: Tensor, dtype: torch.dtype, device: torch.device) -> int:
    """The kernels read raw memory."""
    if tensor.device != device:
        raise ValueError(f"tensors are on both {device} and {tensor.device}: move them to one")
    if tensor.dtype is not dtype or not tensor.is_contiguous():
        raise ValueError("the ridge operator takes contiguous float32 tensors and int64 ids")
    if not (address := tensor.data_ptr()) and tensor.numel():
        raise ValueError("the ridge functions need plain tensors that hold their own values")
    return address


def _refuse_tangents(values: Sequence[Any]) -> None:
    """The kernels would take them to be zero."""
    if forward_ad._current_level >= 0 and any(
        isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None
        for value in values
    ):
        raise NotImplementedError("the ridge kernels have no forward-mode derivative")


def _checked_problem(inputs: Sequence[Any], saved: Tensor) -> Any:
    queries, pool, labels, ids, ridge, normalization = inputs
    device, (batch, k), (rows, width) = queries.device, ids.shape, pool.shape
    addresses = (
        _checked_address(queries, torch.float32, device),
        _checked_address(pool, torch.float32, device),
        0 if labels is None else _checked_address(labels, torch.float32, device),
        _checked_address(ids, torch.int64, device),
        saved.data_ptr(),
    )
    return addresses, (batch, rows, width, k), ridge, normalization


def _forward(*inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
    _refuse_tangents(inputs)
    first, y, saved = _allocate(*inputs)
    problem = _checked_problem(inputs, saved)
    if inputs[0].is_cpu:
        core.ridge_forward(problem, _outputs(inputs[2], first, y))
    else:
        cuda_ridge.forward(checked_gpu(saved.device), problem, _outputs(inputs[2], first, y))
    return first, y, saved


def _allocate_gradients(queries: Tensor, pool: Tensor, labels: Any, *rest: Any) -> list[Any]:
    wanted = rest[-1]
    return [
        torch.empty_like(queries) if wanted[0] else None,
        torch.zeros_like(pool) if wanted[1] else None,
        torch.zeros_like(labels) if wanted[2] else None,
    ]


def _backward(*arguments: Any) -> list[Tensor]:
    """The gradients that are wanted, of queries, pool and labels."""
    *inputs, saved, d_first, d_y, _ = arguments
    _refuse_tangents(arguments)
    problem = _checked_problem(inputs, saved)
    with forks.serial_if_forked():
        upstream = (
            d_first if d_first is None else d_first.contiguous(),
            d_y if d_y is None else d_y.contiguous(),
        )
        gradients = _allocate_gradients(*arguments)
    given = _outputs(inputs[2], *upstream)
    if inputs[0].is_cpu:
        core.ridge_backward(problem, given, [*map(_address, gradients)])
    else:
        cuda_ridge.backward(checked_gpu(saved.device), problem, given, inputs[3], gradients)
    return [gradient for gradient in gradients if gradient is not None]


def _remember(ctx: Any, inputs: tuple, output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:4], output[2])
    ctx.settings = inputs[4:]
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
    def backward(ctx: Any, d_first: Tensor | None, d_y: Tensor | None, *_: Any) -> tuple:
        *tensors, saved = ctx.saved_tensors
        wanted = list(ctx.needs_input_grad[:3])
        call = partial(_LastDerivative.apply, kernel) if torch.is_grad_enabled() else kernel
        found = iter(call(*tensors, *ctx.settings, saved, d_first, d_y, wanted))
        return *[next(found) if want else None for want in wanted], None, None, None

    return backward


class _Ridge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        output = _forward(*inputs)
        _remember(ctx, inputs, output)
        return output[:2]

    backward = staticmethod(_derivative(_backward))


def ridge_op(
    queries: Tensor, pool: Tensor, labels: Tensor | None, *rest: Any
) -> tuple[Tensor, Tensor]:
    """x and y; or without labels, the weights and nothing.

    Takes contiguous float32 tensors, int64 ids, the ridge and the normalisation's number. On a
    GPU it never makes the host wait: a query with a bad id or value gets NaN instead of an error.
    """
    if is_transformed():
        first, y = ridge_in_torch(queries, pool, labels, *rest)
        return first.float(), y.float()
    if torch.compiler.is_compiling():
        return torch.ops.romo_fast.ridge(queries, pool, labels, *rest)[:2]
    if torch.is_grad_enabled() and (
        queries.requires_grad or pool.requires_grad or (labels is not None and labels.requires_grad)
    ):
        return _Ridge.apply(queries, pool, labels, *rest)
    return _forward(queries, pool, labels, *rest)[:2]


def ridge_with_pullback(*inputs: Any) -> tuple[Tensor, Tensor, Callable[..., Tensor]]:
    """`ridge_op` without autograd: its results, and a map from their gradients to the queries'."""
    first, y, saved = _forward(*inputs)
    return first, y, lambda *upstream: _backward(*inputs, saved, *upstream, (True, False, False))[0]


_INPUTS = "Tensor queries, Tensor pool, Tensor? labels, Tensor ids, float ridge, int normalization"
_UPSTREAM = "Tensor saved, Tensor? d_first, Tensor? d_y, bool[] wanted"
_library = torch.library.Library("romo_fast", "DEF")
_tags = (torch.Tag.needs_contiguous_strides,)
_library.define(f"ridge({_INPUTS}) -> (Tensor, Tensor, Tensor)", tags=_tags)
_library.define(f"ridge_backward({_INPUTS}, {_UPSTREAM}) -> Tensor[]", tags=_tags)
_library.impl("ridge", _forward, "CompositeExplicitAutograd")
_library.impl("ridge_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("romo_fast::ridge", _allocate, lib=_library)
torch.library.register_fake(
    "romo_fast::ridge_backward",
    lambda *given: [g for g in _allocate_gradients(*given) if g is not None],
    lib=_library,
)
torch.library.register_autograd(
    "romo_fast::ridge",
    _derivative(torch.ops.romo_fast.ridge_backward),
    setup_context=_remember,
    lib=_library,
)
