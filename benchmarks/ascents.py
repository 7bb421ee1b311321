"""The paper's ascent at the four tasks' shapes, ours and in plain PyTorch, on any device."""

from collections.abc import Callable

import torch
from torch import Tensor

from benchmarks.plain_romo import PlainRomo
from romo_fast.methods import Ensemble
from romo_fast.methods.ascent import climb
from romo_fast.optimize.polytope import Polytope

# The log's rows and features, the free features, and the starts.
SHAPES = {
    "hartmann": (10_000, 3, 2, 100),
    "tfbind8": (32_898, 24, 21, 128),
    "cio": (100_000, 138, 36, 256),
    "hopper": (3200, 5126, 5100, 128),
}


def gaussian_log(task: str, device: str = "cpu") -> tuple[Tensor, Tensor, Tensor]:
    """Features, labels, and which features are free."""
    rows, width, movable, _ = SHAPES[task]
    x = torch.randn(rows, width, generator=torch.Generator().manual_seed(0)).to(device)
    return x, x[:, :3].sin().sum(1), torch.arange(width, device=device) < movable


def ascents(
    ensemble: Ensemble, start: Tensor, free: Tensor, steps: int
) -> tuple[Callable[[], Tensor], Callable[[], Tensor]]:
    plain, (starts, width) = PlainRomo(ensemble), start.shape
    low, high = (torch.where(free, end, start) for end in (-4.0, 4.0))
    box = Polytope(low, high, start.new_empty(0, width), *start.new_empty(2, starts, 0))
    sizes = [ensemble.settings.step * width**0.5] * steps
    return (
        lambda: climb(ensemble, start, box, sizes, lambda _: None),
        lambda: plain.ascend(start, free, low, high, steps),
    )
