"""The paper's search: plain gradient ascent on all free features, from the row itself."""

from collections import deque
from collections.abc import Callable
from itertools import count

import numpy as np
import torch
from torch import Tensor

from romo_fast.methods.device import working_on
from romo_fast.methods.ensemble import Ensemble
from romo_fast.methods.replay import Replay
from romo_fast.methods.slope import DirectSlope
from romo_fast.optimize import Effort, blocks_of
from romo_fast.optimize.ascent import ascend
from romo_fast.optimize.polytope import Polytope
from romo_fast.optimize.repair import settle
from romo_fast.progress import Progress, silent
from romo_fast.space import Region, Space

BLOCK_CELLS = 2**18  # of the rows that ascend at once


def plain_ascent(
    ensemble: Ensemble,
    space: Space,
    region: Region,
    effort: Effort,
    last: int = 0,
    progress: Progress = silent,
) -> np.ndarray:
    """Feasible designs, (rows, 1 + last, columns): each path's best predicted one (Protocol 1),
    and then those of its `last` steps (Protocol 2)."""
    sizes = [effort.step * len(space.columns) ** 0.5] * effort.steps
    blocks, done, found = blocks_of(region, BLOCK_CELLS // len(space.columns)), count(1), []
    path: deque[Tensor] = deque(maxlen=last)

    def record(x: Tensor) -> None:
        path.append(x.clone() if last else x)
        progress("Searching", next(done), len(blocks) * len(sizes))

    for part in (region[block] for block in blocks):
        path.clear()
        device = ensemble.pool.device
        polytope, own = _polytope(part, space).to(device), space.encode(part.own).to(device)
        with working_on(device):
            best = climb(ensemble, polytope.project(own), polytope, sizes, record)
        found.append(np.stack([settle(part, space.decode(x)) for x in (best, *path)], 1))
    return np.concatenate(found)


def climb(
    ensemble: Ensemble,
    x: Tensor,
    polytope: Polytope,
    sizes: list[float],
    on_step: Callable[[Tensor], None],
) -> Tensor:
    """Each path's best point. No graph holds a user's own network, which may branch on values."""
    slope = ensemble.slope()
    if x.is_cuda and isinstance(slope, DirectSlope):
        return ascend(slope, x, polytope, sizes, on_step, runner=Replay)[0]
    return ascend(slope, x, polytope, sizes, on_step)[0]


def _polytope(region: Region, space: Space) -> Polytope:
    """In terms of all features: a free category's are unbounded, and a free number is no blank."""
    numbers, own = Polytope.of(region, space), space.encode(region.own)
    free, count = torch.from_numpy(region.free[space.columns]), len(space.numeric)

    def side(ends: Tensor, open_end: float) -> Tensor:
        limits = torch.full_like(own, open_end)
        limits[:, :count], limits[:, space.flags] = ends, 0
        return torch.where(free, limits, own)

    matrix = torch.nn.functional.pad(numbers.matrix, (0, len(free) - count))
    linear = (part.float() for part in (matrix, numbers.lower, numbers.upper))
    return Polytope(side(numbers.low, -torch.inf), side(numbers.high, torch.inf), *linear)
