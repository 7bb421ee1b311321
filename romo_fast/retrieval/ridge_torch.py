"""Ridge aggregation in torch's own operations, in float64. See csrc/common/ridge_solve.h.

It serves what the kernels cannot: float64 rows, forward-mode derivatives and `torch.func`.
"""

import torch
from torch import Tensor
from torch.autograd import forward_ad

LEAST_RIDGE = 2**-48  # of the matrix's trace: above its rounding error, so that no pivot fails
AFFINE, L1 = 0, 1  # as in the core's enum


def is_transformed() -> bool:
    """Whether tensors may carry tangents or hidden dimensions, which the kernels would not see."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def ridge_in_torch(
    queries: Tensor, pool: Tensor, labels: Tensor | None, ids: Tensor, ridge: float, form: int
) -> tuple[Tensor, Tensor]:
    """As `ridge_op`, for any real dtypes."""
    queries, rows = queries.double()[:, None], pool[ids].double()
    basis = rows - queries if form == AFFINE else rows
    products = basis @ basis.mT
    shift = (LEAST_RIDGE * products.detach().diagonal(0, 1, 2).sum(1)).clamp(min=ridge)
    identity = torch.eye(ids.shape[1], dtype=torch.float64, device=ids.device)
    factor = torch.linalg.cholesky_ex(products + shift[:, None, None] * identity).L
    target = torch.ones_like(basis[..., :1]) if form == AFFINE else rows @ queries.mT
    v = torch.cholesky_solve(target, factor)[..., 0]

    magnitude = v.abs().sum(1, keepdim=True)
    total = magnitude if form == L1 else v.sum(1, keepdim=True)
    vanishes = total.abs() <= 1e-12 * magnitude + 1e-300
    weights = torch.where(vanishes, 1 / ids.shape[1], v / torch.where(vanishes, 1, total))
    if labels is None:
        return weights, weights.new_empty(0)
    x = weights[:, None] @ basis
    return (x + queries if form == AFFINE else x)[:, 0], weighted_labels(weights, labels, ids)


def weighted_labels(weights: Tensor, labels: Tensor, ids: Tensor) -> Tensor:
    """(batch, K) weights and (rows, ...) labels give (batch, ...)."""
    return torch.einsum("bk,bk...->b...", weights.double(), labels[ids].double())
