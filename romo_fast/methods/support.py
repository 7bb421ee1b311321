"""How far designs lie from the logged rows, by two measures that retrieval gives.

The *residual* is what the ridge aggregate of a design's neighbours cannot rebuild. It grows when
the design leaves the sheet that the data lie on. The *offset* is the way from the neighbours'
centre to the design. It also grows along that sheet, in its holes and past its edge. Each is judged
against its usual size among the logged rows themselves.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from romo_fast.methods.device import seeded
from romo_fast.methods.memory import Memory, UncheckedRidge
from romo_fast.methods.projection import Projection, principal_axes

SAMPLE = 2048  # logged rows that stand for the log's geometry
USUAL = 0.9  # the quantile of their measures that counts as usual
SLACK = 0.05  # in deviations per feature: so little is usual in any log
CATEGORY_SLACK = 2.0  # squared: so is one category that no neighbour has
RESIDUAL_COST = 3.0  # in the labels' deviations, for each usual residual beyond the first


class Support:
    def __init__(
        self, logged: Tensor, projection: Projection, memory: Memory, ridge: float
    ) -> None:
        self.logged, self.projection, self.memory = logged, projection, memory
        self.rebuild = UncheckedRidge(ridge, "affine")
        self.numeric = ((logged != 0) & (logged != 1)).any(0)
        x, z = logged[:SAMPLE], memory.rows[:SAMPLE]
        ids = memory.neighbours(z)
        self._residuals, self._offsets = self._residual(x, z, ids), self._offset(x, ids)

    def remoteness(self, x: Tensor, z: Tensor, ids: Tensor) -> Tensor:
        """The larger measure, in usual sizes, and at least 1. `z` is x projected."""
        every = self.projection.used(x)
        residual = self._residual(x, z, ids) * self._weights(self._residuals, every)
        offset = self._offset(x, ids) * self._weights(self._offsets, every)
        return torch.maximum(residual.norm(dim=1), offset.norm(dim=1)).clamp(min=1)

    def guard(self, free: Tensor, error: float) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        """What a search must pay for a design, given (x, z, ids). A usual design is free.

        Leaving the sheet is always costly, since the log can say nothing of what lies there. An
        offset costs in proportion to the model's held-out `error`: an accurate model may go far.
        """
        numbers = free & self.numeric
        # Numbers and categories are judged apart, so that neither's scatter hides the other's.
        kinds = [mask for mask in (numbers, free & ~self.numeric) if mask.any()]
        of_residual = [self._weights(self._residuals, mask) for mask in kinds]
        of_offset = self._weights(self._offsets, numbers) if numbers.any() else None

        def cost(x: Tensor, z: Tensor, ids: Tensor) -> Tensor:
            residual = self._residual(x, z, ids)
            squares = sum(
                (_excess(residual * w).square() for w in of_residual), x.new_zeros(len(x))
            )
            total = (1 + RESIDUAL_COST**2 * squares).sqrt() - 1
            if of_offset is None:
                return total
            return total + error * _excess(self._offset(x, ids) * of_offset)

        return cost

    def directions(self, free: Tensor, smooth: Tensor) -> Tensor | None:
        """(features, count): how the smooth features vary in the log when the fixed ones do not.

        None if they vary in more ways than are worth listing.
        """
        generator = seeded(0)
        rows = self.projection.clip(self.logged[:SAMPLE])
        rows = rows - rows.mean(0)
        moving, given = rows[:, smooth], rows[:, ~free & self.projection.used(rows)]
        if given.numel():
            axes, variances = principal_axes(given, min(128, 1 + len(rows) // 8), generator)
            whitened = given @ axes / (variances + 1e-3).sqrt()
            moving = moving - whitened @ (whitened.T @ moving) / len(rows)
        axes, variances = principal_axes(moving, 256, generator)
        if variances.sum() < 0.5 * moving.square().mean(0).sum():
            return None
        directions = rows.new_zeros(len(free), len(variances))
        directions[smooth] = axes * (variances + 1e-3).sqrt()
        return directions

    def _residual(self, x: Tensor, z: Tensor, ids: Tensor) -> Tensor:
        rebuilt, _ = self.rebuild(z, self.memory.rows, self.memory.labels, ids)
        return x - self.projection.lift(rebuilt)

    def _offset(self, x: Tensor, ids: Tensor) -> Tensor:
        return x - torch.nn.functional.embedding_bag(ids, self.logged, mode="mean")

    def _weights(self, sample: Tensor, mask: Tensor) -> Tensor:
        """Per feature: what makes a usual vector's length 1 within the mask, and 0 outside it."""
        usual = (sample * mask).norm(dim=1).quantile(USUAL)
        slack = SLACK**2 * mask.sum() + CATEGORY_SLACK * (mask & ~self.numeric).any()
        return mask / (usual**2 + slack).sqrt()


def _excess(vectors: Tensor) -> Tensor:
    return (torch.linalg.vector_norm(vectors, dim=1) - 1).relu()
