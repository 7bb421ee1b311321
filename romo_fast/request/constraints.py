"""From what a user asks of the suggestions to the search's region."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from romo_fast.data.columns import CARRIED, LEARNED
from romo_fast.data.faults import RowError, refuse_rows
from romo_fast.data.patterns import spelt_out, with_keys_spelt_out
from romo_fast.data.schema import Names, Schema, listed, resolve
from romo_fast.optimize.pieces import NoDesignError, draw_pieces
from romo_fast.optimize.repair import settle
from romo_fast.request.binding import Binder, is_ignored
from romo_fast.request.filters import cells_of, labels_of
from romo_fast.request.grammar import parse_condition
from romo_fast.request.limits import ColumnLimits, present_values
from romo_fast.space import Habits, Region, Space
from romo_fast.space.expressions import Comparison, Condition, HasLabel, Variable
from romo_fast.space.rules import Predicted, has_outcomes

PER_COLUMN = "bounds", "levels", "steps", "max_change"  # in the order in which they apply
NAMED = 4  # other constraints, in the message about one that cannot be met
_RIVALS = {"levels": "steps", "steps": "levels"}  # a column takes one or the other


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

    def by_column(self, option: str) -> Mapping[Any, Any]:
        if not isinstance(given := getattr(self, option), Mapping | None):
            raise ValueError(f"{option} must be a dict with column names as its keys.")
        return given or {}

    def plain(self) -> Request:
        """With lists in place of iterators and arrays, so that it can be read twice, and saved."""

        def plainly(value: Any) -> Any:
            return (
                listed(value)
                if isinstance(value, Iterable) and not isinstance(value, str)
                else value
            )

        limits: Any = {
            option: {name: plainly(value) for name, value in self.by_column(option).items()}
            for option in PER_COLUMN
        }
        fixed, adjust = (None if n is None else listed(n) for n in (self.fixed, self.adjust))
        return Request(fixed, adjust, **limits, constraints=listed(self.constraints))

    def under(self, schema: Schema, free: np.ndarray, defaults: Request | None = None) -> Request:
        """In full, and with no patterns.

        Unless `adjust` says otherwise, the inputs that are not `free` by default stay fixed.
        A limit on a column takes the place of its default. Constraints add to the default ones.
        """
        own, defaults = self.plain(), defaults or Request()
        settable = [name for name, parts in schema.parts.items() if parts[0].kind not in CARRIED]
        fixed, adjust = spelt_out([own.fixed, own.adjust], schema.names, settable)
        kept = [] if adjust is not None else np.flatnonzero(~free).tolist()
        fixed = list(dict.fromkeys([*listed(fixed), *(schema.inputs[n].name for n in kept)]))
        free = free_inputs(schema, fixed, adjust)
        stated = {option: own._spelt_out(option, schema, free) for option in PER_COLUMN}
        limits: Any = {}
        for option in PER_COLUMN:
            names = [*stated[option], *stated.get(_RIVALS.get(option, ""), ())]
            replaced = {resolve(name, schema.names) for name in names}
            limits[option] = {
                name: limit
                for name, limit in defaults._spelt_out(option, schema, free | True).items()
                if resolve(name, schema.names) not in replaced and free[schema.find([name])].any()
            } | stated[option]
        constraints = dict.fromkeys([*defaults.constraints, *own.constraints])
        return Request(fixed, adjust, **limits, constraints=list(constraints))

    def _spelt_out(self, option: str, schema: Schema, free: np.ndarray) -> dict[Any, Any]:
        """A pattern stands for those free inputs that can take such a limit."""
        if not (given := self.by_column(option)):
            return {}
        suits = free & ((schema.classes == 0) | (option == "levels"))
        among = [source for source, numbers in schema.learned.items() if suits[numbers].any()]
        return with_keys_spelt_out(given, schema.names, among)


class _Linear(NamedTuple):
    """lower <= coefficients @ values <= upper, with ends for each row."""

    coefficients: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def check_spelling(request: Request, log: pd.DataFrame, rows: pd.DataFrame | None = None) -> None:
    """Raises ValueError for a wrong name, label or expression, which needs no fit to find.

    A constraint may also name a column or a label that only the rows have.
    """
    names = [*listed(request.fixed), *listed(request.adjust)]
    names += [name for option in PER_COLUMN for name in request.by_column(option)]
    for name in listed(spelt_out([names], log.columns)[0]):
        resolve(name, log.columns)
    if texts := listed(request.constraints):
        table = log if rows is None else pd.concat([log, rows], ignore_index=True)
        for text in texts:
            for leaf in parse_condition(text, table.columns, partial(labels_of, table)).leaves():
                if isinstance(leaf, Variable | HasLabel):
                    cells_of(table, leaf.key)


def conditions_of(
    schema: Schema, rows: pd.DataFrame, request: Request
) -> Iterator[tuple[Condition, str]]:
    """The constraints, split at their top-level `and`s, each with its whole text in quotes."""
    names = schema.names.append(rows.columns).unique()
    for text in listed(request.constraints):
        for condition in parse_condition(text, names, partial(_labels, schema, rows)).conjuncts():
            yield condition, repr(text)


def free_inputs(schema: Schema, fixed: Names, adjust: Names) -> np.ndarray:
    """Per input: whether it may change."""
    held, free = schema.find(fixed), np.full(len(schema.inputs), adjust is None)
    free[schema.find(adjust, to_change=True)] = True
    for number in held:
        if adjust is not None and free[number] and schema.inputs[number].position is None:
            raise ValueError(f"{schema.inputs[number].name!r} is both fixed and to be adjusted.")
    free[held] = False
    if not free.any():
        raise ValueError("No column is left to adjust. Constants, dates and IDs never change.")
    return free


def region_for(
    schema: Schema, space: Space, habits: Habits, rows: pd.DataFrame, request: Request
) -> Region:
    """Raises ValueError, naming the row and the constraint, if a row can have no suggestion."""
    return _region(schema, space, habits, rows, request, conditions_of(schema, rows, request))


def region_of_some(
    schema: Schema, space: Space, habits: Habits, rows: pd.DataFrame, request: Request
) -> tuple[Region, dict[int, str]]:
    """Of those rows that can have a suggestion. Also why each other one cannot, by its position."""
    conditions = list(conditions_of(schema, rows, request))  # a label may be in a bad row alone
    places, reasons = np.arange(len(rows)), dict[int, str]()
    while True:
        try:
            return _region(schema, space, habits, rows.iloc[places], request, conditions), reasons
        except RowError as error:
            reasons |= {int(places[row]): error.reason(row) for row in error.rows}
            places = np.delete(places, error.rows)


def _region(
    schema: Schema,
    space: Space,
    habits: Habits,
    rows: pd.DataFrame,
    request: Request,
    conditions: Iterable[tuple[Condition, str]],
) -> Region:
    free = free_inputs(schema, request.fixed, request.adjust)
    limits, binder = ColumnLimits(schema, space, habits, rows, free), Binder(schema, rows, free)
    for option in PER_COLUMN:
        for arguments in _by_input(schema, free, option, request.by_column(option)):
            getattr(limits, option)(*arguments)
    stated: list[tuple[_Linear | Condition, str]] = []
    narrowing: list[str] = []
    for condition, text in conditions:
        if (linear := _linear(schema, rows, limits.region, condition, text)) is None:
            stated.append((binder.condition(condition, text), text))
        elif len(involved := np.flatnonzero(linear.coefficients)) == 1:
            ends = np.stack([linear.lower, linear.upper]) / linear.coefficients[involved]
            limits.narrow(int(involved[0]), ends.min(0), ends.max(0), text)
            narrowing.append(text)
        else:
            stated.append((linear, text))
    _refuse_contradictions([pair for pair in stated if isinstance(pair[0], Comparison)])
    region = replace(limits.finish(), known=binder.known())
    whole, nearest = _under(region, stated), region.nearest_own()

    def reason(row: int) -> str:
        count = next(
            n for n in range(len(stated)) if not _feasible(_under(region, stated[: n + 1])[[row]])
        )
        text = stated[count][1]
        others = [t for t in dict.fromkeys(narrowing + [t for _, t in stated[:count]]) if t != text]
        named = [*others[:NAMED], *["further constraints"] * (len(others) > NAMED)]
        return (
            f"Row {rows.index[row]} cannot meet {text}, given "
            f"{', '.join([*named, 'its fixed columns'])} and the bounds (by default the "
            "logged range)."
        )

    breaks = ~(whole.meets_linear(nearest) & whole.meets_rules(nearest))
    breaks[breaks] = [not _feasible(whole[[row]]) for row in np.flatnonzero(breaks)]
    refuse_rows(breaks, reason)
    return whole


def _refuse_contradictions(comparisons: list[tuple[Any, str]]) -> None:
    """Limits on an outcome that are merely out of reach give the nearest design instead."""
    ends = [(*end, text) for c, text in comparisons if (end := outcome_end(c))]
    for (outcome, is_low, low, one), (same, also_low, high, other) in product(ends, repeat=2):
        if outcome == same and is_low and not also_low and low > high:
            texts = " and ".join(dict.fromkeys([one, other]))
            raise ValueError(f"No value can meet {texts}: {low:g} is above {high:g}.")


def outcome_end(limit: Condition) -> tuple[Predicted, bool, float] | None:
    """If it holds an outcome to one side of a number: which, whether above, and the number."""
    if not isinstance(limit, Comparison) or limit.relation in ("==", "!="):
        return None
    terms = dict(limit.difference.linear() or {})
    constant = terms.pop(None, 0.0)
    match list(terms.items()):
        case [(Predicted(old=False) as outcome, slope)] if slope:
            return outcome, (">" in limit.relation) == (slope > 0), -constant / slope + 0.0
    return None


def _by_input(
    schema: Schema, free: np.ndarray, option: str, given: Mapping[Any, Any]
) -> Iterator[tuple[int, Any, Any]]:
    """Each free input that a dict names: its number, that name, and the value given."""
    named: dict[Hashable, Hashable] = {}
    for name, value in given.items():
        source, positions = resolve(name, schema.names)
        if positions is None and named.setdefault(source, name) != name:
            raise ValueError(f"{source!r} has {option} twice, as {named[source]!r} and {name!r}.")
        numbers = [number for number in schema.find([name], to_change=True) if free[number]]
        if not numbers:
            raise ValueError(f"{name!r} has {option}, but it is fixed, or constant in the log.")
        if option != "levels" and schema.inputs[numbers[0]].categorical:
            raise ValueError(f"{name!r} holds categories: give it levels, not {option}.")
        yield from ((number, name, value) for number in numbers)


def _labels(schema: Schema, rows: pd.DataFrame, name: Hashable) -> list[str] | None:
    """A column's logged labels and those in the rows; None if it holds numbers."""
    source, positions = resolve(name, schema.names.append(rows.columns).unique())
    if source in schema.measured:
        return schema.measured[source].levels or None
    columns = schema.parts.get(source, [])[positions or slice(None)]
    if len(columns) == 1 and columns[0].kind in LEARNED and not columns[0].categorical:
        return None
    logged = columns[0].levels if len(columns) == 1 else []
    present = labels_of(rows, name) if source in rows.columns else None
    return list(dict.fromkeys([*logged, *(present or [])])) or None


