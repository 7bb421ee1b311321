"""Ridge aggregation of retrieved rows (Eq. 4, 6 and 7): the public calls."""

import math
from typing import Any

import torch
from torch import Tensor

from romo_fast.retrieval.arrays import float_tensor, id_tensor
from romo_fast.retrieval.cuda_ridge import refuse_bad_values
from romo_fast.retrieval.ridge_op import NORMALIZATIONS, ridge_op


def ridge_weights(
    queries: Any, pool: Any, ids: Any, ridge: float = 0.1, normalize: str = "affine"
) -> Any:
    """The weights that best rebuild each query from its neighbours `pool[ids]`: (batch, K).

    With the neighbours as the rows of X and v = (X Xᵀ + ridge I)⁻¹ X q:
    "l1" is v / sum(|v|) (Eq. 7), "sum" is v / sum(v), and "affine" solves Eq. 6 exactly under
    sum(w) = 1. Where a denominator vanishes, the weights are uniform and have no gradient.
    """
    return _solve(queries, pool, None, ids, ridge, normalize)[0]


def ridge_aggregate(
    queries: Any, pool: Any, labels: Any, ids: Any, ridge: float = 0.1, normalize: str = "affine"
) -> tuple[Any, Any]:
    """Eq. 4: the neighbours' rows (batch, width) and labels (batch,), summed by `ridge_weights`.

    Gradients flow to the queries, the pool and the labels.
    """
    return _solve(queries, pool, float_tensor(labels, "labels"), ids, ridge, normalize)


def _solve(
    queries: Any, pool: Any, labels: Tensor | None, ids: Any, ridge: float, normalize: str
) -> tuple[Any, Any]:
    if normalize not in NORMALIZATIONS:
        raise ValueError(f"normalize must be one of {NORMALIZATIONS}, not {normalize!r}")
    if not 0 < ridge < math.inf:
        raise ValueError(f"ridge must be positive and finite, not {ridge}")
    rows = float_tensor(queries, "queries")
    pool, ids = float_tensor(pool, "pool"), id_tensor(ids, "ids")
    first, y = ridge_op(rows, pool, labels, ids, float(ridge), NORMALIZATIONS.index(normalize))
    if rows.is_cuda and not torch.compiler.is_compiling():
        refuse_bad_values(first if labels is None else y, rows, pool, labels, ids)
    if isinstance(queries, Tensor) or first.requires_grad:
        return first, y
    return first.numpy(), y.numpy()
