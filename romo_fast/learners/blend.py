"""All learners that suit a log, weighed by their held-out errors."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners.constant import Constant
from romo_fast.learners.format1 import Format1
from romo_fast.learners.learner import Belief, Fit, Observations, Predictor, dot
from romo_fast.learners.linear import Linear
from romo_fast.learners.networks import Networks
from romo_fast.learners.process import Process
from romo_fast.learners.product import Product
from romo_fast.learners.quadratic import Quadratic
from romo_fast.learners.radial import Radial
from romo_fast.learners.trees import Trees
from romo_fast.space import Space

# Networks come first, since on a long log they pick the rows that all are checked on.
LEARNERS: dict[str, type[Predictor]] = {
    "networks": Networks,
    "linear": Linear,
    "quadratic": Quadratic,
    "product": Product,
    "radial": Radial,
    "trees": Trees,
}
NEVER_FITTED: dict[str, type[Predictor]] = {"constant": Constant, "format1": Format1}

PARTS = 10  # weights are tried in tenths
EVIDENCE = 0.25  # how much one checked row counts: held-out errors overlap, and are not normal
LEAST_WEIGHT = 0.1  # a learner that would get less is dropped, and costs a search no time
DECISIVE_ROWS = 500  # enough to tell which process is the better
PEERLESS = 4.0  # a learner whose squared error is so many times below all others' stands alone
GROSS = 0.995  # larger errors are capped at this quantile


@dataclass
class Blend(Predictor):
    """A mixture. Its covariance is its leader's, plus the learners' disagreement."""

    predictors: dict[str, Predictor]
    weights: Tensor
    knows_covariance = True

    def mean(self, designs: Tensor) -> Tensor:
        return torch.stack([p.mean(designs) for p in self.predictors.values()], 1) @ self.weights

    def belief(self, designs: Tensor) -> Belief:
        beliefs = {
            name: predictor.belief(designs)
            if name == self.leader
            else Belief(predictor.mean(designs))
            for name, predictor in self.predictors.items()
        }
        means = torch.stack([belief.mean for belief in beliefs.values()], 1)
        mean = means @ self.weights
        return Belief(mean, ((means - mean[:, None]) * self.weights.sqrt(), beliefs[self.leader]))

    def covariance(self, a: Belief, b: Belief) -> Tensor:
        leader = self.predictors[self.leader]
        return dot(a.parts[0], b.parts[0]) + leader.covariance(a.parts[1], b.parts[1])

    @cached_property
    def leader(self) -> str:
        """The heaviest learner that knows its covariance."""
        known = [predictor.knows_covariance for predictor in self.predictors.values()]
        return list(self.predictors)[np.argmax(self.weights.numpy() * known)]

    def relevant(self) -> np.ndarray:
        return np.any([predictor.relevant() for predictor in self.predictors.values()], 0)

    def doubted(self, credence: float, score: float) -> Blend:
        """With the chance that it learned nothing, and that every design has the same score."""
        if 1 - credence < LEAST_WEIGHT:
            return self
        weights = torch.cat([credence * self.weights, self.weights.new_tensor([1 - credence])])
        constant = Constant(self.space, score)
        return Blend(self.space, self.predictors | {"constant": constant}, weights)

    def stored(self) -> dict[str, Any]:
        pairs = zip(self.predictors.items(), self.weights.tolist(), strict=True)
        return {name: {"weight": weight, **p.stored()} for (name, p), weight in pairs}

    @classmethod
    def restore(cls, space: Space, stored: dict[str, Any], device: torch.device) -> Self:
        weights = torch.tensor(
            [part.pop("weight") for part in stored.values()], dtype=torch.float64
        )
        kinds = LEARNERS | NEVER_FITTED
        predictors = {name: kinds[name].restore(space, stored[name], device) for name in stored}
        return cls(space, predictors, weights)


def fit_blend(rows: Observations, names: Iterable[str]) -> tuple[Blend, Tensor, float]:
    """Also each row's held-out prediction or NaN, and the variance that the blend expects of it."""
    fits: dict[str, Fit] = {}
    checked, held_out = torch.arange(len(rows)), rows.scores.new_empty(len(rows), 0)
    for name in names:
        if fit := LEARNERS[name].fit(rows, checked):
            known, fits[name] = fit.held_out.isfinite(), fit
            checked, held_out = checked[known], torch.column_stack([held_out, fit.held_out])[known]
    errors = held_out - rows.scores[checked, None]
    if rows.places is not None:  # what neighbours share, such as drift, is no learner's fault
        errors = errors[rows.places[checked].argsort(stable=True)].diff(dim=0)
    predictors = [fit.predictor for fit in fits.values()]
    weights = _weights(errors, predictors)
    if len(errors) >= DECISIVE_ROWS:  # two processes agree near the log; beyond, the worse misleads
        rivals = torch.tensor([isinstance(predictor, Process) for predictor in predictors])
        pooled, better = weights[rivals].sum(), (weights * rivals).argmax()
        weights = weights * ~rivals
        weights[better] += pooled
    kept = {name: fit for (name, fit), weight in zip(fits.items(), weights, strict=True) if weight}
    blend = Blend(
        rows.space, {name: fit.predictor for name, fit in kept.items()}, weights[weights > 0]
    )
    predicted = torch.full_like(rows.scores, torch.nan)
    predicted[checked] = held_out @ weights
    return blend, predicted, kept[blend.leader].variance


def _weights(errors: Tensor, predictors: list[Predictor]) -> Tensor:
    """The mean of all blends, each by its posterior: near the learners' priors if few rows were
    checked. A learner that knows its covariance always has a part."""
    count, know_covariance = errors.shape[1], torch.tensor([p.knows_covariance for p in predictors])
    cap = errors.abs().amin(1).quantile(GROSS) + 3 * errors.abs().amin(1).square().mean().sqrt()
    errors = errors * (cap / errors.abs().amin(1, keepdim=True)).nan_to_num(1).clamp(max=1)
    least = errors.square().sum(0).sort()
    if (PEERLESS * least.values[0] < least.values[1:]).all() and know_covariance[least.indices[0]]:
        return torch.nn.functional.one_hot(least.indices[0], count).double()
    choices = torch.tensor(list(combinations_with_replacement(range(count), PARTS)))
    blends = torch.nn.functional.one_hot(choices, count).double().mean(1)
    blends = blends[blends[:, know_covariance].sum(1) > 0]
    squares = (blends @ (errors.T @ errors) * blends).sum(1) + 1e-300
    priors = errors.new_tensor([predictor.prior for predictor in predictors])
    multinomial = PARTS * blends @ priors.log() - torch.lgamma(PARTS * blends + 1).sum(1)
    weights = (multinomial - EVIDENCE * len(errors) * squares.log()).softmax(0) @ blends
    kept = weights >= LEAST_WEIGHT
    kept[(weights * know_covariance).argmax()] = True
    return weights * kept / weights[kept].sum()
