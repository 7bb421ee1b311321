"""The values that each row may take, exactly and in the user's units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from romo_fast.space.expressions import And, Changed, Condition, Leaf, Values
from romo_fast.space.habits import Gap, Switch
from romo_fast.space.rules import Known, design_value, differ

TOLERANCE = 1e-11  # of the size of a constraint's terms
ROUNDING = 1e-200, 1e-9  # a violation in this range is rounding; a strict one at equality is below


@dataclass(frozen=True)
class Region:
    own: np.ndarray  # (rows, columns): the values that the rows have now
    free: np.ndarray  # per column
    low: np.ndarray  # (rows, columns)
    high: np.ndarray
    grid: np.ndarray  # per column: suggestions are multiples of this
    stepped: np.ndarray  # per column: the grid is a rule, and not only for tidy digits
    levels: dict[int, np.ndarray]  # the sorted values or category codes that a column may take
    strict: np.ndarray  # per column: a row's own value must keep to the grid or the levels too
    matrix: np.ndarray  # (constraints, columns), zero outside the free columns
    lower: np.ndarray  # (rows, constraints): lower <= matrix @ values <= upper
    upper: np.ndarray
    known: np.ndarray  # (rows, count): what the conditions below need of each row
    may_be_blank: np.ndarray  # per numeric column
    rules: tuple[Condition, ...] = ()  # on inputs, with `or` or counts
    outcome_limits: tuple[Condition, ...] = ()  # left to the objective
    gaps: tuple[Gap, ...] = ()  # which are entered only to meet a constraint
    switches: tuple[Switch, ...] = ()
    dimension: float = np.inf  # of the sheet that the logged designs lie on, and a search keeps to

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Region:
        by_row = "own", "low", "high", "lower", "upper", "known"
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})

    @property
    def coupled(self) -> np.ndarray:
        """Per column: whether a linear constraint involves it."""
        return (self.matrix != 0).any(0)

    @property
    def complete(self) -> np.ndarray:
        """Per row: whether it has its settings, apart from any that the log often lacks too."""
        absent = np.isnan(self.own[:, self.free])
        return ~(
            (absent.all(1) & self.free.any()) | (absent & ~self.may_be_blank[self.free]).any(1)
        )

    def nearest_own(self, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
        """The rows' own values, or `otherwise` where a free one is missing, snapped."""
        return self.snap(np.where(np.isnan(self.own), otherwise, self.own))

    def holding(self, columns: np.ndarray, otherwise: np.ndarray) -> Region:
        """With these columns fixed as near as allowed to their own values, or to `otherwise`."""
        own = np.where(columns & ~self.own_is_valid(), self.nearest_own(otherwise), self.own)
        levels = {column: values for column, values in self.levels.items() if not columns[column]}
        return replace(self, own=own, free=self.free & ~columns, levels=levels)

    def snap(self, values: np.ndarray) -> np.ndarray:
        """The nearest values within the bounds, on the grid or levels; NaN where there are none.

        The linear constraints are not looked at.
        """
        first, last = np.ceil(self.low / self.grid - 1e-9), np.floor(self.high / self.grid + 1e-9)
        snapped = multiple(np.rint(values / self.grid).clip(first, last), self.grid)
        between = np.where(self.stepped | (self.low > self.high), np.nan, values)
        snapped = np.where(first <= last, snapped, between).clip(self.low, self.high)
        # A move of less than the last digit is no move.
        stays = ~self.stepped & (abs(values - self.own) < self.grid / 2) & self.within(self.own)
        snapped = np.where(stays, self.own, snapped)
        for column in self.levels:
            snapped[:, column] = self.nearest_level(column, values[:, column])
        return np.where(self.free & ~self.pinned, snapped, self.own)

    @property
    def pinned(self) -> np.ndarray:
        """Per row and column: whether its bounds leave it just as it is, even if that is blank."""
        return ~(differ(self.low, self.own) | differ(self.high, self.own) | self.strict)

    def nearest_level(self, column: int, values: np.ndarray) -> np.ndarray:
        levels, allowed = self.levels[column], self.allowed(column)
        distances = abs(values[:, None].clip(levels[0], levels[-1]) - levels)
        nearest = levels[np.where(allowed, distances, np.inf).argmin(1)]
        return np.where(allowed.any(1), nearest, np.nan)

    def leave_gaps(self, designs: np.ndarray) -> np.ndarray:
        """With each value that lies in a gap at its nearer edge, if that is within the bounds."""
        designs = designs.copy()
        for column, *edges in self.gaps:
            values, low, high = (part[:, [column]] for part in (designs, self.low, self.high))
            distances = np.where((low <= edges) & (edges <= high), abs(values - edges), np.inf)
            inside = (edges[0] < values) & (values < edges[1]) & (values != self.own[:, [column]])
            moves = inside[:, 0] & (distances.min(1) < np.inf) & self.free[column]
            designs[moves, column] = np.take(edges, distances.argmin(1))[moves]
        return designs

    def switched(self, designs: Tensor) -> tuple[Tensor, Tensor]:
        """With a blank in each free column that does not apply, and a value in those that do.

        Also counts each design's fixed columns that are at odds with a free parent.
        """
        conflicts = designs.new_zeros(len(designs))
        for column, parent, off, code, usual in self.switches:
            values, blank = designs[:, column], torch.nan if code is None else code
            is_blank = values.isnan() | (values == blank)
            is_off = torch.isin(designs[:, parent], designs.new_tensor(off))
            is_off |= designs[:, parent].isnan()
            if self.free[column]:
                designs = designs.clone()
                designs[:, column] = values.masked_fill(is_blank, usual).masked_fill(is_off, blank)
            elif self.free[parent]:
                conflicts += is_blank != is_off
        return designs, conflicts

    def allowed(self, column: int) -> np.ndarray:
        """(rows, levels): which of a column's levels lie within each row's bounds."""
        levels = self.levels[column]
        return (self.low[:, [column]] <= levels) & (levels <= self.high[:, [column]])

    def within(self, values: np.ndarray) -> np.ndarray:
        return (self.low <= values) & (values <= self.high)

    def meets_linear(self, values: np.ndarray) -> np.ndarray:
        """Per row: whether all linear constraints hold."""
        values, matrix = values[:, self.coupled], self.matrix[:, self.coupled]
        totals, slack = values @ matrix.T, TOLERANCE * (abs(values) @ abs(matrix).T)
        return ((self.lower - slack <= totals) & (totals <= self.upper + slack)).all(1)

    def look_up(self, designs: Tensor, rows: Tensor, leaf: Leaf) -> Values:
        if isinstance(leaf, Known):
            return torch.from_numpy(self.known)[rows, leaf.column]
        if isinstance(leaf, Changed):
            return differ(designs, torch.from_numpy(self.own)[rows]).sum(1)
        return design_value(designs, leaf)

    def holds(self, condition: Condition, designs: Tensor, rows: Tensor) -> Tensor:
        violation = torch.as_tensor(condition.violation(partial(self.look_up, designs, rows)))
        holds = (violation == 0) | ((ROUNDING[0] < violation) & (violation < ROUNDING[1]))
        return holds.expand(len(designs))

    def meets_rules(self, designs: np.ndarray) -> np.ndarray:
        """Per row."""
        if not self.rules:
            return np.ones(len(designs), bool)
        each = torch.arange(len(designs))
        return self.holds(And(self.rules), torch.from_numpy(designs), each).numpy()

    def own_is_feasible(self) -> np.ndarray:
        """Per row: whether it could be returned as it is."""
        valid = self.own_is_valid()[:, self.free].all(1)
        return valid & self.meets_linear(self.own) & self.meets_rules(self.own)

    def own_is_valid(self) -> np.ndarray:
        """Per row and column: whether its own value could be returned."""
        on_grid = np.isclose(self.nearest_own(), self.own, rtol=1e-12, atol=0)
        blank = np.isnan(self.own) & self.may_be_blank
        return blank | (self.within(self.own) & (on_grid | ~self.strict))


def multiple(count: np.ndarray, step: np.ndarray) -> np.ndarray:
    """count * step, where 3 * 0.1 is 0.3 and not 0.30000000000000004."""
    power = 10.0 ** np.clip(5 - np.floor(np.log10(step)), 0, 22)
    whole = np.rint(step * power)
    decimal = abs(whole - step * power) < 1e-7
    return np.where(decimal & (step % 1 != 0), count * whole / power, count * step) + 0.0
