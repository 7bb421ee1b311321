"""All that a search knows of a model."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

Slope = Callable[[Tensor], tuple[Tensor, Tensor]]  # from designs to their values and gradients


class Landscape(NamedTuple):
    value: Callable[[Tensor], Tensor]  # (designs, features) -> (designs,), differentiable
    directions: Tensor | None  # (features, count): steps are taken along these, in proportion
    logged: Tensor  # rows to start from
    labels: Tensor
    used: Tensor  # masks the features that the value depends on
    slope: Slope | None = None  # for an ascent's steps, where that is faster than autograd
    roughness: Callable[[Tensor], Tensor] | None = None  # what an ascent to a design must gain


class Objective(Protocol):
    def __call__(self, x: Tensor, rows: Tensor) -> Tensor:
        """The value of some designs, each of which is for one row of a region."""


def value_and_gradient(value: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        values = value(x)
        (gradient,) = torch.autograd.grad(values.sum(), x)
    return values.detach(), gradient


def slope_of(objective: Objective, rows: Tensor) -> Slope:
    return partial(value_and_gradient, partial(objective, rows=rows))
