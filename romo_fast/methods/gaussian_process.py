"""A Gaussian process for each member. On small or smooth logs it is sharper than a network."""

from typing import NamedTuple

import torch
from torch import Tensor

from romo_fast.methods.adam import Adam
from romo_fast.progress import Progress

TUNING_ROWS, POSTERIOR_ROWS = 400, 1000  # per member, since the cost is cubic
CACHED = 2**18  # covariances that a prediction forms at once
STEPS, RATE = 50, 0.2
COLUMN_PRIOR, FEATURE_PRIOR = 1.0, 0.5  # the deviations of their parts of a log relevance


class GaussianProcess(NamedTuple):
    """Posterior means under a rational quadratic kernel, with a length scale per feature."""

    relevance: Tensor  # (members, 1, width): the inverse length scales
    shape: Tensor  # (members, 1, 1): the larger, the nearer the kernel is to a Gaussian
    anchors: Tensor  # (members, rows, width): training rows, times the relevance
    coefficients: Tensor  # (members, 1, rows)
    level: Tensor  # (members, 1): the prediction far from all rows

    def __call__(self, x: Tensor) -> Tensor:
        """Predictions (members, batch) at (batch, width), or at each member's own rows."""
        left, right = _factors(x * self.relevance, self.anchors, self.shape)
        values, pulls = [], []
        with torch.no_grad():
            weighted = right.mT * self.coefficients * -self.shape
            for block in left.split(1 + CACHED // right[..., 0].numel(), 1):
                base = block.bmm(right.mT)
                covariance = base.log().mul_(-self.shape).exp_()
                values.append(self.coefficients.bmm(covariance.mT)[:, 0])
                if left.requires_grad:
                    pulls.append(weighted.bmm(covariance.div_(base).mT).mT)
        means = torch.cat(values, 1) + self.level
        if not pulls:
            return means
        # Adds zero, with the right gradient. Autograd would keep every covariance, and be slower.
        return means + ((left - left.detach()) * torch.cat(pulls, 1)).sum(2)


def _factors(a: Tensor, b: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    """Rows whose dot products are 1 + |a - b|² / shape."""
    a_part, b_part = (rows.square().sum(-1, keepdim=True) / shape for rows in (a, b))
    left = torch.cat([a * (-2 / shape), 1 + a_part, torch.ones_like(a_part)], -1)
    return left, torch.cat([b, torch.ones_like(b_part), b_part], -1)


def _kernel(rows: Tensor, shape: Tensor) -> Tensor:
    """(1 + |a - b|² / shape) ** -shape, for each pair of rows."""
    left, right = _factors(rows, rows, shape)
    return ((left @ right.mT).log() * -shape).exp()


def fit_gaussian_process(
    x: Tensor, y: Tensor, rows: Tensor, columns: Tensor, progress: Progress
) -> GaussianProcess:
    """`rows` has each member's training rows, shuffled; `columns`, each feature's column."""
    tuning, rows = rows[:, :TUNING_ROWS], rows[:, :POSTERIOR_ROWS]
    relevance, shape, noise = _tune(x[tuning], y[tuning], columns, progress)
    anchors = x[rows] * relevance
    solved = []
    for own, labels, own_shape, own_noise in zip(
        anchors.double(), y[rows], shape, noise, strict=True
    ):
        covariance = _kernel(own, own_shape.double())
        covariance.diagonal().add_(own_noise)
        targets = torch.stack([labels, torch.ones_like(labels)], 1).double()
        solved.append(torch.cholesky_solve(targets, torch.linalg.cholesky(covariance)))
    of_y, of_ones = torch.stack(solved).unbind(-1)
    level = of_y.sum(1, keepdim=True) / of_ones.sum(1, keepdim=True)
    coefficients = (of_y - level * of_ones)[:, None]
    return GaussianProcess(relevance, shape, anchors, coefficients.float(), level.float())


def _tune(
    x: Tensor, y: Tensor, columns: Tensor, progress: Progress
) -> tuple[Tensor, Tensor, Tensor]:
    """The relevance, shape and noise-to-signal ratio of greatest posterior density.

    A feature's log relevance is the sum of a shared part, its column's part and its own.
    """
    members, count, width = x.shape
    groups = int(columns.max()) + 1
    shared = torch.zeros(3, members, 1, 1, requires_grad=True)
    by_column = torch.zeros(members, 1, groups, requires_grad=True)
    by_feature = torch.zeros(members, 1, width, requires_grad=True)
    spread = x.var(1).sum(1).sqrt()[:, None, None].clamp(min=1e-6)
    y = (y - y.mean(1, keepdim=True))[..., None]

    def unpack() -> tuple[Tensor, Tensor, Tensor]:
        relevance = (shared[0] + by_column[..., columns] + by_feature).exp() * 0.6 / spread
        return (
            relevance,
            2 * shared[1].clamp(-3, 2.5).exp(),
            0.1 * (2 * shared[2, :, 0]).exp() + 1e-4,
        )

    optimizer = Adam([shared, by_column, by_feature], RATE)
    for step in range(STEPS):
        optimizer.rate = RATE * min(1, 2 * (1 - step / STEPS))
        relevance, shape, noise = unpack()
        covariance = _kernel(x * relevance, shape)
        with torch.no_grad():  # the likelihood's gradient by the covariance, at the best amplitude
            factor, failed = torch.linalg.cholesky_ex(
                covariance + torch.diag_embed(noise.expand(-1, count))
            )
            if failed.any():
                break
            inverse = torch.cholesky_inverse(factor).mT
            solved = inverse @ y
            variance = (solved * y).mean(1, keepdim=True) + 1e-12
            slope = torch.baddbmm(inverse, solved / variance, solved.mT, beta=0.5, alpha=-0.5)
        fit = (slope * covariance).sum() + (slope.diagonal(dim1=1, dim2=2) * noise).sum()
        prior = (
            0.1 * shared.square().sum()
            + (by_column / COLUMN_PRIOR).square().sum() / 2
            + (by_feature / FEATURE_PRIOR).square().sum() / 2
        )
        optimizer.minimize(fit + prior)
        progress("Tuning", step + 1, STEPS)
    with torch.no_grad():
        return unpack()
