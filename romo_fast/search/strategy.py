"""The one search: retrieve starts, climb from the best of them, and settle on valid values."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from romo_fast.progress import Progress, silent
from romo_fast.retrieval import Index
from romo_fast.search.ascent import Steering, ascend
from romo_fast.search.landscape import Landscape
from romo_fast.search.moves import LevelMoves, Objective, climb_grid
from romo_fast.search.polytope import Polytope
from romo_fast.search.region import Region
from romo_fast.search.repair import settle
from romo_fast.search.space import Space

TIERS = 0.4, 0.1, 0.02, 0.004  # starts come in equal numbers from these top shares of the log
STAGES = (8, 1.0, 0.4), (3, 0.5, 0.15), (1, 0.2, 0.02)  # climbers per row, first and last step
APART = 0.5  # how far, in deviations, an alternative is pushed from the earlier ones
BLOCK_ROWS, BLOCK_FEATURES = 256, 2**18  # the most that are searched at once
COARSE = 0.01  # in deviations: a finer grid needs no discrete moves


class Search:
    """`landscape_of` takes masks of the features that are free, and that move by gradient.

    A `plain` search is the paper's: gradient ascent on all free features from the row itself.
    """

    def __init__(
        self,
        landscape_of: Callable[[Tensor, Tensor], Landscape],
        space: Space,
        region: Region,
        step: float,
        steps: int,
        starts: int,
        plain: bool,
    ) -> None:
        self.space, self.region = space, region
        self.step, self.steps, self.starts, self.plain = step, steps, starts, plain
        self.leveled = [c for c in region.levels if not (plain or region.coupled[c])]
        self.free = torch.as_tensor(region.free[space.columns])
        self.smooth = self.free & ~torch.as_tensor(np.isin(space.columns, self.leveled))
        self.smooth[space.flags] = False
        self.landscape = landscape_of(self.free, self.smooth)
        coarse = region.stepped & (region.grid > COARSE * space.scale[space.first])
        coarse[list(region.levels)] = True
        coarse[self.leveled] = False
        self.coarse = np.flatnonzero(coarse & region.free & (not plain))

    @torch.no_grad()
    def run(
        self,
        count: int = 1,
        progress: Progress = silent,
        on_step: Callable[[slice, Tensor], None] = lambda rows, x: None,
    ) -> np.ndarray:
        """`count` feasible designs for each row: (rows, count, columns).

        `on_step` is given a block of the rows and their climbers' features, after each step.
        """
        total = len(self.region.own)
        size = min(BLOCK_ROWS, 1 + BLOCK_FEATURES // len(self.free))
        blocks = [slice(first, first + size) for first in range(0, total, size)]
        found = np.empty((total, count, self.region.own.shape[1]))
        done = 0

        def report(block: slice, x: Tensor) -> None:
            nonlocal done
            progress("Searching", done := done + 1, len(blocks) * count * self.steps)
            on_step(block, x)

        for number, (block, turn) in enumerate((b, t) for b in blocks for t in range(count)):
            found[block, turn] = self._best(
                self.region[block], found[block, :turn], partial(report, block)
            )
            progress(
                "Searching", done := (number + 1) * self.steps, len(blocks) * count * self.steps
            )
        return found

    def _best(
        self, region: Region, taken: np.ndarray, on_step: Callable[[Tensor], None]
    ) -> np.ndarray:
        objective = self._objective(taken)
        polytope = Polytope.of(region, self.space)
        moves = LevelMoves(region, self.space, self.leveled) if self.leveled else None
        x = self._starts(self.space.encode(region.own))
        rows = torch.arange(len(x)).repeat_interleave(x.shape[1])
        x = polytope[rows].project(x.flatten(0, 1))
        if self.plain:
            sizes = [self.step * len(self.free) ** 0.5] * self.steps
            x, values = ascend(
                partial(objective, rows=rows), x, polytope[rows], sizes, lambda _, g: g, on_step
            )
        else:
            x = moves.make_valid(x, rows) if moves else x
            values = objective(x, rows)
        for stage, (climbers, first, last) in enumerate(() if self.plain else STAGES):
            kept = _leaders(values, len(region.own), climbers)
            x, rows, values = x[kept], rows[kept], values[kept]
            if moves and (stage == 0 or self.smooth.any()):
                x, values = moves.climb(objective, x, rows)
            if self.smooth.any():
                room = polytope[rows].holding(x, self.smooth)
                steering = Steering(room, self.landscape.directions)
                count = len(range(stage, self.steps, len(STAGES)))
                sizes = (self.step * self._reach * np.geomspace(first, last, count)).tolist()
                x, values = ascend(partial(objective, rows=rows), x, room, sizes, steering, on_step)
        best = settle(region, self.space.decode(x[_leaders(values, len(region.own), 1)]))
        if len(self.coarse):
            best = climb_grid(objective, best, region, self.space, self.coarse)
        return best

    def _objective(self, taken: np.ndarray) -> Objective:
        """The landscape, with a pit around each design that a row has already been given."""
        if not taken.size:
            return lambda x, rows: self._value(x)
        pits = self.space.encode(taken.reshape(-1, taken.shape[2])).unflatten(0, taken.shape[:2])

        def objective(x: Tensor, rows: Tensor) -> Tensor:
            distances = torch.linalg.vector_norm(x[:, None] - pits[rows], dim=2).amin(1)
            depth = (1 - distances / APART).relu() + 100 * (distances < 1e-4)
            return self._value(x) - 2 * depth

        return objective

    def _value(self, x: Tensor) -> Tensor:
        """Rows with the same fixed columns try many of the same designs: each is scored once."""
        if x.requires_grad:
            return self.landscape.value(x)
        probe = torch.arange(1, 1 + x.shape[1], dtype=torch.float64).square().sin()
        _, first, copies = np.unique(
            (x * probe).sum(1).cpu(), return_index=True, return_inverse=True
        )
        return self.landscape.value(x[first])[copies]

    @cached_property
    def _reach(self) -> float:
        """The distance between logged rows grows as the root of how many ways they vary."""
        if self.landscape.directions is None:
            return float(self.smooth.sum()) ** 0.5
        variances = self.landscape.directions.square().sum(0)
        return float(variances.sum() / variances.norm())

    def _starts(self, own: Tensor) -> Tensor:
        """(rows, starts, features): each row, then high scorers whose fixed columns are close."""
        context = self._context(own)
        found = [best[index.search(context, k)[1]] for best, index, k in self._tiers]
        return torch.cat([own[:, None], *(self.landscape.logged[ids] for ids in found)], 1)

    @cached_property
    def _tiers(self) -> list[tuple[Tensor, Index, int]]:
        # Best first, so that among rows with the same fixed columns the best are retrieved.
        order = self.landscape.labels.argsort(descending=True, stable=True)
        tiers = []
        for number, share in enumerate(TIERS):
            if k := min(len(order), len(range(number, self.starts, len(TIERS)))):
                best = order[: max(k, round(share * len(order)))]
                tiers.append((best, Index(self._context(self.landscape.logged[best])), k))
        return tiers

    def _context(self, x: Tensor) -> Tensor:
        return x[:, :1] * 0 if self.free.all() else x[:, ~self.free]


def _leaders(values: Tensor, rows: int, count: int) -> Tensor:
    """Positions of each row's best `count` climbers. Copies of one design count once."""
    by_row, order = values.view(rows, -1).sort(dim=1, descending=True, stable=True)
    repeated = torch.nn.functional.pad(by_row.diff(dim=1) > -1e-6, (1, 0))
    order = order.gather(1, repeated.byte().argsort(dim=1, stable=True))[:, :count]
    return (order + torch.arange(rows)[:, None] * by_row.shape[1]).flatten()
