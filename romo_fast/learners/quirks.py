"""What is peculiar to one design: the part of its score that no learner explains, and that a
second measurement of it would show again. For a design that was not logged, it counts as noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from romo_fast.learners.learner import Belief, Observations
from romo_fast.space.space import fingerprints

# Without replicates, quirks cannot be told from noise. Between the points of a grid a score is
# often rough, so this share is taken for quirks there, and none elsewhere.
ON_A_GRID = 0.9
GRID_LEVELS = 30  # a column with no more values may be an axis of a grid
MOST_ROWS = 4000  # the best scores of a longer log are mostly luck


class Quirks(NamedTuple):
    """Of the logged designs, sorted by fingerprint. There are none unless the log is a grid.

    A long grid keeps only the mean `trust`, which says how large its quirks are.
    """

    fingerprints: Tensor
    scores: Tensor
    trust: Tensor  # per design: the weight of its own score against the prediction

    @classmethod
    def of(cls, rows: Observations, columns: int, unexplained: float) -> Quirks:
        """`unexplained` is the variance of quirks and noise together."""
        levels = 1 + rows.designs[:MOST_ROWS].sort(0).values.diff(dim=0).gt(0).sum(0)
        on_grid = levels[:columns].max() <= min(GRID_LEVELS, len(rows) * 2 / 3)
        if not on_grid or rows.places is not None:
            return cls.none()
        left = max(unexplained - float(rows.scatter.mean()), 0)
        trust = ON_A_GRID * left / (left + rows.scatter + 1e-300)
        if len(rows) > MOST_ROWS:
            return cls.none()._replace(trust=trust.mean(0, keepdim=True))
        keys, order = torch.from_numpy(fingerprints(rows.designs[:, :columns].numpy())).sort()
        return cls(keys, rows.scores[order], trust[order])

    @classmethod
    def none(cls) -> Quirks:
        return cls(torch.empty(0, dtype=torch.long), *torch.empty(2, 0, dtype=torch.float64))

    def applied(self, designs: Tensor, belief: Belief) -> Belief:
        """A logged design's mean moves towards its own score, and the doubt of it shrinks."""
        if not len(self.scores):
            return belief
        keys = torch.from_numpy(fingerprints(designs.detach().numpy()))
        places = torch.searchsorted(self.fingerprints, keys).clamp(max=len(self.scores) - 1)
        trust = self.trust[places] * (self.fingerprints[places] == keys)
        return Belief(belief.mean.lerp(self.scores[places], trust), (belief, 1 - trust))

    def covariance(
        self, a: Belief, b: Belief, smooth: Callable[[Belief, Belief], Tensor]
    ) -> Tensor:
        if not len(self.scores):
            return smooth(a, b)
        (of_a, a_doubt), (of_b, b_doubt) = a.parts, b.parts
        return a_doubt * b_doubt * smooth(of_a, of_b)

    def unknown(self, belief: Belief) -> Tensor:
        """The variance of each design's own quirk, as a share of the unexplained. One measurement
        does not settle it, since a part of that was noise."""
        if not len(self.scores):
            return self.trust.sum().expand_as(belief.mean)
        doubt = belief.parts[1]
        return doubt * (1 - doubt).where(doubt < 1, self.trust.mean())
