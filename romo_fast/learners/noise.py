"""What disturbs a measurement: its own error, slow drift, and an offset that a group shares.

Since drift is noise, a setting gets no credit for having wandered along with it.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from romo_fast.learners.learner import Observations

# Log-normal priors: the median, and the deviation of the logarithm. Scores have variance 1.
ERROR, OFFSET, DRIFT, MEMORY = (0.03, 2.0), (0.1, 2.0), (0.1, 2.0), (0.3, 1.5)
HYPERPARAMETERS = 4


class Noise(NamedTuple):
    """Of some rows. `times` and `groups` are empty if the rows have none."""

    scatter: Tensor
    times: Tensor
    groups: Tensor

    @classmethod
    def of(cls, rows: Observations) -> Noise:
        optional = (rows.scores[:0] if part is None else part for part in (rows.times, rows.groups))
        return cls(rows.scatter, *optional)

    def take(self, rows: Tensor) -> Noise:
        return Noise(*(part[rows] if len(part) else part for part in self))

    def own(self, theta: Tensor) -> Tensor:
        """(members, rows): the variance that a row shares with no other."""
        return self.scatter + log_normal(theta[:, :1], ERROR)

    def added_to(self, covariance: Tensor, theta: Tensor) -> Tensor:
        """`covariance` is (members, rows, rows), and may be overwritten."""
        _, offset, drift, memory = theta[:, :HYPERPARAMETERS, None, None].unbind(1)
        if len(self.groups):
            covariance += log_normal(offset, OFFSET) * (self.groups[:, None] == self.groups)
        if len(self.times):
            apart = (self.times[:, None] - self.times).abs()
            covariance += log_normal(drift, DRIFT) * torch.exp(-apart / log_normal(memory, MEMORY))
        covariance.diagonal(dim1=1, dim2=2).add_(self.own(theta))
        return covariance


def log_normal(standard: Tensor, prior: tuple[float, float]) -> Tensor:
    return prior[0] * (prior[1] * standard).exp()
