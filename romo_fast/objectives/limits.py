"""Limits on outcomes: the chance that they hold, and a charge for making it too small.

A limit binds an outcome's true mean. Against `old(...)`, the errors that a design shares with its
row cancel, so a row that stays as it is keeps such a limit for certain.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from statistics import NormalDist

import torch
from torch import Tensor

from romo_fast.learners import Belief
from romo_fast.learners.outcome import Outcome
from romo_fast.objectives.aims import propagate
from romo_fast.optimize import Objective
from romo_fast.space import Region
from romo_fast.space.expressions import And, Comparison, Condition, Leaf, Values
from romo_fast.space.rules import Predicted, has_outcomes

# The chance with which all limits together should hold. A large gain may buy a little less.
KEPT, LEAST_KEPT = 0.9, 0.8
RISK_COST = 4.0  # in deviations of the goal, for each unit of chance below KEPT
SHORTFALL_COST = 30.0  # for each deviation of an outcome, so that no gain is worth falling short
BREACH_COST = 3.0  # for falling short of LEAST_KEPT at all
CERTAIN = 1e-4  # in an outcome's deviations: so little doubt is only rounding


class OutcomeLimits:
    """A region's conditions on outcomes."""

    def __init__(self, outcomes: list[Outcome], region: Region) -> None:
        self.outcomes, self.region, self.whole = outcomes, region, And(region.outcome_limits)
        self.leaves = [leaf for leaf in self.whole.leaves() if isinstance(leaf, Predicted)]
        self.each = LEAST_KEPT ** (1 / len(region.outcome_limits))
        own = torch.from_numpy(region.own)
        self.old = {leaf: outcomes[leaf.outcome].belief(own) for leaf in self.leaves if leaf.old}

    def chance(self, designs: Tensor, rows: Tensor) -> Tensor:
        return self._judge(self.whole, designs, rows, self._beliefs(designs, rows))[0]

    def charged(self, objective: Objective) -> Objective:
        def cost(designs: Tensor, rows: Tensor) -> Tensor:
            chance, shortfall = self._judge(self.whole, designs, rows, self._beliefs(designs, rows))
            risk = RISK_COST * (KEPT - chance).relu()
            return risk + SHORTFALL_COST * shortfall + BREACH_COST * (shortfall > 0)

        return replace(objective.less(cost), toll=None)

    def _beliefs(self, designs: Tensor, rows: Tensor) -> dict[Leaf, Belief]:
        return {
            leaf: self.old[leaf][rows] if leaf.old else self.outcomes[leaf.outcome].belief(designs)
            for leaf in self.leaves
        }

    def _judge(
        self, condition: Condition, designs: Tensor, rows: Tensor, beliefs: dict[Leaf, Belief]
    ) -> tuple[Tensor, Tensor]:
        """The chance that it holds, and by how many deviations it falls short of being safe."""
        if not has_outcomes(condition):
            holds = self.region.holds(condition, designs, rows).double()
            return holds, 1 - holds
        if isinstance(condition, Comparison):
            return self._compare(condition, designs, rows, beliefs)
        judged = [self._judge(part, designs, rows, beliefs) for part in condition.parts]  # type: ignore[arg-type]
        chances, shortfalls = (torch.stack(part) for part in zip(*judged, strict=True))
        if isinstance(condition, And):
            return chances.prod(0), shortfalls.sum(0)
        return 1 - (1 - chances).prod(0), shortfalls.amin(0)

    def _compare(
        self, comparison: Comparison, designs: Tensor, rows: Tensor, beliefs: dict[Leaf, Belief]
    ) -> tuple[Tensor, Tensor]:
        leaves = [leaf for leaf in comparison.leaves() if isinstance(leaf, Predicted)]
        outcomes = [self.outcomes[leaf.outcome] for leaf in leaves]
        tests_label = comparison.relation in ("==", "!=")  # comparing its probability with 1

        def difference(scores: Sequence[Tensor]) -> Tensor:
            def lookup(leaf: Leaf) -> Values:
                if not isinstance(leaf, Predicted):
                    return self.region.look_up(designs, rows, leaf)
                return self.outcomes[leaf.outcome].scale.to_values(scores[leaves.index(leaf)])

            for side, (one, other) in (1, comparison.parts), (-1, comparison.parts[::-1]):
                if (
                    isinstance(one, Predicted) and not tests_label
                ):  # its errors are normal as scores
                    scale, score = self.outcomes[one.outcome].scale, scores[leaves.index(one)]
                    limit = scale.threshold(other.evaluate(lookup) + torch.zeros_like(score))
                    return side * scale.sign * (score - limit)
            return comparison.difference.evaluate(lookup)

        means = [beliefs[leaf].mean for leaf in leaves]
        if tests_label:
            chance = 1 + difference(means) if comparison.relation == "==" else -difference(means)
            return chance, (self.each - chance).relu()
        deviations = [o.deviation(beliefs[leaf]) for o, leaf in zip(outcomes, leaves, strict=True)]
        slopes = propagate(difference, means, deviations)[1]
        variance = sum(
            slopes[i] * slopes[j] * outcomes[i].covariance(beliefs[a], beliefs[b])
            for (i, a), (j, b) in product(enumerate(leaves), repeat=2)
            if a.outcome == b.outcome
        )
        # How much the comparison moves when each outcome moves by a deviation of the log.
        sizes = propagate(difference, means, [torch.ones_like(mean) for mean in means])[1]
        unit = torch.stack(sizes).detach().norm(dim=0) + 1e-300
        margin = difference(means) / unit * (1 if ">" in comparison.relation else -1)
        margin = margin.nan_to_num(-1 / CERTAIN, 1 / CERTAIN, -1 / CERTAIN)
        deviation = (variance / unit / unit).nan_to_num().clamp(min=CERTAIN**4).sqrt()
        slack = CERTAIN * ("=" in comparison.relation) * (deviation < 10 * CERTAIN)
        margin, deviation = margin + slack, deviation.where(deviation >= 10 * CERTAIN, CERTAIN**2)
        chance = (1 + torch.erf(margin / deviation / math.sqrt(2))) / 2
        return chance, (NormalDist().inv_cdf(self.each) * deviation - margin).relu()
