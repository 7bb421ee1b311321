"""Ridge aggregation of retrieved rows (Eq. 4, 6 and 7): the public calls."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.func import debug_unwrap

from romo_fast.retrieval import forks
from romo_fast.retrieval.arrays import float_dtype, id_tensor, real_tensor
from romo_fast.retrieval.cuda_library import gpu_of, refuse_non_finite
from romo_fast.retrieval.ridge_op import NORMALIZATIONS, check_shapes, ridge_op
from romo_fast.retrieval.ridge_torch import is_transformed, ridge_in_torch, weighted_labels


def ridge_weights(
    queries: Any, pool: Any, ids: Any, ridge: float = 0.1, normalize: str = "affine"
) -> Any:
    """The weights that best rebuild each query from its neighbours `pool[ids]`: (..., K).

    With the neighbours as the rows of X and v = (X Xᵀ + ridge I)⁻¹ X q:
    "l1" is v / sum(|v|) (Eq. 7), "sum" is v / sum(v), and "affine" solves Eq. 6 exactly under
    sum(w) = 1. Where a denominator vanishes, the weights are uniform and have no gradient.
    """
    return _solve(queries, pool, None, ids, ridge, normalize)[0]


def ridge_aggregate(
    queries: Any, pool: Any, labels: Any, ids: Any, ridge: float = 0.1, normalize: str = "affine"
) -> tuple[Any, Any]:
    """Eq. 4: the neighbours' rows (..., width) and labels, summed by `ridge_weights`.

    Labels of shape (rows,) give (...), and (rows, columns) give (..., columns). Gradients flow to
    the queries, the pool and the labels.
    """
    if labels is None:
        raise TypeError("labels must hold real numbers, not None")
    return _solve(queries, pool, labels, ids, ridge, normalize)


def _solve(queries: Any, pool: Any, labels: Any, ids: Any, ridge: float, normalize: str) -> Any:
    if normalize not in NORMALIZATIONS:
        raise ValueError(f"normalize must be one of {NORMALIZATIONS}, not {normalize!r}")
    if not 0 < ridge < math.inf:
        raise ValueError(f"ridge must be positive and finite, not {ridge}")
    settings = float(ridge), NORMALIZATIONS.index(normalize)
    if _suits_the_kernels(queries, pool, labels, ids):
        return _checked_op(queries, pool, labels, ids, settings)
    with forks.serial_if_forked():
        rows, pool = real_tensor(queries, "queries"), real_tensor(pool, "pool")
        labels = None if labels is None else real_tensor(labels, "labels")
        results = _solve_tensors(rows, pool, labels, id_tensor(ids, "ids"), settings)
    if isinstance(queries, Tensor) or any(result.requires_grad for result in results):
        return results
    return tuple(result.numpy() for result in results)


def _suits_the_kernels(queries: Any, pool: Any, labels: Any, ids: Any) -> bool:
    """The usual call, which needs no conversion: a small one would spend most of its time there."""
    return (
        type(queries) is type(pool) is type(ids) is Tensor
        and queries.dtype is pool.dtype is torch.float32
        and ids.dtype is torch.int64
        and queries.ndim == 2
        and queries.is_contiguous()
        and pool.is_contiguous()
        and ids.is_contiguous()
        and (
            labels is None
            or (
                type(labels) is Tensor
                and labels.dtype is torch.float32
                and labels.ndim == 1
                and labels.is_contiguous()
            )
        )
        and not is_transformed()
    )


def _solve_tensors(
    queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor, settings: tuple[float, int]
) -> tuple[Tensor, ...]:
    """For any dtypes and leading dimensions."""
    check_shapes(queries, pool, labels, ids)
    leading, dtype = ids.shape[:-1], torch.promote_types(float_dtype(queries), float_dtype(pool))
    if labels is not None and labels.is_floating_point():
        dtype = torch.promote_types(dtype, labels.dtype)
    queries, ids = queries.reshape(-1, pool.shape[1]), ids.reshape(-1, ids.shape[-1])
    checked = not torch.compiler.is_compiling()
    if dtype is torch.float64 or is_transformed():
        if checked:
            _refuse_bad_ids(ids, len(pool))
        first, y = ridge_in_torch(queries, pool, labels, ids, *settings)
    else:
        first, y = _run_kernels(queries, pool, labels, ids, settings)
        checked &= y.ndim > 1  # or else the kernels have checked
    results = (first,) if labels is None else (first, y)
    if checked and not all(debug_unwrap(result).isfinite().all() for result in results):
        _refuse_bad_values(queries, pool, labels, ids)
    return tuple(result.to(dtype).reshape(leading + result.shape[1:]) for result in results)


def _run_kernels(
    queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor, settings: tuple[float, int]
) -> tuple[Tensor, Tensor]:
    queries, pool = queries.float().contiguous(), pool.float().contiguous()
    if labels is None or labels.ndim == 1:
        labels = None if labels is None else labels.float().contiguous()
        return _checked_op(queries, pool, labels, ids, settings)
    if not torch.compiler.is_compiling():
        _refuse_bad_ids(ids, len(pool))
    x = ridge_op(queries, pool, pool.new_zeros(len(pool)), ids, *settings)[0]
    return x, weighted_labels(ridge_op(queries, pool, None, ids, *settings)[0], labels, ids)


def _checked_op(
    queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor, settings: tuple[float, int]
) -> tuple[Tensor, Tensor]:
    if queries.is_cpu or torch.compiler.is_compiling():
        return ridge_op(queries, pool, labels, ids, *settings)
    gpu = gpu_of(queries.device)
    alarm = gpu.alarm.value
    results = ridge_op(queries, pool, labels, ids, *settings)
    if gpu.alarmed(alarm):
        _refuse_bad_values(queries, pool, labels, ids)
    return results


def _refuse_bad_ids(ids: Tensor, rows: int) -> None:
    ids = debug_unwrap(ids)
    if len(outside := ids[(ids < 0) | (ids >= rows)]):
        raise ValueError(f"id {int(outside[0])} is out of range for a pool of {rows} rows")


def _refuse_bad_values(queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor) -> None:
    """Raises as the CPU kernels do, where a GPU or torch could only answer NaN."""
    if torch._C._are_functorch_transforms_active():  # which may hide the rows' numbers
        raise ValueError("the queries, the pool or the labels hold NaN or infinity")
    _refuse_bad_ids(ids, len(pool))
    refuse_non_finite(queries, "queries")
    refuse_non_finite(pool, "pool", ids.unique())
    if labels is not None:
        refuse_non_finite(labels, "labels", ids.unique())
