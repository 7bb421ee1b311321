"""From what a user asks of the suggestions to the search's region."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.search import Region, Space
from romo_fast.search.repair import settle
from romo_fast.tables.columns import Column, as_text
from romo_fast.tables.designs import to_values
from romo_fast.tables.expressions import CONSTANT, Linear, comparisons, numbers_of
from romo_fast.tables.frames import find_column
from romo_fast.tables.schema import Names, Schema, listed

DIGITS = 3  # a real column's suggestions have this many digits within its deviation


@dataclass(frozen=True)
class Request:
    """The arguments of `Model.improve` that limit its suggestions."""

    fixed: Names = None
    adjust: Names = None
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None
    levels: Mapping[Any, Iterable[Any]] | None = None
    steps: Mapping[Any, float] | None = None
    max_change: Mapping[Any, float] | None = None
    constraints: Iterable[str] = ()


def free_inputs(schema: Schema, fixed: Names, adjust: Names) -> np.ndarray:
    """Per input: whether it may change."""
    held, free = schema.find(fixed), np.full(len(schema.inputs), adjust is None)
    free[schema.find(adjust, to_change=True)] = True
    for number in held:
        if adjust is not None and free[number] and schema.inputs[number].position is None:
            raise ValueError(f"{schema.inputs[number].name!r} is both fixed and to be adjusted.")
    free[held] = False
    if not free.any():
        raise ValueError(
            "No column is left to adjust. Constant columns, dates and IDs never change."
        )
    return free


def region_for(schema: Schema, space: Space, rows: pd.DataFrame, request: Request) -> Region:
    """Raises ValueError, naming the row and the constraint, if a row can have no suggestion."""
    builder = _Builder(schema, space, rows, free_inputs(schema, request.fixed, request.adjust))
    for number, name, ends in builder.each(request.bounds, "bounds", numeric=True):
        builder.bound(number, name, ends)
    for number, name, levels in builder.each(request.levels, "levels", numeric=False):
        builder.allow(number, name, listed(levels))
    for number, name, step in builder.each(request.steps, "steps", numeric=True):
        builder.step(number, name, _positive(step, f"The step of {name!r}"))
    for number, name, change in builder.each(request.max_change, "max_change", numeric=True):
        change = 0.0 if change == 0 else _positive(change, f"The largest change of {name!r}")
        now = builder.old(schema.inputs[number].source, f"max_change for {name!r}")
        builder.narrow(number, now - change, now + change, f"a change of at most {change:g}")
    for text in listed(request.constraints):
        names = schema.names.append(rows.columns).unique()
        for terms, relation in comparisons(str(text), names):
            builder.constrain(terms, relation, repr(text))
    return builder.finish()


def _positive(value: Any, what: str) -> float:
    if not (isinstance(value, int | float | np.number) and 0 < value < np.inf):
        raise ValueError(f"{what} must be a positive number, not {value!r}.")
    return float(value)


class _Builder:
    """Starts from what the log implies: its ranges, its levels and its whole numbers."""

    def __init__(self, schema: Schema, space: Space, rows: pd.DataFrame, free: np.ndarray) -> None:
        self.schema, self.rows, inputs = schema, rows, schema.inputs
        own = to_values(schema, rows, optional=free)
        whole = np.array([column.kind == "integer" for column in inputs])
        tidy = 10.0 ** (
            np.floor(
                np.log10(
                    np.minimum(space.scale[space.first], [c.high - c.low or 1 for c in inputs])
                )
            )
            - DIGITS
        )
        levels = {
            n: np.array(range(len(c.levels)) if c.categorical else c.levels, float)
            for n, c in enumerate(inputs)
            if c.levels and free[n]
        }
        low = np.tile([column.low for column in inputs], (len(rows), 1))
        high = np.tile(
            [len(c.levels) - 1.0 if c.categorical else c.high for c in inputs], (len(rows), 1)
        )
        none = np.empty((len(rows), 0))
        self.region = Region(
            own,
            free,
            low,
            high,
            np.where(whole, 1, tidy),
            whole,
            levels,
            np.zeros_like(free),
            np.empty((0, len(inputs))),
            none,
            none,
        )
        self.reasons = [["the logged range"] for _ in inputs]  # what limits each input
        self.bounded: set[int] = set()
        self.linear: list[tuple[np.ndarray, np.ndarray, np.ndarray, str]] = []
        self.numbers = {c.source: n for n, c in enumerate(inputs) if not c.categorical}

    def each(
        self, given: Mapping[Any, Any] | None, option: str, numeric: bool
    ) -> Iterator[tuple[int, Any, Any]]:
        if not isinstance(given, Mapping | None):
            raise ValueError(f"{option} must be a dict with column names as its keys.")
        for name, value in (given or {}).items():
            numbers = self.schema.find([name], to_change=True)
            if not self.region.free[numbers].any():
                raise ValueError(f"{name!r} has {option}, but it is fixed, or constant in the log.")
            if numeric and self.schema.inputs[numbers[0]].categorical:
                raise ValueError(f"{name!r} holds categories: give it levels, not {option}.")
            yield from ((number, name, value) for number in numbers if self.region.free[number])

    def bound(self, number: int, name: Hashable, ends: Any) -> None:
        column = self.schema.inputs[number]
        try:
            low, high = (
                logged if end is None else float(end)
                for end, logged in zip(ends, (column.low, column.high), strict=True)
            )
        except (TypeError, ValueError):
            raise ValueError(f"The bounds of {name!r} must be (low, high), not {ends!r}.") from None
        if not low <= high:
            raise ValueError(f"The bounds of {name!r} are empty: {low:g} to {high:g}.")
        self.region.low[:, number], self.region.high[:, number] = low, high
        self.bounded.add(number)
        self.reasons[number] = [f"the bounds {low:g} to {high:g}"]

    def allow(self, number: int, name: Hashable, levels: list[Any]) -> None:
        column = self.schema.inputs[number]
        allowed = np.unique([_level(column, level) for level in levels])
        if not len(allowed):
            raise ValueError(f"{name!r} needs at least one level.")
        if number not in self.bounded and not column.categorical:
            self.region.low[:, number], self.region.high[:, number] = allowed[0], allowed[-1]
            self.reasons[number] = []
        self.region.levels[number], self.region.strict[number] = allowed, True
        self.reasons[number].append("its levels")

    def step(self, number: int, name: Hashable, step: float) -> None:
        if number in self.region.levels and self.region.strict[number]:
            raise ValueError(f"Give {name!r} either levels or a step.")
        self.region.levels.pop(number, None)
        self.region.grid[number] = step
        self.region.stepped[number] = self.region.strict[number] = True
        self.reasons[number].append(f"steps of {step:g}")

    def narrow(self, number: int, low: np.ndarray, high: np.ndarray, reason: str) -> None:
        self.region.low[:, number] = np.maximum(self.region.low[:, number], low)
        self.region.high[:, number] = np.minimum(self.region.high[:, number], high)
        self.reasons[number].append(reason)

    def old(self, name: Hashable, reason: str) -> np.ndarray:
        numbers = numbers_of(self.rows, name)
        if np.isnan(numbers).any():
            row = self.rows.index[np.isnan(numbers).argmax()]
            raise ValueError(f"Row {row} has no value for {name!r}, which {reason} needs.")
        return numbers

    def constrain(self, terms: Linear, relation: str, text: str) -> None:
        if relation == "!=":
            raise ValueError(f"{text} uses !=. Give the allowed levels instead.")
        coefficients, limit = np.zeros(len(self.region.free)), np.zeros(len(self.rows))
        size = np.zeros(len(self.rows))
        for term, coefficient in terms.items():
            name, is_old = term
            if not is_old and name in self.numbers and self.region.free[self.numbers[name]]:
                coefficients[self.numbers[name]] = coefficient
            elif (
                not is_old
                and term != CONSTANT
                and name in (self.schema.target, *self.schema.ignored)
            ):
                raise ValueError(
                    f"{text} refers to {name!r}, which is not one of the model's inputs."
                )
            else:
                known = coefficient * (1 if term == CONSTANT else self.old(name, text))
                limit, size = limit - known, size + abs(known)
        (involved,) = coefficients.nonzero()
        gap = 1e-12 * size if not len(involved) else 0.0  # known terms alone need only add up
        if relation in ("<", ">"):
            gap = -min(1e-2 * abs(coefficients * self.region.grid)[involved], default=1e-300)
        lower = limit - (np.inf if "<" in relation else gap)
        upper = limit + (np.inf if ">" in relation else gap)
        if len(involved) == 1:
            ends = np.sort(np.stack([lower, upper]) / coefficients[involved], 0)
            self.narrow(involved[0], ends[0], ends[1], text)
        else:
            self.linear.append((coefficients, lower, upper, text))

    def finish(self) -> Region:
        self._keep_within_dtypes()
        middle = np.where(
            np.isnan(self.region.own), self.region.low.clip(-1e9, 1e9), self.region.own
        )
        for row, number in np.argwhere(np.isnan(self.region.snap(middle)) & self.region.free)[:1]:
            column = self.schema.inputs[number]
            raise ValueError(
                f"Row {self.rows.index[row]}: no value of {column.name!r} ({column}) meets "
                f"{' and '.join(self.reasons[number])}."
            )
        region = self._with_linear(len(self.linear))
        for row in np.flatnonzero(np.isnan(settle(region, middle)[:, region.free]).any(1))[:1]:
            for count, (*_, text) in enumerate(self.linear):
                if np.isnan(
                    settle(self._with_linear(count + 1)[[row]], middle[[row]])[0, region.free]
                ).any():
                    others = " and the constraints before it" if count else ""
                    raise ValueError(
                        f"Row {self.rows.index[row]} cannot meet {text}, given its fixed columns, "
                        f"the bounds (by default the logged range){others}."
                    )
        return region

    def _with_linear(self, count: int) -> Region:
        if not count:
            return self.region
        matrix, lower, upper = (
            np.array([c[part] for c in self.linear[:count]]) for part in range(3)
        )
        return replace(self.region, matrix=matrix, lower=lower.T, upper=upper.T)

    def _keep_within_dtypes(self) -> None:
        """Draw float32 columns' bounds in to float32 numbers, so that a cast cannot cross them."""
        dtypes = self.rows.dtypes.to_dict()
        narrow = [
            n
            for name, n in self.numbers.items()
            if dtypes.get(name) == np.float32 and n not in self.region.levels
        ]
        with np.errstate(over="ignore"):
            low, high = (
                end[:, narrow].astype(np.float32) for end in (self.region.low, self.region.high)
            )
        low = np.where(low < self.region.low[:, narrow], np.nextafter(low, np.inf), low)
        high = np.where(high > self.region.high[:, narrow], np.nextafter(high, -np.inf), high)
        self.region.low[:, narrow] = np.where(low <= high, low, self.region.low[:, narrow])
        self.region.high[:, narrow] = np.where(low <= high, high, self.region.high[:, narrow])


def _level(column: Column, level: Any) -> float:
    if column.categorical:
        text = find_column(
            as_text(pd.Series([level])).iloc[0], column.levels, f"logged {column.name} level"
        )
        return column.levels.index(text)
    try:
        if np.isfinite(number := float(level)):
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError(f"The levels of {column.name!r} must be numbers, not {level!r}.")
