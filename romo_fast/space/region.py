"""The values that each row may take, exactly and in the user's units."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

TOLERANCE = 1e-11  # of the size of a constraint's terms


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

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Region:
        by_row = "own", "low", "high", "lower", "upper"
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})

    @property
    def coupled(self) -> np.ndarray:
        """Per column: whether a linear constraint involves it."""
        return (self.matrix != 0).any(0)

    def nearest_own(self, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
        """The rows' own values, or `otherwise` where a free one is missing, snapped."""
        return self.snap(np.where(np.isnan(self.own), otherwise, self.own))

    def holding(self, columns: np.ndarray, otherwise: np.ndarray) -> Region:
        """With these columns fixed as near as allowed to their own values, or to `otherwise`."""
        own = np.where(columns & ~self._own_is_valid(), self.nearest_own(otherwise), self.own)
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
        for column, levels in self.levels.items():
            allowed, wanted = self.allowed(column), values[:, [column]].clip(levels[0], levels[-1])
            nearest = levels[np.where(allowed, abs(wanted - levels), np.inf).argmin(1)]
            snapped[:, column] = np.where(allowed.any(1), nearest, np.nan)
        return np.where(self.free, snapped, self.own)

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

    def own_is_feasible(self) -> np.ndarray:
        """Per row: whether it could be returned as it is."""
        return self._own_is_valid()[:, self.free].all(1) & self.meets_linear(self.own)

    def _own_is_valid(self) -> np.ndarray:
        on_grid = np.isclose(self.nearest_own(), self.own, rtol=1e-12, atol=0)
        return self.within(self.own) & (on_grid | ~self.strict)


def multiple(count: np.ndarray, step: np.ndarray) -> np.ndarray:
    """count * step, where 3 * 0.1 is 0.3 and not 0.30000000000000004."""
    power = 10.0 ** np.clip(5 - np.floor(np.log10(step)), 0, 22)
    whole = np.rint(step * power)
    decimal = abs(whole - step * power) < 1e-7
    return np.where(decimal & (step % 1 != 0), count * whole / power, count * step) + 0.0
