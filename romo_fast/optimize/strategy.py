"""The one search: retrieve starts, climb from the best of them, and settle on valid values."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from romo_fast.optimize.ascent import Steering, ascend
from romo_fast.optimize.grid import climb_grid
from romo_fast.optimize.landscape import Landscape, Objective, slope_of
from romo_fast.optimize.levels import LevelMoves
from romo_fast.optimize.polytope import Polytope
from romo_fast.optimize.repair import settle
from romo_fast.optimize.starts import Starts
from romo_fast.progress import Progress, silent
from romo_fast.space.region import Region
from romo_fast.space.space import Space

STAGES = (8, 1.0, 0.4), (3, 0.5, 0.15), (1, 0.2, 0.02)  # climbers per row, first and last step
APART = 0.5  # how far, in deviations, an alternative is pushed from the earlier ones
SCATTERED = 128  # random designs to try, when a climb only repeats an earlier alternative
BLOCK_ROWS, BLOCK_FEATURES = 256, 2**18  # the most that are searched at once
COARSE = 0.01  # in deviations: a smaller move is not worth making, nor a finer grid climbing

OnStep = Callable[[Tensor], None]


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
        self.step, self.steps, self.plain = step, steps, plain
        # Columns with levels jump among them, unless a linear constraint ties them to others.
        self.leveled = [c for c in region.levels if not (plain or region.coupled[c])]
        self.free = torch.as_tensor(region.free[space.columns])
        self.smooth = self.free & ~torch.as_tensor(np.isin(space.columns, self.leveled))
        self.smooth[space.flags] = False
        # The others ascend as if they were real. Those with wide notches then climb among them.
        coarse = region.stepped & (region.grid > COARSE * space.scale[space.first])
        coarse[list(region.levels)] = True
        coarse[self.leveled] = False
        self.coarse = np.flatnonzero(coarse & region.free & (not plain))
        self.landscape = landscape_of(self.free, self.smooth)
        self.starts = Starts(self.landscape, self.free, starts)

    def run(
        self,
        count: int = 1,
        progress: Progress = silent,
        on_step: Callable[[int, Tensor], None] = lambda first_row, x: None,
    ) -> np.ndarray:
        """`count` feasible designs for each row: (rows, count, columns).

        After each step, `on_step` is given a block's first row and its climbers' features.
        """
        rows, columns = self.region.own.shape
        size = min(BLOCK_ROWS, 1 + BLOCK_FEATURES // len(self.free))
        jobs = list(product(range(0, rows, size), range(count)))
        found, done = np.empty((rows, count, columns)), 0

        def report(first_row: int, x: Tensor) -> None:
            nonlocal done
            progress("Searching", done := done + 1, len(jobs) * self.steps)
            on_step(first_row, x)

        for number, (first, turn) in enumerate(jobs, 1):
            block = slice(first, first + size)
            taken = found[block, :turn]
            found[block, turn] = self._best(taken, self.region[block], partial(report, first))
            same = (taken == found[block, turn, None]) | ~self.region.free
            for row in np.flatnonzero(same.all(2).any(1)).tolist():
                found[first + row, turn] = self._another(taken[[row]], self.region[[first + row]])
            progress("Searching", done := number * self.steps, len(jobs) * self.steps)
        return found

    def _best(self, taken: np.ndarray, region: Region, on_step: OnStep) -> np.ndarray:
        """A design for each row, away from those that it has `taken`: (rows, count, columns)."""
        objective = self._objective(taken)
        own = self.space.encode(region.own)
        x = self.starts.of(own)
        rows = torch.arange(len(x)).repeat_interleave(x.shape[1])
        polytope = Polytope.of(region, self.space)
        x = polytope[rows].project(x.flatten(0, 1))
        if self.plain:
            sizes = [self.step * len(self.free) ** 0.5] * self.steps
            slope = self.landscape.slope
            if slope is None or taken.size:  # the landscape's own knows nothing of the pits
                slope = slope_of(objective, rows)
            x, values = ascend(slope, x, polytope[rows], sizes, on_step)
        else:
            x, values = self._climb(objective, x, rows, region, polytope, on_step)
        x = x[_leaders(values, len(region.own), 1)]
        for tidy in () if self.plain else (polytope.low, polytope.high, own):
            x = torch.where(self.smooth & ((x - tidy).abs() < COARSE), tidy, x)
        best = settle(region, self.space.decode(x))
        if len(self.coarse):
            best = climb_grid(objective, best, region, self.space, self.coarse)
        return best

    def _another(self, taken: np.ndarray, region: Region) -> np.ndarray:
        """The best of some scattered designs, for a climb that was hemmed in by earlier answers."""
        low, high = (end.clip(-1e15, 1e15) for end in (region.low, region.high))
        scattered = low + (high - low) * np.random.default_rng(0).random((SCATTERED, low.shape[1]))
        designs = settle(region[[0] * SCATTERED], scattered)
        values = self._objective(taken)(self.space.encode(designs), torch.tensor([0] * SCATTERED))
        return designs[int(values.argmax())]

    def _climb(
        self,
        objective: Objective,
        x: Tensor,
        rows: Tensor,
        region: Region,
        polytope: Polytope,
        on_step: OnStep,
    ) -> tuple[Tensor, Tensor]:
        """In stages, with fewer climbers and shorter steps in each."""
        moves = LevelMoves(region, self.space, self.leveled) if self.leveled else None
        x = moves.make_valid(x, rows) if moves else x
        values, ascends = objective(x, rows), bool(self.smooth.any())
        for stage, (climbers, first, last) in enumerate(STAGES if ascends else STAGES[:1]):
            kept = _leaders(values, len(region.own), climbers)
            x, rows, values = x[kept], rows[kept], values[kept]
            if moves:
                x, values = moves.climb(objective, x, rows)
            if stage == 0:
                leaders = _leaders(values, len(region.own), 1)
                start, start_values = x[leaders], values[leaders]
            if ascends:
                room = polytope[rows].holding(x, self.smooth)
                steps = len(range(stage, self.steps, len(STAGES)))
                sizes = (self.step * self._reach * np.geomspace(first, last, steps)).tolist()
                steering = Steering(room, self.landscape.directions)
                x, values = ascend(slope_of(objective, rows), x, room, sizes, on_step, steering)
        if ascends and self.landscape.roughness:
            credible = values - self.landscape.roughness(x) >= start_values
            return x.where(credible[:, None], start), values.where(credible, start_values)
        return x, values

    def _objective(self, taken: np.ndarray) -> Objective:
        """The landscape, with a pit around each design that a row has already been given."""
        pits = self.space.encode(taken.reshape(-1, taken.shape[2]))

        def objective(x: Tensor, rows: Tensor) -> Tensor:
            if not len(pits):
                return self._value(x)
            own_pits = pits.unflatten(0, taken.shape[:2])[rows]
            distances = torch.linalg.vector_norm(x[:, None] - own_pits, dim=2).amin(1)
            return self._value(x) - 20 * (1 - distances / APART).relu() - 200 * (distances < 1e-4)

        return objective

    def _value(self, x: Tensor) -> Tensor:
        """Rows with the same fixed columns try many of the same designs: each is scored once."""
        if x.requires_grad or not self.leveled:
            return self.landscape.value(x)
        probe = torch.arange(1, 1 + x.shape[1], dtype=torch.float64).square().sin()
        fingerprints = (x * probe).sum(1).numpy(force=True)
        _, first, copies = np.unique(fingerprints, return_index=True, return_inverse=True)
        return self.landscape.value(x[first])[copies]

    @cached_property
    def _reach(self) -> float:
        """The distance between logged rows grows as the root of how many ways they vary."""
        if self.landscape.directions is None:
            return float(self.smooth.sum()) ** 0.5
        variances = self.landscape.directions.square().sum(0)
        return float(variances.sum() / variances.norm())


def _leaders(values: Tensor, rows: int, count: int) -> Tensor:
    """Positions of each row's best `count` climbers. Copies of one design count once."""
    by_row, order = values.view(rows, -1).sort(dim=1, descending=True, stable=True)
    repeated = torch.nn.functional.pad(by_row.diff(dim=1) > -1e-6, (1, 0))
    order = order.gather(1, repeated.byte().argsort(dim=1, stable=True))[:, :count]
    return (order + torch.arange(rows)[:, None] * by_row.shape[1]).flatten()
