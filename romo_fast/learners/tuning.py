"""Hyperparameters from their posterior: its peak, or samples by Hamiltonian Monte Carlo.

They are scaled so that their prior is a standard normal. Each row of `theta` is one chain.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from romo_fast.methods.adam import Adam

Density = Callable[[Tensor], tuple[Tensor, Tensor]]  # each chain's log density and its gradient

RATE = 0.2
LEAPS, FIRST_STEP = 5, 0.15  # of one trajectory
ACCEPTED = 0.7  # the share of trajectories that the step is adapted towards


def peak(density: Density, theta: Tensor, steps: int, on_step: Callable[[], None]) -> Tensor:
    """Each chain's best point along some steps of Adam."""
    best, highest = theta.clone(), torch.full_like(theta[:, 0], -torch.inf)
    optimizer = Adam([theta := theta.clone()], RATE)
    for step in range(steps):
        value, gradient = density(theta)
        best, highest = theta.where((value > highest)[:, None], best), highest.fmax(value)
        optimizer.rate = RATE * min(1, 2 * (1 - step / steps))
        # A gradient of unit length, so that a steep start does not slow the rest.
        optimizer.step([-torch.nn.functional.normalize(gradient, dim=1)])
        on_step()
    return best


def samples(
    density: Density,
    theta: Tensor,
    trajectories: int,
    generator: torch.Generator,
    on_step: Callable[[], None],
) -> list[Tensor]:
    """The chains after each trajectory."""
    (value, gradient), step, found = density(theta), torch.full_like(theta[:, :1], FIRST_STEP), []
    for _ in range(trajectories):
        momentum = torch.empty_like(theta).normal_(generator=generator)
        energy, moved, slope = momentum.square().sum(1) / 2 - value, theta, gradient
        for _ in range(LEAPS):
            momentum = momentum + step / 2 * slope
            moved = moved + step * momentum
            reached, slope = density(moved)
            momentum = momentum + step / 2 * slope
            on_step()
        chance = (energy + reached - momentum.square().sum(1) / 2).exp().nan_to_num().clamp(max=1)
        accepted = torch.empty_like(chance).uniform_(generator=generator) < chance
        theta, gradient = (
            new.where(accepted[:, None], old) for new, old in ((moved, theta), (slope, gradient))
        )
        value, step = reached.where(accepted, value), step * (chance[:, None] - ACCEPTED).exp()
        found.append(theta)
    return found
