"""A process with a rational quadratic kernel on whitened features.

It follows effects that lie across the columns, as when the best settings depend on the conditions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners.learner import Observations
from romo_fast.learners.noise import log_normal
from romo_fast.learners.process import Process
from romo_fast.learners.projection import VERY_WIDE, Projection

SHAPE = 2.0, 1.0  # its log-normal prior. The larger, the nearer the kernel is to a Gaussian.
RELEVANCE = 0.6  # the usual inverse length scale, over the root of the width
# The deviations of its log: of what all features share, and of one's own. The second is small,
# since the product kernel finds single columns, and a free metric overfits.
RELEVANCE_PRIOR = 1.5, 0.3
STRETCH_PRIOR = 0.5  # the deviation of the further power to which the whitening is raised


@dataclass
class Radial(Process):
    view: Projection
    tuning_rows = 1000

    @classmethod
    def view_of(cls, rows: Observations) -> tuple[Projection, int] | None:
        width = rows.projection(rows.features[:1]).shape[1]
        amounts = (
            rows.designs[:1000, rows.space.numeric].sort(0).values.diff(dim=0).gt(0).sum(0) > 1
        )
        if width > VERY_WIDE or amounts.sum() < 2:
            return None
        return rows.projection.whitened(rows.features, rows.space), 3 + width

    def points(self, designs: Tensor) -> Tensor:
        return self.view(self.space.encode(designs)).double()

    def correlation(self, theta: Tensor, points: Tensor, anchors: Tensor) -> Tensor:
        """(1 + distance² / shape) ** -shape"""
        shape = log_normal(theta[:, :1, None], SHAPE)
        logs = RELEVANCE_PRIOR[0] * theta[:, 1:2] + RELEVANCE_PRIOR[1] * theta[:, 3:]
        scales = logs.exp()[:, None] * (RELEVANCE / points.shape[1] ** 0.5) * shape.rsqrt()
        if self._whitening:
            logs, axes = self._whitening
            stretch = (axes * (STRETCH_PRIOR * theta[:, 2:3, None] * logs).exp()) @ axes.T * scales
            a, b = points @ stretch, anchors @ stretch
        else:
            a, b = points * scales, anchors * scales
        a_squares, b_squares = (side.square().sum(2, keepdim=True) for side in (a, b))
        left = torch.cat([-2 * a, 1 + a_squares, torch.ones_like(a_squares)], 2)
        right = torch.cat([b, torch.ones_like(b_squares), b_squares], 2)
        return ((left @ right.mT).log() * -shape).exp_()

    @cached_property
    def _whitening(self) -> tuple[Tensor, Tensor] | None:
        """Its eigenvalues' logarithms and its axes, if the view is a whitening."""
        basis, rest = self.view.basis.double(), self.anchors.shape[1] - self.view.basis.shape[1]
        if not len(basis) or len(basis) != basis.shape[1]:
            return None
        sizes, axes = torch.linalg.eigh(torch.block_diag(basis, torch.eye(rest, dtype=basis.dtype)))
        return sizes.clamp(min=1e-3).log(), axes

    def relevant(self) -> np.ndarray:
        return self.view.relevant(self.space)
