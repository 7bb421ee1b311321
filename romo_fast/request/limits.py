"""The limits on single columns: what the log implies, and what a user adds."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.columns import MAX_LEVELS, Column, level_codes
from romo_fast.data.designs import amounts, to_values
from romo_fast.data.faults import refuse_rows
from romo_fast.data.schema import Schema, listed
from romo_fast.io.frames import find_column
from romo_fast.request.filters import cells_of, numbers_of
from romo_fast.space import Habits, Region, Space
from romo_fast.space.region import multiple

DIGITS = 3  # a real column's suggestions have this many digits within its deviation


class ColumnLimits:
    """Narrows `region` in place. Its methods take an input's number, and the user's name for it."""

    def __init__(
        self, schema: Schema, space: Space, habits: Habits, rows: pd.DataFrame, free: np.ndarray
    ) -> None:
        self.gaps, self.stated = habits.gaps, np.zeros_like(free)  # where the user chose the values
        self.schema, self.inputs, self.rows = schema, schema.inputs, rows
        low, high = np.array([(column.low, column.high) for column in self.inputs]).T
        high = np.where(schema.classes, schema.classes - 1, high)
        whole = np.array([column.kind == "integer" for column in self.inputs])
        size = np.minimum(space.stride(np.zeros(len(free))), np.where(high > low, high - low, 1))
        finest = 10 ** (np.floor(np.log10(size)) - DIGITS)
        grid = np.where(whole, 1, np.maximum(finest, [column.precision for column in self.inputs]))
        own, parents = to_values(schema, rows, optional=free), {s.parent for s in habits.switches}
        levels = {n: _logged_levels(c, n in parents) for n, c in enumerate(self.inputs) if free[n]}
        self.region = Region(
            own=own,
            free=free,
            low=np.tile(low, (len(rows), 1)),
            high=np.tile(high, (len(rows), 1)),
            grid=grid,
            stepped=whole,
            levels={number: values for number, values in levels.items() if len(values)},
            strict=np.zeros_like(free),
            matrix=np.empty((0, len(free))),
            lower=np.empty((len(rows), 0)),
            upper=np.empty((len(rows), 0)),
            known=np.empty((len(rows), 0)),
            may_be_blank=np.array([c.may_be_blank and c.source in rows for c in self.inputs]),
            switches=tuple(habits.switches),
        )
        self.reasons = [["the logged range"] for _ in self.inputs]  # for error messages

    def bounds(self, number: int, name: Hashable, ends: Any) -> None:
        column = self.inputs[number]
        try:
            low, high = ends
            low, high = (
                float(column.low if low is None else low),
                float(column.high if high is None else high),
            )
        except TypeError, ValueError:
            raise ValueError(f"The bounds of {name!r} must be (low, high), not {ends!r}.") from None
        if not low <= high:
            raise ValueError(f"The bounds of {name!r} are empty: {low:g} to {high:g}.")
        self.region.low[:, number], self.region.high[:, number] = low, high
        self.stated[number] = True
        self.reasons[number] = [f"the bounds {low:g} to {high:g}"]

    def levels(self, number: int, name: Hashable, levels: Any) -> None:
        allowed = np.unique([_level(self.inputs[number], level) for level in listed(levels)])
        if not len(allowed):
            raise ValueError(f"{name!r} needs at least one level.")
        if self.reasons[number] == ["the logged range"]:  # which the levels then replace
            self.region.low[:, number], self.region.high[:, number] = allowed[0], allowed[-1]
            self.reasons[number] = []
        self.region.levels[number], self.region.strict[number] = allowed, True
        self.stated[number] = True
        self.reasons[number].append("its levels")

    def steps(self, number: int, name: Hashable, step: Any) -> None:
        if not (isinstance(step, int | float | np.number) and 0 < step < np.inf):
            raise ValueError(f"The step of {name!r} must be a positive number, not {step!r}.")
        if number in self.region.levels and self.region.strict[number]:
            raise ValueError(f"Give {name!r} either levels or a step.")
        self.region.levels.pop(number, None)
        self.region.grid[number] = step
        self.region.stepped[number] = self.region.strict[number] = True
        self.stated[number] = True
        self.reasons[number].append(f"steps of {step:g}")

    def max_change(self, number: int, name: Hashable, change: Any) -> None:
        if not (isinstance(change, int | float | np.number) and change >= 0):
            raise ValueError(f"The largest change of {name!r} must be 0 or more, not {change!r}.")
        now = present_values(
            self.schema, self.rows, self.inputs[number].source, "its largest change"
        )
        self.narrow(number, now - change, now + change, f"a change of at most {change:g}")

    def narrow(self, number: int, low: np.ndarray, high: np.ndarray, reason: str) -> None:
        self.region.low[:, number] = np.maximum(self.region.low[:, number], low)
        self.region.high[:, number] = np.minimum(self.region.high[:, number], high)
        self.region.may_be_blank[number] = False
        self.reasons[number].append(reason)

    def finish(self) -> Region:
        """Raises ValueError if some row leaves a column no value."""
        for dtype in (np.float32, np.float16):
            self._keep_within(dtype)
        gaps = [gap for gap in self.gaps if not self.stated[gap.column]]
        region = replace(
            self.region,
            gaps=tuple(gap for gap in gaps if gap.column not in self.region.levels),
            may_be_blank=self.region.may_be_blank & ~self.stated,
        )
        for ends in (region.low, region.high):  # 0.7 * 90 allows 63, although it rounds to less
            with np.errstate(invalid="ignore"):
                nearest = multiple(np.rint(ends / region.grid), region.grid)
                close = region.stepped & (abs(ends - nearest) < 1e-8 * region.grid)
            ends[close] = nearest[close]
        empty = np.isnan(region.nearest_own()) & region.free & ~region.pinned
        refuse_rows(empty.any(1), lambda row: self._no_value(row, int(empty[row].argmax())))
        return region

    def _no_value(self, row: int, number: int) -> str:
        column, reasons = self.inputs[number], " and ".join(self.reasons[number])
        advice = " Give it a step to allow others." * (column.kind == "levels")
        return (
            f"Row {self.rows.index[row]}: no value of {column.name!r} ({column}) meets "
            f"{reasons}.{advice}"
        )

    def _keep_within(self, narrow: Any) -> None:
        """Draw the bounds of columns of this dtype in to its numbers, which a cast cannot cross."""
        single = {
            name
            for name, dtype in self.rows.dtypes.items()
            if getattr(dtype, "numpy_dtype", dtype) == narrow
        }
        numbers = [
            n
            for n, c in enumerate(self.inputs)
            if c.source in single and not c.levels and not self.region.stepped[n]
        ]
        low, high = self.region.low[:, numbers], self.region.high[:, numbers]
        with np.errstate(over="ignore"):
            first, last = low.astype(narrow), high.astype(narrow)
        first = np.where(first < low, np.nextafter(first, np.inf), first)
        last = np.where(last > high, np.nextafter(last, -np.inf), last)
        self.region.low[:, numbers] = np.where(first <= last, first, low)
        self.region.high[:, numbers] = np.where(first <= last, last, high)


def _logged_levels(column: Column, switches_others: bool) -> np.ndarray:
    if column.categorical:
        return np.arange(len(column.levels) - column.untried, dtype=float)
    if switches_others and column.kind == "integer" and column.high - column.low < MAX_LEVELS:
        return np.arange(column.low, column.high + 1)
    return np.array(column.levels, float)


def present_values(
    schema: Schema, rows: pd.DataFrame, name: Hashable, needed_by: str
) -> np.ndarray:
    is_text = any(c.categorical or c.kind == "date" for c in schema.parts.get(name, ()))
    numbers = numbers_of(rows, name) if is_text else amounts(cells_of(rows, name))
    refuse_rows(
        np.isnan(numbers) | np.isin(numbers, schema.missing),
        lambda row: f"Row {rows.index[row]} has no value for {name!r}, which {needed_by} needs.",
    )
    return numbers


def _level(column: Column, level: Any) -> float:
    if column.categorical:
        (code,) = level_codes(pd.Series([level]), column.levels)
        if not code >= 0:
            find_column(str(level), column.levels, f"logged {column.name} level")  # raises
        return code
    with suppress(TypeError, ValueError):
        if np.isfinite(float(level)):
            return float(level)
    raise ValueError(f"The levels of {column.name!r} must be numbers, not {level!r}.")
