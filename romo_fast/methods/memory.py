"""The retrieval pool, and what a design recalls from it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from romo_fast.methods.settings import Settings
from romo_fast.nn import AttentionAggregation, RidgeAggregation
from romo_fast.retrieval import Index
from romo_fast.retrieval.ridge_op import NORMALIZATIONS, ridge_op

SAME = 1e-4  # not 0: projecting wide rows rounds differently from batch to batch
SPACING_SAMPLE = 512  # rows
RIDGE_SHARE = 0.1  # of the squared spacing: enough to steady the weights, and not to flatten them


class UncheckedRidge(RidgeAggregation):
    """For inner loops, where a GPU should not wait for a check of what is known to be valid."""

    def forward(
        self, queries: Tensor, pool: Tensor, labels: Tensor, ids: Tensor
    ) -> tuple[Tensor, Tensor]:
        form = NORMALIZATIONS.index(self.normalize)
        return ridge_op(queries.contiguous(), pool, labels, ids.contiguous(), self.ridge, form)


def aggregation_for(settings: Settings, width: int, generator: torch.Generator) -> nn.Module:
    if settings.method.endswith("-attention"):
        return AttentionAggregation(width, settings.gamma, generator).float()
    return UncheckedRidge(settings.ridge or 0, settings.normalize)


class Memory:
    """Distinct logged rows and their labels."""

    def __init__(self, rows: Tensor, labels: Tensor, settings: Settings) -> None:
        self.rows, self.labels = rows.contiguous(), labels
        self.k = min(settings.k, len(rows) - 1)
        self.index = Index(rows, settings.similarity)

    def neighbours(self, x: Tensor) -> Tensor:
        """Each design's K most similar rows. A logged design does not retrieve itself."""
        return self.others(x)[0]

    def others(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The `neighbours`, and whether each design is one of the rows."""
        x = x.detach()
        ids = self.index.search_unchecked(x, self.k + 1)[1]
        if self.index.similarity == "inner":  # under which a row need not be its own best match
            gaps = torch.cdist(x[:, None], embedding(ids[:, :-1], self.rows), torch.inf)[:, 0]
            own = gaps.cummin(1).values <= SAME
        else:
            own = (self.rows.index_select(0, ids[:, 0]) - x).abs_().amax(1, keepdim=True) <= SAME
        return torch.where(own, ids[:, 1:], ids[:, :-1]), own[:, -1]

    def usual_ridge(self) -> float:
        """A λ in proportion to the squared distance from a row to its farthest neighbour."""
        sample = self.rows[:SPACING_SAMPLE]
        spacing = (sample - self.rows[self.neighbours(sample)[:, -1]]).square().sum(1).median()
        return RIDGE_SHARE * float(spacing) + 1e-6

    def recall(self, aggregation: nn.Module, x: Tensor, ids: Tensor) -> Tensor:
        """x_aggr and y_aggr side by side, for designs in any batch shape."""
        rows, labels = aggregation(x.flatten(0, -2), self.rows, self.labels, ids.flatten(0, -2))
        return torch.cat([rows, labels[:, None]], 1).view(*x.shape[:-1], rows.shape[1] + 1)
