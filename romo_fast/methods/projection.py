"""What the networks see of the features: gross outliers clipped, and wide logs compressed."""

from typing import NamedTuple

import torch
from torch import Tensor

FARTHEST = 8.0  # standard deviations
WIDE = 48  # features
COMPONENTS = 128
EXPLAINED = 0.9  # the share of the variance that the components must hold
SAMPLE = 4096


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


def fit_projection(x: Tensor, generator: torch.Generator) -> Projection:
    """Principal components, where the features are many and far fewer directions hold the data.

    A feature that the components miss, such as one condition beside hundreds of weights that move
    together, is passed on as it is.
    """
    plain = no_projection(clips=True)
    if x.shape[1] < WIDE:
        return plain
    sample = plain(x[torch.randperm(len(x), generator=generator)[:SAMPLE]])
    centre = sample.mean(0)
    sample = sample - centre
    total = sample.square().mean(0)
    axes, variances = principal_axes(
        sample, min(COMPONENTS, x.shape[1] // 3, len(x) // 4), generator
    )
    if len(variances) == 0 or variances.sum() < EXPLAINED * total.sum():
        return plain
    # Components that are no stronger than a fraction of one feature are noise.
    axes = axes[:, variances > 0.25]
    missed = (sample - sample @ axes @ axes.T).square().mean(0) / (total + 1e-12)
    lone = missed.topk(min(16, len(missed))).indices
    lone = lone[missed[lone] > 0.5]
    own_axes = torch.zeros(len(total), len(lone))
    own_axes[lone, torch.arange(len(lone))] = 1
    axes = torch.linalg.qr(torch.cat([axes, own_axes], 1)).Q
    # Strong components shrink to unit size; weak ones are not blown up.
    sizes = (sample @ axes).std(0).clamp(min=1)
    return Projection(True, centre, (axes / sizes).contiguous(), (axes * sizes).T.contiguous())
