"""What a design pays for being risky, or too like another."""

from dataclasses import replace

import torch
from torch import Tensor

from romo_fast.learners.outcome import Outcome
from romo_fast.learners.support import Support
from romo_fast.optimize import Objective
from romo_fast.space import Region, Space

FAILURE_COST = 10.0  # in deviations, for a run that is sure to fail
APART = 0.5  # how far, in deviations, an alternative is pushed from the earlier ones
CROWDING_COST, REPEAT_COST, SAME = 20.0, 200.0, 1e-4
ROUGH = 2.0  # times the log's usual noise: chance explains that much near a few rows


def guarded(
    objective: Objective, support: Support, outcomes: list[Outcome], region: Region, weight: float
) -> Objective:
    """Charges for leaving the logged rows, and for runs that may fail."""
    for outcome in outcomes:
        if outcome.failure:
            objective = objective.less(lambda x, _, o=outcome: FAILURE_COST * o.failing(x))  # type: ignore[misc]
    error = max(float(outcome.noise.mean()) for outcome in outcomes) ** 0.5
    amounts = region.free.copy()
    amounts[list(region.levels)] = False  # a few levels lie on no sheet
    if not weight or (cost := support.guard(amounts, error)) is None:
        return objective

    def toll(designs: Tensor) -> Tensor:
        """Where a model cannot follow the logged rows, its gradient is a poor reason to leave."""
        near, noise = support.neighbours(designs), outcomes[0].noise
        return 2 * (noise[near].mean(1) - ROUGH * noise.mean()).relu().sqrt()

    # A row pays nothing for being as unusual as it is, so it has nothing to gain by being less so.
    paid = cost(torch.from_numpy(region.own)) * torch.from_numpy(region.own_is_feasible())
    charged = objective.less(lambda designs, rows: weight * (cost(designs) - paid[rows]).relu())
    return replace(charged, toll=toll, unguarded=objective.value)


def apart(objective: Objective, space: Space, taken: Tensor) -> Objective:
    """Charges for nearing what a row has been given already: (rows, count, columns)."""
    if not taken.numel():
        return objective
    earlier = space.encode(taken.flatten(0, 1)).unflatten(0, taken.shape[:2])

    def cost(designs: Tensor, rows: Tensor) -> Tensor:
        gaps = space.encode(designs)[:, None] - earlier[rows]
        nearest = torch.linalg.vector_norm(gaps, dim=2).amin(1)
        return CROWDING_COST * (1 - nearest / APART).relu() + REPEAT_COST * (nearest < SAME)

    return objective.less(cost)
