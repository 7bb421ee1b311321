"""A batch of trials, picked one by one from candidates.

Each pick is taken to turn out as predicted. That leaves the predictions as they are, but removes
the doubt near it, so the next pick looks elsewhere.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from romo_fast.learners import Predictor
from romo_fast.objectives.fronts import margin_over
from romo_fast.optimize import Objective

LEAST_NOISE = 1e-4  # of a trial's variance, so that conditioning on it is stable
ALIKE = 0.9  # designs whose errors correlate more are one trial, and wait for all others


def optimistic(merits: list[Predictor], weights: Tensor, boldness: Tensor) -> Objective:
    """For each row, its own mix of the goals, (rows, goals), plus its own number of deviations."""

    def value(designs: Tensor, rows: Tensor) -> Tensor:
        beliefs = [(merit, merit.belief(designs)) for merit in merits]
        hopes = [
            belief.mean + boldness[rows] * merit.deviation(belief) for merit, belief in beliefs
        ]
        return (torch.stack(hopes, 1) * weights[rows]).sum(1)

    def rough(designs: Tensor, rows: Tensor) -> Tensor:
        return (torch.stack([merit.mean(designs) for merit in merits], 1) * weights[rows]).sum(1)

    return Objective(value, rough)


def log_expected_improvement(mean: Tensor, deviation: Tensor, best: Tensor) -> Tensor:
    z = (mean - best) / deviation
    low = z.clamp(-1e3, 5)  # the form below keeps its digits far under the best, and not above it
    tail = torch.log1p(low * math.sqrt(math.pi / 2) * torch.special.erfcx(-low / math.sqrt(2)))
    below = tail - z.square() / 2 - math.log(2 * math.pi) / 2
    return deviation.log() + torch.where(z < 5, below, z.clamp(min=5).log())


class _Doubt:
    """One goal's variance at the candidates, as some of them come to be known."""

    def __init__(self, merit: Predictor, designs: Tensor, noise: float, most: int) -> None:
        self.merit, self.belief, self.noise = merit, merit.belief(designs), noise + LEAST_NOISE
        self.variance = merit.covariance(self.belief, self.belief)
        self.deviation = self.variance.clamp(min=1e-10).sqrt()
        self.factors, self.count = designs.new_empty(most, len(designs)), 0

    def learn(self, design: int) -> Tensor:
        """Returns each candidate's correlation with the design, before any was picked."""
        known = self.factors[: self.count]
        covariance = self.merit.covariance(self.belief, self.belief[[design]])
        shared = covariance - known[:, design] @ known
        self.factors[self.count] = shared / (shared[design].clamp(min=0) + self.noise).sqrt()
        self.variance = self.variance - self.factors[self.count].square()
        self.count += 1
        return covariance / (self.deviation * self.deviation[design])


def pick(
    merits: list[Predictor],
    noises: list[float],
    designs: Tensor,
    charges: Tensor,
    reached: Tensor,
    pending: int,
    count: int,
) -> Iterator[int]:
    """The positions of `count` designs. The first `pending` are under way already.

    `reached` has the logged designs' merits, (designs, goals). One goal is pursued by expected
    improvement, and several by how far a hopeful prediction lies beyond the front.
    """
    doubts = [
        _Doubt(m, designs, noise, pending + count) for m, noise in zip(merits, noises, strict=True)
    ]
    means = torch.stack([doubt.belief.mean for doubt in doubts], 1) - charges[:, None]
    crowding = designs.new_zeros(len(designs))  # how many picks each is like; infinite once picked
    crowding[:pending] = torch.inf
    for turn in range(pending + count):
        chosen = turn
        if turn >= pending:
            deviations = torch.stack([d.variance for d in doubts], 1).clamp(min=1e-10).sqrt()
            if len(merits) == 1:
                worth = log_expected_improvement(means[:, 0], deviations[:, 0], reached.max())
            else:
                worth = margin_over(means + deviations, reached[None])
            crowded = crowding > crowding.min()
            chosen = int(worth.nan_to_num(-1e300).masked_fill(crowded, -torch.inf).argmax())
            yield chosen
        crowding += torch.stack([doubt.learn(chosen) for doubt in doubts]).amin(0) > ALIKE
        crowding[chosen], reached = torch.inf, front_of(torch.cat([reached, means[[chosen]]]))


def front_of(merits: Tensor) -> Tensor:
    """The rows of (designs, goals) that no other beats on every goal."""
    return merits[~(merits[:, None] < merits).all(2).any(1)]
