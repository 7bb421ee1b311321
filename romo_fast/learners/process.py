"""Gaussian process regression, for any stationary kernel. A *member* is one choice of the
hyperparameters: a small log has several, drawn from their posterior."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import Any, ClassVar

import torch
from torch import Tensor

from romo_fast.learners import tuning
from romo_fast.learners.learner import BLOCKS, Belief, Fit, Observations, Predictor, dot
from romo_fast.learners.noise import HYPERPARAMETERS, Noise, log_normal

AMPLITUDE = (
    2.0,
    1.5,
)  # the prior of the kernel's variance: its median, and its logarithm's deviation
LEVEL = 1.0  # the prior variance of the scores' overall level
JITTER = 1e-7  # of the amplitude, so that the covariance always factors
SAMPLED_ROWS = 150  # up to so many, the hyperparameters are too uncertain to settle on one choice
CHAINS, WARM_UP, TRAJECTORIES, KEPT = 6, 15, 12, (5, 11)  # each chain gives two members
# A longer log climbs to the posterior's peak: most of the way on few rows, where steps are cheap.
STEPS, FIRST_ROWS, LAST_STEPS = 30, 400, 20
# The cost is cubic. A longer log is sampled, with some places kept for its best rows.
MEAN_ROWS, LONG_LOG_ROWS, COVARIANCE_ROWS = 4000, 2000, 1000
BEST_ROWS = 30
MOST_ROWS = 8000  # beyond, networks do as well alone, unless there is drift or groups to model
CACHED_CELLS = 2**17  # correlations that stay in the processor's cache until they are summed
BLOCK = 1024  # held-out rows that are predicted at once


@dataclass
class Process(Predictor):
    """A subclass says how designs become points, and how points are correlated."""

    view: Any  # what `points` needs
    theta: Tensor  # (members, count): the noise's hyperparameters, the amplitude, the kernel's
    anchors: Tensor  # (rows, width): the points of the rows that it is conditioned on
    coefficients: Tensor  # (members, rows)
    noise: Noise  # of the first anchors, which alone condition the covariance
    knows_covariance = True
    prior = 2.0
    tuning_rows: ClassVar[int]

    @classmethod
    def view_of(cls, rows: Observations) -> tuple[Any, int] | None:
        """The view and the number of the kernel's hyperparameters, if it suits these rows."""
        raise NotImplementedError

    def points(self, designs: Tensor) -> Tensor:
        raise NotImplementedError

    def correlation(self, theta: Tensor, points: Tensor, anchors: Tensor) -> Tensor:
        """(members, points, anchors), given the kernel's own hyperparameters."""
        raise NotImplementedError

    @classmethod
    def fit(cls, rows: Observations, checked: Tensor) -> Fit | None:
        outgrown = len(rows) > MOST_ROWS and rows.places is None
        if outgrown or (suited := cls.view_of(rows)) is None:
            return None
        chosen, noise, nothing = _chosen(rows), Noise.of(rows), rows.scores[:0]
        self = cls(rows.space, suited[0], nothing, nothing, nothing, noise)
        self.anchors, scores = self.points(rows.designs[chosen]).contiguous(), rows.scores[chosen]
        self._tune(rows, chosen[: cls.tuning_rows], HYPERPARAMETERS + 1 + suited[1])
        self.noise = noise.take(chosen[:COVARIANCE_ROWS])
        precision = self._covariance_of(self.theta, noise.take(chosen))
        precision = torch.cholesky_inverse(torch.linalg.cholesky(precision))
        self.coefficients = (precision @ scores).contiguous()
        variances = 1 / precision.diagonal(dim1=1, dim2=2) - noise.take(chosen).own(self.theta)
        held_out = self._held_out(rows, chosen, checked, precision)
        return Fit(self, held_out, float(variances.mean().clamp(min=0)))

    def mean(self, designs: Tensor) -> Tensor:
        size = 1 + CACHED_CELLS // self.coefficients.numel()
        blocks = self.points(designs).split(size)
        return torch.cat([self._members(self._correlated(block)) for block in blocks], 1).mean(0)

    def belief(self, designs: Tensor) -> Belief:
        points = self.points(designs)
        correlation, (whitener, level) = self._correlated(points), self._whitener
        members = self._members(correlation)
        explained = torch.baddbmm(level, correlation[..., : whitener.shape[1]], whitener)
        mean = members.mean(0)
        return Belief(mean, (points, (members - mean).T, explained.transpose(0, 1).flatten(1)))

    def covariance(self, a: Belief, b: Belief) -> Tensor:
        gaps = a.parts[0] - b.parts[0]
        prior = self._prior(self.theta, gaps.flatten(0, -2), torch.zeros_like(self.anchors[:1]))
        between, explained = (dot(a.parts[part], b.parts[part]) for part in (1, 2))
        return (prior.sum(0).view(gaps.shape[:-1]) + between - explained) / len(self.theta)

    def _prior(self, theta: Tensor, points: Tensor, anchors: Tensor) -> Tensor:
        correlation = self.correlation(theta[:, HYPERPARAMETERS + 1 :], points, anchors)
        return torch.addcmul(theta.new_tensor(LEVEL), _amplitude(theta)[..., None], correlation)

    def _correlated(self, points: Tensor) -> Tensor:
        return self.correlation(self.theta[:, HYPERPARAMETERS + 1 :], points, self._by_column)

    @cached_property
    def _by_column(self) -> Tensor:
        """The anchors, laid out as the product kernel reads them."""
        return self.anchors.T.contiguous().T

    def _members(self, correlation: Tensor) -> Tensor:
        return torch.baddbmm(self._weights[1], correlation, self._weights[0])[..., 0]

    def _for_correlations(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """A and b, such that prior @ weights = correlation @ A + b, which saves a pass."""
        return _amplitude(self.theta)[..., None] * weights, LEVEL * weights.sum(1, keepdim=True)

    @cached_property
    def _weights(self) -> tuple[Tensor, Tensor]:
        return self._for_correlations(self.coefficients[..., None])

    def _covariance_of(self, theta: Tensor, noise: Noise) -> Tensor:
        """Of the first anchors' scores, as many as `noise` describes."""
        points = self.anchors[: len(noise.scatter)]
        covariance = noise.added_to(self._prior(theta, points, points), theta)
        covariance.diagonal(dim1=1, dim2=2).add_(JITTER * _amplitude(theta))
        return covariance

    @cached_property
    def _whitener(self) -> tuple[Tensor, Tensor]:
        factor = torch.linalg.cholesky(self._covariance_of(self.theta, self.noise))
        identity = torch.eye(factor.shape[1], dtype=factor.dtype)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        return self._for_correlations(inverse.mT.contiguous())

    def _tune(self, rows: Observations, tuned: Tensor, size: int) -> None:
        def density(some: Tensor) -> tuning.Density:
            return partial(self._density, rows.scores[some, None], self.noise.take(some))

        def on_step() -> None:
            rows.progress("Tuning", next(done), total)

        done, generator = count(1), rows.generator()
        if len(rows) > SAMPLED_ROWS:
            total = STEPS + LAST_STEPS
            near = tuning.peak(
                density(tuned[:FIRST_ROWS]), rows.scores.new_zeros(1, size), STEPS, on_step
            )
            self.theta = tuning.peak(density(tuned), near, LAST_STEPS, on_step)
            return
        total = WARM_UP + TRAJECTORIES * tuning.LEAPS
        scattered = rows.scores.new_empty(CHAINS, size).normal_(0, 0.5, generator=generator)
        starts = tuning.peak(density(tuned), scattered, WARM_UP, on_step)
        drawn = tuning.samples(density(tuned), starts, TRAJECTORIES, generator, on_step)
        self.theta = torch.cat([drawn[at] for at in KEPT])

    def _density(self, scores: Tensor, noise: Noise, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The hyperparameters' log posterior, and its gradient."""
        with torch.enable_grad():
            covariance = self._covariance_of(leaf := theta.detach().requires_grad_(), noise)
        factor, failed = torch.linalg.cholesky_ex(covariance.detach())
        if failed.any():
            factor[failed > 0] = torch.eye(len(scores), dtype=factor.dtype)
        precision = torch.cholesky_inverse(factor).mT
        solved = precision @ scores
        value = -(solved * scores).sum((1, 2)) / 2 - factor.diagonal(0, 1, 2).log().sum(1)
        slope = precision.baddbmm_(solved, solved.mT, beta=-0.5, alpha=0.5)
        (gradient,) = torch.autograd.grad(covariance, leaf, slope)
        value = (value - theta.square().sum(1) / 2).masked_fill(failed > 0, -torch.inf)
        return value, gradient.nan_to_num().masked_fill(failed[:, None] > 0, 0) - theta

    def _held_out(
        self, rows: Observations, chosen: Tensor, checked: Tensor, precision: Tensor
    ) -> Tensor:
        predicted = torch.full_like(rows.scores, torch.nan)

        def predict(wanted: Tensor, coefficients: Tensor) -> None:
            for block in wanted.split(BLOCK):
                prior = self._prior(self.theta, self.points(rows.designs[block]), self.anchors)
                predicted[block] = (prior @ coefficients[..., None]).mean(0)[:, 0]

        if rows.places is None:  # leave one out, and weigh the members as if it had been
            diagonal = precision.diagonal(dim1=1, dim2=2)
            missed = self.coefficients / diagonal
            weights = ((missed * self.coefficients - diagonal.log()) / 2).softmax(0)
            predicted[chosen] = rows.scores[chosen] - (weights * missed).sum(0)
            predict(checked[predicted[checked].isnan()], self.coefficients)
            return predicted[checked]
        folds = rows.folds(BLOCKS)
        for fold in folds.unique():
            inside = folds[chosen] == fold
            pull = torch.linalg.solve(
                precision[:, inside][:, :, inside], self.coefficients[:, inside]
            )
            without = self.coefficients - (precision[:, :, inside] @ pull[..., None])[..., 0]
            predict(checked[folds[checked] == fold], without)
        return predicted[checked]


def _amplitude(theta: Tensor) -> Tensor:
    return log_normal(theta[:, HYPERPARAMETERS, None], AMPLITUDE)


def _chosen(rows: Observations) -> Tensor:
    """The rows to condition on: the best, and then others at random."""
    order = torch.randperm(len(rows), generator=rows.generator())
    best = rows.scores.topk(min(BEST_ROWS, len(rows))).indices
    order = torch.cat([best, order[~torch.isin(order, best)]])
    return order if len(rows) <= MEAN_ROWS else order[:LONG_LOG_ROWS]
