"""A region with its grids and levels relaxed, in deviations: where an ascent may go."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from romo_fast.space.region import Region
from romo_fast.space.space import LARGEST, Space

CLOSE_ENOUGH = 1e-4  # in deviations; `settle` makes the final values exact
ITERATIONS = 100


@dataclass(frozen=True)
class Polytope:
    low: Tensor  # (designs, features); equal to `high` for a fixed feature
    high: Tensor
    matrix: Tensor  # (constraints, features), with rows of unit length
    lower: Tensor  # (designs, constraints)
    upper: Tensor

    @classmethod
    def of(cls, region: Region, space: Space) -> Polytope:
        """Over the standardised numbers. Those in a linear constraint must not be bent."""
        count = len(space.numeric)

        def side(ends: np.ndarray) -> Tensor:
            nearest = torch.from_numpy(region.snap(ends.clip(-1e100, 1e100)))
            return space.standardize(nearest).nan_to_num().clamp(-LARGEST, LARGEST)

        coefficients = region.matrix[:, space.numeric]
        matrix, shift = coefficients * space.scale[:count], coefficients @ space.centre[:count]
        lengths = np.linalg.norm(matrix, axis=1) + 1e-300
        ends = [(end - shift) / lengths for end in (region.lower, region.upper)]
        linear = (torch.from_numpy(part) for part in (matrix / lengths[:, None], *ends))
        return cls(side(region.low), side(region.high), *linear)

    def to(self, device: torch.device) -> Polytope:
        return Polytope(*(part.to(device) for part in vars(self).values()))

    def __getitem__(self, rows: Tensor) -> Polytope:
        return Polytope(
            self.low[rows], self.high[rows], self.matrix, self.lower[rows], self.upper[rows]
        )

    def holding(self, x: Tensor, moving: Tensor) -> Polytope:
        """With all but the moving features held where they are in x."""
        low, high = (torch.where(moving, end, x) for end in (self.low, self.high))
        return Polytope(low, high, self.matrix, self.lower, self.upper)

    def project(self, x: Tensor) -> Tensor:
        """The nearest points, by accelerated ascent on the linear constraints' multipliers."""
        point = x.clamp(self.low, self.high)
        if not len(self.matrix):
            return point
        rate = 1 / (self.matrix @ self.matrix.T).abs().sum(1).max().clamp(min=1)
        multipliers = ahead = torch.zeros_like(self.lower)
        for iteration in range(ITERATIONS):
            pushed = point @ self.matrix.T + ahead / rate
            updated = rate * (pushed - pushed.clamp(self.lower, self.upper))
            if x.is_cpu and (updated - ahead).abs().max() < rate * CLOSE_ENOUGH:
                break  # a GPU would have to wait for this answer
            ahead = updated + iteration / (iteration + 3) * (updated - multipliers)
            multipliers = updated
            point = torch.addmm(x, ahead, self.matrix, alpha=-1).clamp_(self.low, self.high)
        return point
