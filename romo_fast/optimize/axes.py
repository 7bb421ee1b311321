"""Principal axes of wide tables."""

import torch
from torch import Tensor

SPARE_AXES, ITERATIONS = 8, 3  # enough for a subspace iteration to settle on the leading axes


def principal_axes(rows: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Up to `count` leading axes (width, count) of centred rows, and the variances along them."""
    if rows.shape[1] > 2 * count:
        span = rows.new_empty(rows.shape[1], count + SPARE_AXES).normal_(generator=generator)
        for _ in range(ITERATIONS):
            span = torch.linalg.qr(rows.T @ (rows @ span)).Q
    else:
        span = torch.eye(rows.shape[1], dtype=rows.dtype)
    inside = (rows @ span).double()
    variances, axes = torch.linalg.eigh(inside.T @ inside / len(rows))
    return span @ axes.flip(1)[:, :count].float(), variances.flip(0)[:count].clamp(min=0).float()
