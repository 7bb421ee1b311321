"""The one search: retrieve starts, climb from the best, settle on valid values, and simplify."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from romo_fast.checks import check_numbers
from romo_fast.optimize.ascent import Steering, ascend, value_and_gradient
from romo_fast.optimize.moves import (
    Proposer,
    climb,
    column_promise,
    level_moves,
    moves_to,
    nearby_moves,
)
from romo_fast.optimize.objective import Function, Objective, evaluate, evaluate_where
from romo_fast.optimize.pieces import draw_pieces
from romo_fast.optimize.polytope import Polytope
from romo_fast.optimize.repair import settle
from romo_fast.optimize.starts import Precedents, Starts, directions
from romo_fast.optimize.undo import undo_needless
from romo_fast.space import Region
from romo_fast.space.expressions import And

STAGES = (5, 1.6, 0.64), (2, 0.8, 0.24), (1, 0.32, 0.04)  # climbers per row, first and last step
JUMPERS = 6  # climbers per row, where all columns have levels
BLOCK_ROWS, BLOCK_CELLS = 256, 2**17  # the most that are searched at once
NEGLIGIBLE = 0.01  # in deviations: a smaller move is not worth making, nor a finer grid climbing
MOST_STRIDED = 16  # real columns: with more, moving one at a time costs more than it finds
SIGNIFICANT_DIGITS = 3  # of a value on a log scale
CONFLICT = 1e9  # the charge for a design that cannot be


@dataclass(frozen=True)
class Effort:
    step: float = 0.25  # the first step's length, in usual distances between logged rows
    steps: int = 15  # four times as many gain next to nothing
    starts: int = 32  # retrieved rows to start from, beside the row itself

    def __post_init__(self) -> None:
        check_numbers(self, float, 1e-12, 1e12, "step")
        check_numbers(self, int, 1, math.inf, "steps")
        check_numbers(self, int, 0, 1024, "starts")


def blocks_of(region: Region, most: int | None = None) -> list[slice]:
    size = min(BLOCK_ROWS, 1 + (BLOCK_CELLS // len(region.free) if most is None else most))
    return [slice(first, first + size) for first in range(0, len(region.own), size)]


class Search:
    """Made once for a region, and run on blocks of its rows."""

    def __init__(self, log: Precedents, region: Region, effort: Effort) -> None:
        self.log, self.effort, self.space = log, effort, log.space
        if (self.space.bend > 0)[region.coupled].any():  # a constraint must stay linear
            self.space = log.space.straightened(region.coupled).scaled_to(log.designs)
        # Columns with levels jump among them, unless a linear constraint ties them to others.
        self.leveled = [column for column in region.levels if not region.coupled[column]]
        self.smooth = region.free.copy()
        self.smooth[self.leveled] = False
        # The others ascend as if they were real. Those with wide notches then climb among them.
        finest = NEGLIGIBLE * self.space.stride(np.zeros(len(region.free)))
        notched = region.stepped & (region.grid > finest)
        notched[list(region.levels)] = True
        strided = self.smooth & ~notched & ~region.coupled & (self.smooth.sum() <= MOST_STRIDED)
        self.nearby = nearby_moves(self.space, notched & self.smooth, strided)
        self.starts, self.free = Starts(log, region.free, effort.starts), region.free

    def best(
        self,
        objective: Objective,
        region: Region,
        on_step: Callable[[Tensor], None] = lambda x: None,
        starts: np.ndarray | None = None,
    ) -> np.ndarray:
        """A feasible design for each row. `starts` is (rows, count, columns), if given."""
        if starts is None:
            starts = self.starts.of(region.own)
        unruled = objective.wrapped(partial(_judged, replace(region, rules=())))
        jumps = level_moves(self.leveled, unruled, region)
        found = self._climb(unruled, region, starts, jumps, on_step)
        designs = settle(region, region.leave_gaps(self._tidy(region, found)))
        if region.rules:
            guides = np.hstack([designs[:, None], starts])
            designs = self._within_rules(objective, region, guides, jumps)
        objective, each = objective.wrapped(partial(_judged, region)), np.arange(len(designs))
        designs = climb(objective, designs, each, region, self.nearby)[0]
        if self.leveled and (self.smooth.any() or region.rules):
            designs = climb(objective, designs, each, region, jumps)[0]
        designs = undo_needless(objective, designs, region, self.log)
        return region.switched(torch.from_numpy(designs))[0].numpy()

    def _within_rules(
        self, objective: Objective, region: Region, guides: np.ndarray, jumps: Proposer
    ) -> np.ndarray:
        """The best design in some convex pieces of each row's region. The first of a row's guides
        is its best design without the rules."""
        judged, each = objective.wrapped(partial(_judged, region)), np.arange(len(guides))
        unruled = objective.wrapped(partial(_judged, replace(region, rules=())))
        guides = np.where(self.free & (guides == guides), guides, region.own[:, None])
        values = evaluate_where(unruled.rough, guides, each, np.ones(guides.shape[:2], bool))
        guides = np.take_along_axis(guides, np.argsort(-values, 1, kind="stable")[..., None], 1)
        promise = column_promise(unruled, region, [moves_to(guides[:, 0]), jumps])
        pieces, owners, seeds = draw_pieces(region, guides, promise)
        rows = torch.from_numpy(owners)
        inner = objective.wrapped(lambda f: lambda designs, pieces: f(designs, rows[pieces]))
        search = Search(self.log, pieces, replace(self.effort, starts=0))
        starts = np.stack([seeds, guides[owners, 0], pieces.own], 1)
        found = np.vstack([search.best(inner, pieces, starts=starts), seeds])
        owners = np.tile(owners, 2)
        order = np.lexsort((-evaluate(judged.value, found, owners), owners))
        return found[order[np.searchsorted(owners[order], each)]]

    def _climb(
        self,
        objective: Objective,
        region: Region,
        starts: np.ndarray,
        jumps: Proposer,
        on_step: Callable[[Tensor], None],
    ) -> np.ndarray:
        """In stages, with fewer climbers and shorter steps in each."""
        count, polytope = len(starts), Polytope.of(region, self.space)
        rows = np.arange(count).repeat(starts.shape[1])
        designs = self._admitted(region[rows], polytope[rows], starts.reshape(len(rows), -1))
        if not self.smooth.any():
            kept = _leaders(evaluate(objective.value, designs, rows), count, JUMPERS)
            designs, values = climb(objective, designs[kept], rows[kept], region, jumps)
            return designs[_leaders(values, count, 1)]
        # No search has tuned the starts to the model's errors, so they are ranked without caution.
        values = evaluate(objective.rough, designs, rows)
        values[:: starts.shape[1]] = np.finfo(float).max  # the row itself climbs in any case
        for stage, (climbers, first, last) in enumerate(STAGES):
            kept = _leaders(values, count, climbers)
            designs, rows, values = designs[kept], rows[kept], values[kept]
            if self.leveled:
                designs, values = climb(objective, designs, rows, region, jumps)
            elif stage == 0:
                values = evaluate(objective.value, designs, rows)
            if stage == 0:
                leaders = _leaders(evaluate(objective.rough, designs, rows), count, 1)
                start, start_values = designs[leaders], values[leaders]
            steps = len(range(stage, self.effort.steps, len(STAGES)))
            sizes = (self.effort.step * self._reach * np.geomspace(first, last, steps)).tolist()
            climbed = objective.value if stage else objective.rough  # while there are many climbers
            ascended = self._ascend(climbed, designs, rows, polytope, sizes, on_step)
            reached = evaluate(objective.value, ascended, rows)
            designs = np.where((reached > values)[:, None], ascended, designs)
            values = np.fmax(reached, values)
        if objective.toll:
            values = values - evaluate(objective.toll, designs)
        return np.where((values >= start_values)[:, None], designs, start)

    def _admitted(self, region: Region, polytope: Polytope, starts: np.ndarray) -> np.ndarray:
        """With the row's fixed columns, allowed levels, and numbers inside the polytope."""
        designs = np.where(np.isnan(starts) & self.free, self.log.typical, starts)
        designs = np.where(self.free, designs, region.own)
        for column in self.leveled:
            designs[:, column] = region.nearest_level(column, designs[:, column])
        designs = np.where(region.pinned, region.own, designs)
        if not self.smooth.any():
            return designs
        held = torch.from_numpy(designs)
        return self._placed(held, polytope.project(self._coordinates(held))).numpy()

    def _ascend(
        self,
        function: Function,
        designs: np.ndarray,
        rows: np.ndarray,
        polytope: Polytope,
        sizes: list[float],
        on_step: Callable[[Tensor], None],
    ) -> np.ndarray:
        held, owners = torch.from_numpy(designs), torch.from_numpy(rows)
        x = self._coordinates(held)
        room = polytope[owners].holding(x, torch.from_numpy(self.smooth[self.space.numeric]))
        slope = partial(value_and_gradient, lambda x: function(self._placed(held, x), owners))
        x = ascend(slope, x, room, sizes, on_step, Steering(room, self._directions))[0]
        return self._placed(held, x).numpy()

    def _coordinates(self, designs: Tensor) -> Tensor:
        return self.space.standardize(designs).nan_to_num()

    def _placed(self, designs: Tensor, coordinates: Tensor) -> Tensor:
        """The designs with their smooth columns at these coordinates."""
        numbers = self.space.restore(coordinates)
        if len(self.space.categorical):
            numbers = designs.index_copy(1, torch.from_numpy(self.space.numeric), numbers)
        return numbers.where(torch.from_numpy(self.smooth), designs)

    def _tidy(self, region: Region, designs: np.ndarray) -> np.ndarray:
        """With few digits on a log scale, and at a bound or the row's value if all but there."""
        if (bent := self.smooth & (self.space.bend > 0)).any():
            digits = np.vectorize(lambda value: float(f"{value:.{SIGNIFICANT_DIGITS}g}"))
            designs[:, bent] = digits(designs[:, bent])
        near = NEGLIGIBLE * self.space.stride(designs)
        for tidy in (region.low, region.high, region.own):
            designs = np.where(self.smooth & (abs(designs - tidy) < near), tidy, designs)
        return designs

    @cached_property
    def _directions(self) -> Tensor | None:
        return directions(self.log, self.space, self.free, self.smooth)

    @cached_property
    def _reach(self) -> float:
        """The distance between logged rows grows as the root of how many ways they vary."""
        if self._directions is None:
            return float(self.smooth.sum()) ** 0.5
        variances = self._directions.square().sum(0)
        return float(variances.sum() / variances.norm())


def _judged(region: Region, function: Function) -> Function:
    """Charges for breaking a rule, and hides the values that a climber keeps for the columns that
    are switched off."""

    def judged(designs: Tensor, rows: Tensor) -> Tensor:
        designs, conflicts = region.switched(designs)
        if region.rules:
            conflicts += ~region.holds(And(region.rules), designs, rows)
        return function(designs, rows) - CONFLICT * conflicts

    return judged if region.switches or region.rules else function


def _leaders(values: np.ndarray, rows: int, count: int) -> np.ndarray:
    """Positions of each row's best `count` climbers. Copies of one design count once."""
    by_row = values.reshape(rows, -1)
    order = np.argsort(-by_row, 1, kind="stable")
    repeated = np.diff(np.take_along_axis(by_row, order, 1), prepend=np.inf) > -1e-6
    order = np.take_along_axis(order, np.argsort(repeated, 1, kind="stable"), 1)[:, :count]
    return (order + np.arange(rows)[:, None] * by_row.shape[1]).ravel()
