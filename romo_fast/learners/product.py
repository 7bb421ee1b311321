"""A process whose kernel is Π (1 - ρ + ρ k) over the columns.

k compares two numbers smoothly, or two categories for equality. The product holds main effects
and interactions of every order, and a small ρ switches an idle column off.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners.learner import Observations
from romo_fast.learners.process import Process
from romo_fast.retrieval.learner_ops import product_kernel
from romo_fast.space.space import FARTHEST

WIDEST = 300  # columns: each has two hyperparameters to tune
APART = 1e6  # between categories, and from a blank to a number: beyond any kernel's reach
ACTIVE_COLUMNS = 4  # about so many are expected to matter, however wide the log is
SHARE_PRIOR = 1.0, 2.0  # the deviations of logit ρ: of what all columns share, and of one's own
REACH, REACH_PRIOR = 6.0, (0.5, 1.0)  # where k falls to 0, in deviations; and likewise of its log


@dataclass
class Product(Process):
    view: Tensor  # the columns that it uses
    tuning_rows = 600

    @classmethod
    def view_of(cls, rows: Observations) -> tuple[Tensor, int] | None:
        columns = np.flatnonzero(rows.projection.relevant(rows.space))
        return (torch.from_numpy(columns), 2 + 2 * len(columns)) if len(columns) <= WIDEST else None

    def points(self, designs: Tensor) -> Tensor:
        numbers = self.space.standardize(designs).nan_to_num(APART)
        numbers = numbers.clamp(-FARTHEST, FARTHEST).where(numbers != APART, APART)
        if len(self.space.categorical):
            codes = APART * designs.detach().nan_to_num(-1)
            numbers = codes.index_copy(1, torch.from_numpy(self.space.numeric), numbers)
        return numbers if len(self.view) == designs.shape[1] else numbers[:, self.view]

    def correlation(self, theta: Tensor, points: Tensor, anchors: Tensor) -> Tensor:
        width = points.shape[1]
        usual = min(0.0, math.log(ACTIVE_COLUMNS / max(width - ACTIVE_COLUMNS, 1)))
        logits = usual + SHARE_PRIOR[0] * theta[:, :1] + SHARE_PRIOR[1] * theta[:, 2 : 2 + width]
        logs = REACH_PRIOR[0] * theta[:, 1:2] + REACH_PRIOR[1] * theta[:, 2 + width :]
        return product_kernel(
            points, anchors, torch.exp(-logs) / REACH, 0.999999 * logits.sigmoid()
        )

    def relevant(self) -> np.ndarray:
        return np.isin(np.arange(len(self.space.classes)), self.view.numpy())