def _linear(
    schema: Schema, rows: pd.DataFrame, region: Region, condition: Condition, text: str
) -> _Linear | None:
    """None unless the condition is a linear comparison of inputs and known numbers.

    What is known of a row (its old values and fixed columns) moves into the rule's ends.
    """
    if not isinstance(condition, Comparison) or (relation := condition.relation) == "!=":
        return None
    if (terms := condition.difference.linear()) is None:
        return None
    if not np.isfinite(list(terms.values())).all():
        raise ValueError(f"A number in {text} is too large, or undefined.")
    constant = terms.pop(None, 0.0)
    coefficients = np.zeros(len(region.free))
    limit, size = np.full(len(rows), -constant), np.full(len(rows), abs(constant))
    for leaf, coefficient in terms.items():
        if (
            not isinstance(leaf, Variable)
            or leaf.key in schema.measured
            or is_ignored(schema, leaf)
        ):
            return None
        number = None if leaf.old else schema.numbers.get(leaf.key)
        if number is not None and region.free[number]:
            if schema.classes[number]:
                return None
            coefficients[number] = coefficient
        else:
            known = coefficient * present_values(schema, rows, leaf.key, text)
            limit, size = limit - known, size + abs(known)
    if relation in ("<", ">"):  # inside by a hundredth of the smallest step that the sum can take
        slack = -min(0.01 * abs(coefficients * region.grid)[coefficients != 0], default=1e-300)
    else:  # known terms alone need only add up to within rounding
        slack = 0 if coefficients.any() else 1e-12 * size
    lower = limit - (np.inf if "<" in relation else slack)
    return _Linear(coefficients, lower, limit + (np.inf if ">" in relation else slack))


def _under(region: Region, stated: list[tuple[_Linear | Condition, str]]) -> Region:
    conditions = [part for part, _ in stated if isinstance(part, Condition)]
    region = replace(
        region,
        rules=tuple(part for part in conditions if not has_outcomes(part)),
        outcome_limits=tuple(part for part in conditions if has_outcomes(part)),
    )
    if not (linear := [part for part, _ in stated if isinstance(part, _Linear)]):
        return region
    matrix, lower, upper = (np.array(part) for part in zip(*linear, strict=True))
    return replace(region, matrix=matrix, lower=lower.T, upper=upper.T)


def _feasible(row: Region) -> bool:
    nearest = settle(row, row.nearest_own())
    if np.isnan(nearest[0, row.free & ~row.pinned[0]]).any():
        return False
    try:
        return not row.rules or bool(draw_pieces(row, nearest[None], abs(nearest - row.own), 1))
    except NoDesignError:
        return False
