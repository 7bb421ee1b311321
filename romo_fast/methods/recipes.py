"""The two ways to build and train networks: the paper's, and one that suits ordinary logs."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from romo_fast.methods.adam import Adam
from romo_fast.methods.soap import Soap

SHRINKAGE = 4.0  # the weight decay times the learning rate, summed over a run
SHORTEST_RUN = 100  # steps: a shorter one decays no faster
WARM_UP = 20  # steps
HALVING_EPOCHS = 50


class Recipe(NamedTuple):
    name: str
    logits: bool  # categories enter as Design-Bench's logits, and not one-hot
    projects: bool  # features are put on log scales, clipped and compressed
    activation: Callable[[Tensor], Tensor]
    error: Callable[[Tensor, Tensor], Tensor]
    optimizer: Callable[[list[nn.Parameter], float, int], Adam | Soap]  # at a rate, for some steps
    schedule: Callable[[int, int, int], float]  # from the step, the steps, and those in an epoch
    stops_early: bool  # at the weights of the least held-out error


def _huber(predicted: Tensor, wanted: Tensor) -> Tensor:
    """The mean squared error, growing only linearly past 1."""
    return 2 * nn.functional.huber_loss(predicted, wanted)


def _soap(parameters: list[nn.Parameter], rate: float, steps: int) -> Soap:
    return Soap(parameters, rate, SHRINKAGE / (rate * max(steps, SHORTEST_RUN)))


def _adam(parameters: list[nn.Parameter], rate: float, steps: int) -> Adam:
    return Adam(parameters, rate)


def _up_and_down(step: int, steps: int, per_epoch: int) -> float:
    return min((step + 1) / WARM_UP, 1, 2 * (1 - step / steps))


def _halving(step: int, steps: int, per_epoch: int) -> float:
    return 0.5 ** (step // per_epoch // HALVING_EPOCHS)


ROBUST = Recipe("default", False, True, nn.functional.elu, _huber, _soap, _up_and_down, True)
PUBLISHED = Recipe("paper", True, False, torch.relu, nn.functional.mse_loss, _adam, _halving, False)
RECIPES = {recipe.name: recipe for recipe in (ROBUST, PUBLISHED)}
