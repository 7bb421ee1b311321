"""Gradient ascent within a polytope."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from romo_fast.optimize.polytope import Polytope

Slope = Callable[[Tensor], tuple[Tensor, Tensor]]  # from points to their values and gradients
State = tuple[Tensor, Tensor, Tensor]  # the points, and the best points so far with their values
Step = Callable[..., State]  # from a size and a state

MOMENTUM = 0.6
PROBE = 0.02  # the length of the trial step that finds which directions the constraints leave open


def value_and_gradient(value: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient is zero if the function has none."""
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        values = value(x)
        (gradient,) = torch.autograd.grad(values.sum() + 0 * x.sum(), x)
    return values.detach(), gradient


def ascend(
    slope: Slope,
    x: Tensor,
    polytope: Polytope,
    sizes: Iterable[float],
    on_step: Callable[[Tensor], None],
    heading: Callable[[Tensor, Tensor], Tensor] = lambda x, gradient: gradient,
    runner: Callable[[Step], Step] = lambda step: step,
) -> tuple[Tensor, Tensor]:
    """Step by each size times heading(x, gradient). Returns each path's best point and value.

    The `runner` may stand in for the step, and reuse its tensors: `on_step` copies what it keeps.
    """

    @runner
    def step(size: float | None, x: Tensor, best: Tensor, best_values: Tensor) -> State:
        values, gradient = slope(x)
        best = torch.where((values > best_values)[:, None], x, best)
        if size is not None:
            x = polytope.project(torch.add(x, heading(x, gradient.nan_to_num()), alpha=size))
        return x, best, torch.fmax(values, best_values)

    state: State = x, x, torch.full_like(x[:, 0], -torch.inf)
    for size in sizes:
        state = step(size, *state)
        on_step(state[0])
    return step(None, *state)[1:]


class Steering:
    """A heading of unit length, as measured along some directions, with momentum.

    So columns that move together in the log move together in a step.
    """

    def __init__(self, polytope: Polytope, directions: Tensor | None) -> None:
        self.polytope, self.directions = polytope, directions
        self.velocity: Tensor | float = 0.0

    def __call__(self, x: Tensor, gradient: Tensor) -> Tensor:
        gradient = _unit(gradient * (self.polytope.low < self.polytope.high))
        open_part = self.polytope.project(torch.add(x, gradient, alpha=PROBE)) - x
        along = open_part if self.directions is None else open_part @ self.directions
        self.velocity = MOMENTUM * self.velocity + (1 - MOMENTUM) * _unit(along)
        return self.velocity if self.directions is None else self.velocity @ self.directions.T


def _unit(rows: Tensor) -> Tensor:
    return torch.nn.functional.normalize(rows, dim=1)
