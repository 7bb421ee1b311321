"""The gain over a row, less some deviations of that gain.

It is 0 at the row itself, so a row stays as it is unless the evidence says otherwise.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners import Belief, Predictor
from romo_fast.optimize import Objective
from romo_fast.space import Region

# In deviations, by the number of ways in which amounts can move: with more, a search finds more of
# the errors, and even one offers it endless designs. Columns that move together are one way.
CAUTION = (0, 1, 4, 12), (0.5, 1.1, 1.2, 2.0)
CREDIBLE = 2.5  # deviations, by which one change must gain to be sure of its place
# In deviations of the scores. A change that is not credible may stay if the log leaves room for a
# LARGE gain, and promises SOME.
LARGE, SOME = 0.4, 0.03


def cautious(merit: Predictor, region: Region) -> Objective:
    """A row that is not complete is no yardstick, and there the design's own deviation counts."""
    before, complete = merit.belief(torch.from_numpy(region.own)), torch.from_numpy(region.complete)
    ways = min(int(region.free.sum()) - len(region.levels), region.dimension)
    caution, doubt = float(np.interp(ways, *CAUTION)), merit.covariance(before, before)

    def value(designs: Tensor, rows: Tensor) -> Tensor:
        after, row = merit.belief(designs), before[rows]
        against = complete[rows] * (doubt[rows] - 2 * merit.covariance(after, row))
        return after.mean - row.mean - caution * _root(merit.covariance(after, after) + against)

    def rough(designs: Tensor, rows: Tensor) -> Tensor:
        return merit.mean(designs) - before.mean[rows]

    return Objective(value, rough, partial(_has_reason, merit))


def plain(merit: Predictor, region: Region) -> Objective:
    """The paper's: the predicted gain, with no caution."""
    before = merit.mean(torch.from_numpy(region.own))

    def value(designs: Tensor, rows: Tensor) -> Tensor:
        return merit.mean(designs) - before[rows]

    return Objective(value, value)


def gain_deviation(merit: Predictor, after: Belief, before: Belief) -> Tensor:
    against = merit.covariance(before, before) - 2 * merit.covariance(after, before)
    return _root(merit.covariance(after, after) + against)


def _root(variance: Tensor) -> Tensor:
    return variance.clamp(min=1e-10).sqrt()


def _has_reason(merit: Predictor, designs: Tensor, others: Tensor) -> Tensor:
    distinct, places = designs.unique_consecutive(return_inverse=True, dim=0)
    after, before = merit.belief(distinct)[places], merit.belief(others)
    gain, deviation = after.mean - before.mean, gain_deviation(merit, after, before)
    return (gain > CREDIBLE * deviation) | ((gain + deviation > LARGE) & (gain > SOME))
