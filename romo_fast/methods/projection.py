"""What the networks see of the features: gross outliers clipped, and wide logs made narrow."""

from typing import NamedTuple

import torch
from torch import Tensor

FARTHEST = 8.0  # standard deviations
WIDE = 48  # features
COMPONENTS = 128
EXPLAINED = 0.9  # the share of the variance that the components must hold
SAMPLE = 4096
VERY_WIDE = 256  # features, beyond which a log of few rows is screened


class Projection(NamedTuple):
    clips: bool
    centre: Tensor  # (features,)
    basis: Tensor  # (features, components) with orthogonal columns; empty if nothing is compressed
    inverse: Tensor  # (components, features)

    def __call__(self, x: Tensor) -> Tensor:
        x = self.clip(x)
        return (x - self.centre) @ self.basis if self.basis.numel() else x

    def clip(self, x: Tensor) -> Tensor:
        return x.clamp(-FARTHEST, FARTHEST) if self.clips else x

    def used(self, x: Tensor) -> Tensor:
        """Masks the features of x that are seen at all."""
        return self.basis.any(1) if self.basis.numel() else x.new_ones(x.shape[1], dtype=torch.bool)

    def lift(self, z: Tensor) -> Tensor:
        """Back to the features."""
        return torch.addmm(self.centre, z, self.inverse) if self.basis.numel() else z


def no_projection(clips: bool = False) -> Projection:
    return Projection(clips, torch.empty(0), torch.empty(0), torch.empty(0))


def principal_axes(rows: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Up to `count` leading axes (width, count) of centred rows, and the variances along them."""
    if rows.shape[1] > 2 * count:  # subspace iteration from a random start
        span = torch.randn(rows.shape[1], count + 8, generator=generator)
        for _ in range(3):
            span = torch.linalg.qr(rows.T @ (rows @ span)).Q
    else:
        span = torch.eye(rows.shape[1])
    inside = (rows @ span).double()
    variances, axes = torch.linalg.eigh(inside.T @ inside / len(rows))
    return span @ axes.flip(1)[:, :count].float(), variances.flip(0)[:count].clamp(min=0).float()


def fit_projection(x: Tensor, y: Tensor, columns: Tensor, generator: torch.Generator) -> Projection:
    """Of a wide log: a few principal components, or else a few relevant columns, or else all."""
    plain = no_projection(clips=True)
    if x.shape[1] < WIDE:
        return plain
    rows = torch.randperm(len(x), generator=generator)[:SAMPLE]
    sample = plain(x[rows])
    centre = sample.mean(0)
    sample = sample - centre
    axes = _components(sample, generator)
    if axes is None and x.shape[1] > max(VERY_WIDE, len(x) / 20):
        axes = _relevant(sample, y[rows], columns)
    if axes is None:
        return plain
    # Strong components shrink to unit size; weak ones are not blown up.
    sizes = (sample @ axes).std(0).clamp(min=1)
    return Projection(True, centre, (axes / sizes).contiguous(), (axes * sizes).T.contiguous())


def _components(sample: Tensor, generator: torch.Generator) -> Tensor | None:
    """A feature that the components miss, such as one condition beside hundreds of weights that
    move together, gets an axis of its own."""
    total = sample.square().mean(0)
    count = min(COMPONENTS, len(total) // 3, 1 + len(sample) // 4)
    axes, variances = principal_axes(sample, count, generator)
    if variances.sum() < EXPLAINED * total.sum():
        return None
    axes = axes[:, variances > 0.25 * total.mean()]  # weaker ones are noise
    missed = (sample - sample @ axes @ axes.T).square().mean(0) / (total + 1e-12)
    lone = missed.topk(16).indices
    return torch.linalg.qr(torch.cat([axes, _unit_axes(lone[missed[lone] > 0.5], len(total))], 1)).Q


def _relevant(sample: Tensor, y: Tensor, columns: Tensor) -> Tensor | None:
    """The columns that clearly go with the label, if the others together show no sign of doing so.

    They are picked one by one against what the earlier ones leave. The bar is so high that chance
    passes it in one log of a hundred, so the choice does not flatter the held-out error.
    """
    width = sample.shape[1]
    terms = torch.cat([sample, sample.square()], 1)
    terms = torch.nn.functional.normalize(terms - terms.mean(0), dim=0)
    bar = float(torch.special.ndtri(torch.tensor(0.01 / (4 * width)))) ** 2
    left = y - y.mean()
    chosen: list[int] = []
    while len(chosen) <= COMPONENTS:
        # Each term's squared score, with a variance that allows for rare levels and heavy tails.
        scores = (left @ terms).square() / (left.square() @ terms.square() + 1e-12)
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
