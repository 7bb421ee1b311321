"""How far designs lie from the logged rows, by two measures that retrieval gives.

The *residual* is what the ridge aggregate of a design's neighbours cannot rebuild. It grows when
the design leaves the sheet that the data lie on. The *offset* is the way from the neighbours'
centre to the design. It also grows along that sheet, in its holes and past its edge. Each is judged
against its usual size among the logged rows themselves.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners.projection import Projection
from romo_fast.methods import Settings
from romo_fast.methods.memory import Memory, UncheckedRidge
from romo_fast.space import Space

SAMPLE = 2048  # logged rows that stand for the log's geometry
USUAL = 0.9  # the quantile of their measures that counts as usual
SLACK = 0.05  # in deviations per feature: so little is usual in any log
CATEGORY_SLACK = 2.0  # squared: so is one category that no neighbour has
DIMENSION_SAMPLE = 128  # rows
DIMENSION_MARGIN = 2.0  # a short log shows about half the dimensions that it has
RESIDUAL_COST = 3.0  # in the scores' deviations, for each usual residual beyond the first


class Support:
    def __init__(self, space: Space, projection: Projection, designs: np.ndarray) -> None:
        """Of distinct designs, in random order."""
        self.space, self.projection, self.logged = space, projection, space.encode(designs)
        seen = projection(self.logged)
        self.memory = Memory(seen, seen.new_zeros(len(seen)), Settings())
        self.rebuild = UncheckedRidge(self.memory.usual_ridge(), "affine")
        self.relevant = projection.relevant(space)[space.columns]
        self.amounts = np.arange(len(space.columns)) < len(space.numeric)

    def nearest(self, designs: Tensor) -> Tensor:
        """Each design's nearest logged rows, which may include itself."""
        return self.memory.index.search(self.projection(self.space.encode(designs)), self.memory.k)[
            1
        ]

    def neighbours(self, designs: Tensor) -> Tensor:
        """Each design's nearest other rows."""
        return self.memory.neighbours(self.projection(self.space.encode(designs)))

    def remoteness(self, designs: Tensor) -> Tensor:
        """The larger measure, in usual sizes, and at least 1."""
        weights = self._weights(self.relevant)
        pairs = zip(self._measures(self.space.encode(designs))[:2], weights, strict=True)
        return torch.maximum(*((measure * w).norm(dim=1) for measure, w in pairs)).clamp(min=1)

    @cached_property
    def dimension(self) -> float:
        """At most, of the sheet. The more it has, the less a row's nearer neighbours differ in
        distance from its farthest: this is Levina and Bickel's estimate, with a margin."""
        rows = self.memory.rows[:DIMENSION_SAMPLE]
        gaps = self.memory.rows[self.memory.neighbours(rows)] - rows[:, None]
        logs = (gaps.norm(dim=2) + 1e-9).log()
        return DIMENSION_MARGIN / (float((logs[:, -1:] - logs).mean()) + 1e-9)

    def guard(self, free: np.ndarray, error: float) -> Callable[[Tensor], Tensor] | None:
        """What a search must pay for designs, by their free numbers. A usual or logged one is free.

        Leaving the sheet is always costly, since the log can say nothing of what lies there. An
        offset costs in proportion to the model's held-out `error`: an accurate model may go far.
        """
        if (mask := free[self.space.columns] & self.amounts & self.relevant).sum() < 2:
            return None
        of_residual, of_offset = self._weights(mask)

        def cost(designs: Tensor) -> Tensor:
            residual, offset, logged = self._measures(self.space.encode(designs))
            off_sheet = (1 + (RESIDUAL_COST * _excess(residual * of_residual)).square()).sqrt() - 1
            return (off_sheet + error * _excess(offset * of_offset)).double() * ~logged

        return cost

    def _measures(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The residual and the offset from other rows, and whether the design was logged."""
        seen, (_, centre, basis) = self.projection(x), self.projection
        ids, logged = self.memory.others(seen)
        rebuilt, _ = self.rebuild(seen, self.memory.rows, self.memory.labels, ids)
        if count := basis.shape[1]:  # the basis has orthogonal columns
            lifted = torch.addmm(centre, rebuilt[:, :count] / basis.square().sum(0), basis.T)
            rebuilt = torch.cat([lifted, rebuilt[:, count:]], 1)
        offset = x - torch.nn.functional.embedding_bag(ids, self.logged, mode="mean")
        return x - rebuilt, offset, logged & (not count)  # a projection hides how designs differ

    @cached_property
    def _usual(self) -> tuple[Tensor, Tensor]:
        return self._measures(self.logged[:SAMPLE])[:2]

    def _weights(self, mask: np.ndarray) -> list[Tensor]:
        """For each measure and feature: what makes a usual length 1 within the mask."""
        slack = SLACK**2 * mask.sum() + CATEGORY_SLACK * (mask & ~self.amounts).any()
        inside = torch.from_numpy(mask)
        sizes = ((sample * inside).norm(dim=1).quantile(USUAL) for sample in self._usual)
        return [inside / (size**2 + float(slack)).sqrt() for size in sizes]


def _excess(vectors: Tensor) -> Tensor:
    return (torch.linalg.vector_norm(vectors, dim=1) - 1).relu()
