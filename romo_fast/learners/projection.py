"""What smooth learners see of the features: gross outliers clipped, and wide logs made narrow."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from romo_fast.optimize.axes import principal_axes
from romo_fast.space import Space
from romo_fast.space.space import FARTHEST

WIDE = 48  # numeric columns, from which they may be compressed
COMPONENTS = 128
EXPLAINED = 0.9  # the share of the variance that the components must hold
WEAKEST = 0.25  # times a column's mean variance: a weaker component is noise
LONE_COLUMNS = 16  # the most that get an axis of their own beside the components
SAMPLE = 4096
VERY_WIDE, ROWS_PER_FEATURE = 256, 20  # a log that is wider, and has fewer rows, is screened
FALSE_ALARMS = 0.01  # the share of logs in which screening picks a column by chance
WHITENING_FLOOR = 0.01  # added to each variance, so that no direction is stretched over tenfold


class Projection(NamedTuple):
    """The first `len(basis)` features are centred and multiplied by it. The others pass through."""

    farthest: float  # where features are clipped
    centre: Tensor
    basis: Tensor  # (leading features, components)

    def __call__(self, x: Tensor) -> Tensor:
        x, count = x.clamp(-self.farthest, self.farthest), len(self.basis)
        if not count:
            return x
        return torch.cat([(x[:, :count] - self.centre) @ self.basis, x[:, count:]], 1)

    def relevant(self, space: Space) -> np.ndarray:
        """Per column: whether it is seen at all."""
        seen = np.ones(len(space.columns), bool)
        seen[: len(self.basis)] = self.basis.any(1).numpy()
        return np.bincount(space.columns, seen) > 0

    def whitened(self, x: Tensor, space: Space) -> Projection:
        """With the numbers uncorrelated (ZCA), unless they are compressed already or too many.

        Where settings follow the conditions, this brings out how they depart from the usual.
        """
        count = len(space.numeric)
        if len(self.basis) or not 1 < count <= min(VERY_WIDE, len(x) / 4):
            return self
        sample = self(x[:: 1 + len(x) // (4 * SAMPLE), :count]).double()
        variances, axes = torch.linalg.eigh(sample.T.cov())
        basis = axes * (variances + WHITENING_FLOOR).rsqrt() @ axes.T
        return Projection(self.farthest, sample.mean(0).float(), basis.float())


def no_projection(farthest: float = torch.finfo(torch.float32).max) -> Projection:
    return Projection(farthest, *(torch.empty(s, dtype=torch.float32) for s in ((0,), (0, 0))))


def fit_projection(x: Tensor, y: Tensor, space: Space, generator: torch.Generator) -> Projection:
    """Of a wide log: its numbers' few principal components, or a few relevant columns, or all."""
    plain, count = no_projection(FARTHEST), len(space.numeric)
    if x.shape[1] < WIDE:
        return plain
    rows = torch.randperm(len(x), generator=generator)[:SAMPLE]
    sample = plain(x[rows])
    centre = sample.mean(0)
    sample -= centre
    axes = _components(sample[:, :count], generator) if count >= WIDE else None
    if axes is None and x.shape[1] > max(VERY_WIDE, len(x) / ROWS_PER_FEATURE):
        axes = _screened(sample, y[rows], torch.from_numpy(space.columns))
    if axes is None:
        return plain
    # Strong components shrink to unit size; weak ones are not blown up.
    sizes = (sample[:, : len(axes)] @ axes).std(0).clamp(min=1)
    return Projection(FARTHEST, centre[: len(axes)], (axes / sizes).contiguous())


def _components(sample: Tensor, generator: torch.Generator) -> Tensor | None:
    """A feature that the components miss, such as one condition beside hundreds of weights that
    move together, gets an axis of its own."""
    total = sample.square().mean(0)
    count = min(COMPONENTS, len(total) // 3, 1 + len(sample) // 4)
    axes, variances = principal_axes(sample, count, generator)
    if variances.sum() < EXPLAINED * total.sum():
        return None
    axes = axes[:, variances > WEAKEST * total.mean()]
    missed = (sample - sample @ axes @ axes.T).square().mean(0) / (total + 1e-12)
    lone = missed.topk(LONE_COLUMNS).indices
    return torch.linalg.qr(torch.cat([axes, _unit_axes(lone[missed[lone] > 0.5], len(total))], 1)).Q


def _screened(sample: Tensor, y: Tensor, columns: Tensor) -> Tensor | None:
    """The columns that clearly go with the score, if the others together show no sign of doing so.

    They are picked one by one against what the earlier ones leave. The bar is so high that the
    choice does not flatter the held-out error.
    """
    width = sample.shape[1]
    terms = torch.cat([sample, sample.square()], 1)
    terms = torch.nn.functional.normalize(terms.sub_(terms.mean(0)), dim=0, out=terms)
    bar = float(torch.special.ndtri(y.new_tensor(FALSE_ALARMS / (4 * width)))) ** 2
    left, squares = y - y.mean(), terms.square()
    chosen: list[int] = []
    while len(chosen) <= COMPONENTS:
        # Each term's squared score, with a variance that allows for rare levels and heavy tails.
        scores = (left @ terms).square() / (left.square() @ squares + 1e-12)
        if scores.max() < bar:
            break
        chosen.append(int(scores.argmax()))
        span = torch.linalg.qr(terms[:, chosen]).Q
        left = left - span @ (left @ span)
    if not 0 < len(chosen) <= COMPONENTS or scores[:width].sum() > width + 4 * (2 * width) ** 0.5:
        return None
    kept = torch.isin(columns, columns[torch.tensor(chosen) % width])
    return _unit_axes(kept.nonzero()[:, 0], width)


def _unit_axes(features: Tensor, width: int) -> Tensor:
    return (torch.arange(width)[:, None] == features).float()
