"""Bayesian ridge regression on every feature. It finds many small effects that add up."""

from dataclasses import dataclass

import torch
from torch import Tensor

from romo_fast.learners.learner import BLOCKS, Belief, Fit, Observations, Predictor
from romo_fast.space.space import FARTHEST

PENALTIES = -6, 3, 46  # powers of ten of the mean eigenvalue: the lowest, the highest, how many
FULL_COVARIANCE = 512  # features, beyond which the weights' errors are taken to be independent
BLOCK_CELLS = 2**22


@dataclass
class Linear(Predictor):
    centre: Tensor  # (terms,)
    weights: Tensor
    level: float
    spread: Tensor  # a root of the weights' covariance: (features, factors), or its diagonal
    knows_covariance = True
    prior = 0.3  # its best design is always a corner

    @classmethod
    def fit(cls, rows: Observations, checked: Tensor) -> Fit | None:
        terms = cls.terms(rows.features)
        blocks = terms.split(1 + BLOCK_CELLS // terms.shape[1])
        centre = torch.stack([b.clamp(-FARTHEST, FARTHEST).sum(0) for b in blocks]).sum(0)
        centre /= len(rows)
        x, level = _centred(terms, centre), float(rows.scores.mean())
        y = rows.scores - level
        axes, squares = _singular(x)
        along = _product(x, y[:, None].float())[:, 0] @ axes.double()
        penalty, noise = _likeliest(squares, along, y)
        weights = axes.double() @ (along / (squares + penalty))

        factors = (axes * (squares + penalty).rsqrt().float()).contiguous()
        leverage = (x[checked] @ factors).double().square().sum(1) + 1 / len(x)
        if rows.places is None:
            missed = y[checked] - x[checked].double() @ weights
            held_out = rows.scores[checked] - missed / (1 - leverage).clamp(min=1e-6)
        else:
            held_out = _by_blocks(x @ axes, rows.scores, rows.folds(BLOCKS), penalty)[checked]
        variance = noise * float(leverage.mean() / (1 - leverage.mean()).clamp(min=1e-6))
        if x.shape[1] <= min(FULL_COVARIANCE, len(squares)):
            spread = factors * noise**0.5
        else:
            totals = x.square_().sum(0)
            spread = (totals + penalty).rsqrt()
            spread *= (variance * len(x) / (spread.square() @ totals + 1e-12)).sqrt()
        return Fit(cls(rows.space, centre, weights.float(), level, spread), held_out, variance)

    def mean(self, designs: Tensor) -> Tensor:
        return self._mean(self._encoded(designs))

    def belief(self, designs: Tensor) -> Belief:
        x = self._encoded(designs)
        factors = x @ self.spread if self.spread.ndim == 2 else x * self.spread
        return Belief(self._mean(x), (factors.double(),))

    @staticmethod
    def terms(features: Tensor) -> Tensor:
        return features

    def _encoded(self, designs: Tensor) -> Tensor:
        return _centred(self.terms(self.space.encode(designs)), self.centre)

    def _mean(self, x: Tensor) -> Tensor:
        return (x @ self.weights).double() + self.level


def _centred(features: Tensor, centre: Tensor) -> Tensor:
    return features.clamp(-FARTHEST, FARTHEST).sub_(centre)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ b, with the blocks of rows summed in float64."""
    total = a.new_zeros(a.shape[1], b.shape[1], dtype=torch.float64)
    for left, right in zip(a.split(2048), b.split(2048), strict=True):
        total += left.T @ right
    return total


def _singular(x: Tensor) -> tuple[Tensor, Tensor]:
    """The right singular vectors and the squared singular values, by the smaller Gram matrix."""
    side = x if len(x) > x.shape[1] else x.T
    gram = _product(side, side)
    squares, vectors = torch.linalg.eigh(gram.float() if len(gram) > FULL_COVARIANCE else gram)
    squares, vectors = squares.double().clamp(min=0), vectors.float()
    if side is x:
        return vectors, squares
    real = squares > 1e-6 * squares.max()
    return (x.T @ vectors[:, real]).mul_(squares[real].rsqrt().float()), squares[real]


def _likeliest(squares: Tensor, along: Tensor, y: Tensor) -> tuple[float, float]:
    """The penalty and the noise's variance of the greatest marginal likelihood."""
    penalties = (squares.mean() + 1e-12) * torch.logspace(*PENALTIES, dtype=torch.float64)[:, None]
    left = (y @ y - (along.square() / (squares + penalties)).sum(1)).clamp(min=1e-6 * len(y))
    surprise = (len(y) - 1) * left.log() + (squares / penalties).log1p().sum(1)
    best = surprise.argmin()
    return float(penalties[best]), float(left[best]) / (len(y) - 1)


def _by_blocks(x: Tensor, y: Tensor, folds: Tensor, penalty: float) -> Tensor:
    """Each fold's predictions by the others."""
    x = torch.nn.functional.pad(x, (0, 1), value=1)
    gram, moments = _product(x, x), _product(x, y[:, None].float())
    gram.diagonal()[:-1] += penalty
    predicted = torch.empty_like(y)
    for inside in (folds == fold for fold in folds.unique()):
        own = x[inside]
        rest = moments - _product(own, y[inside, None].float())
        weights = torch.linalg.solve_ex(gram - _product(own, own), rest).result
        predicted[inside] = (own @ weights.float())[:, 0].double()
    return predicted
