"""The retrieval pool, and what a design recalls from it."""

import torch
from torch import Tensor, nn

from romo_fast.methods.settings import Settings
from romo_fast.nn import AttentionAggregation, RidgeAggregation
from romo_fast.retrieval import Index


def aggregation_for(settings: Settings, width: int, generator: torch.Generator) -> nn.Module:
    if settings.method.endswith("-attention"):
        return AttentionAggregation(width, settings.gamma, generator)
    assert settings.ridge is not None
    return RidgeAggregation(settings.ridge, settings.normalize)


class Memory:
    """Distinct logged rows and their labels."""

    def __init__(self, rows: Tensor, labels: Tensor, settings: Settings) -> None:
        self.rows, self.labels = rows, labels
        self.k = min(settings.k, len(rows) - 1)
        self.index = Index(rows, settings.similarity)

    def neighbours(self, x: Tensor) -> Tensor:
        """Each design's K most similar rows. A logged design does not retrieve itself."""
        if self.index.similarity == "inner":  # where a row need not be its own best match
            ids = self.index.search(x, self.k + 1)[1]
            suspects = (self.rows[:, 0][ids] == x[:, :1]) & (self.rows[:, -1][ids] == x[:, -1:])
            query, position = suspects.nonzero(as_tuple=True)
            suspects[query, position] = self._same(x[query], ids[query, position])
            return torch.where(suspects.cumsum(1)[:, :-1] > 0, ids[:, 1:], ids[:, :-1])
        scores, ids = self.index.search(x, self.k + 1)
        if scores[:, 0].max() < 0.999:
            return ids[:, :-1]
        return torch.where(self._same(x, ids[:, 0])[:, None], ids[:, 1:], ids[:, :-1])

    def recall(self, aggregation: nn.Module, x: Tensor, ids: Tensor) -> Tensor:
        """x_aggr and y_aggr side by side, for designs in any batch shape."""
        rows, labels = aggregation(x.flatten(0, -2), self.rows, self.labels, ids.flatten(0, -2))
        return torch.cat([rows, labels[:, None]], 1).unflatten(0, x.shape[:-1])

    def _same(self, x: Tensor, ids: Tensor) -> Tensor:
        # Not exact equality: projecting wide rows rounds differently from batch to batch.
        return (x.detach() - self.rows[ids]).abs().amax(1) <= 1e-4
