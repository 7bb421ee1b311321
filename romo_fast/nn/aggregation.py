"""The two ways to aggregate retrieved rows (Section 3.3).

Both map (queries, pool, labels, ids) to Eq. 4's x_aggr (..., width) and y_aggr: (...) for
labels of shape (rows,), and (..., columns) for (rows, columns).
"""

import torch
from torch import Tensor, nn

from romo_fast.retrieval import ridge_aggregate


class RidgeAggregation(nn.Module):
    """Eq. 6 and 7: the weights that best rebuild the query. It has no parameters."""

    def __init__(self, ridge: float = 0.1, normalize: str = "affine") -> None:
        super().__init__()
        self.ridge, self.normalize = ridge, normalize

    def forward(
        self, queries: Tensor, pool: Tensor, labels: Tensor, ids: Tensor
    ) -> tuple[Tensor, Tensor]:
        return ridge_aggregate(queries, pool, labels, ids, self.ridge, self.normalize)


class AttentionAggregation(nn.Module):
    """Eq. 5: a learned softmax, stretched by gamma so that weights can be negative."""

    def __init__(
        self, width: int, gamma: float = 2.0, generator: torch.Generator | None = None
    ) -> None:
        super().__init__()
        self.gamma = gamma
        factors = torch.randn(2, width, min(width, 64), generator=generator) / width**0.5
        self.query, self.key = map(nn.Parameter, factors.clone())  # A = key @ query.T

    def forward(
        self, queries: Tensor, pool: Tensor, labels: Tensor, ids: Tensor
    ) -> tuple[Tensor, Tensor]:
        rows = nn.functional.embedding(ids, pool)
        probes = queries @ self.query @ self.key.T / pool.shape[1] ** 0.5
        attention = (probes[..., None, :] @ rows.mT).softmax(-1)
        weights = self.gamma * attention - (self.gamma - 1) / ids.shape[-1]
        columns = labels.reshape(len(labels), -1)[ids]
        y = (weights.mT * columns).sum(-2).view(ids.shape[:-1] + labels.shape[1:])
        return (weights @ rows)[..., 0, :], y
