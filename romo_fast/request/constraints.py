"""From what a user asks of the suggestions to the search's region."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from romo_fast.data.columns import LEARNED
from romo_fast.data.schema import Names, Schema, listed, resolve
from romo_fast.optimize.repair import settle
from romo_fast.request.filters import cells_of, labels_of
from romo_fast.request.grammar import parse_condition
from romo_fast.request.limits import Limits, present_values
from romo_fast.space import Region, Space
from romo_fast.space.expressions import Comparison, Condition, HasLabel, Variable

_PER_COLUMN = "bounds", "levels", "steps", "max_change"  # in the order in which they apply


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


class _Rule(NamedTuple):
    """lower <= coefficients @ values <= upper, with ends for each row."""

    coefficients: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    text: str


def check_spelling(request: Request, log: pd.DataFrame, rows: pd.DataFrame | None = None) -> None:
    """Raises ValueError for a wrong name, label or expression, which needs no fit to find.

    A constraint may also name a column or a label that only the rows have.
    """
    names = [*listed(request.fixed), *listed(request.adjust)]
    for name in names + [name for option in _PER_COLUMN for name in _given(request, option)]:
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


def region_for(schema: Schema, space: Space, rows: pd.DataFrame, request: Request) -> Region:
    """Raises ValueError, naming the row and the constraint, if a row can have no suggestion."""
    free = free_inputs(schema, request.fixed, request.adjust)
    limits, rules = Limits(schema, space, rows, free), []
    for option in _PER_COLUMN:
        for arguments in _by_input(schema, free, option, _given(request, option)):
            getattr(limits, option)(*arguments)
    for condition, text in conditions_of(schema, rows, request):
        if (rule := _rule(schema, rows, limits.region, condition, text)) is None:
            raise _refusal(schema, condition, text)
        if len(involved := np.flatnonzero(rule.coefficients)) == 1:
            ends = np.stack([rule.lower, rule.upper]) / rule.coefficients[involved]
            limits.narrow(int(involved[0]), ends.min(0), ends.max(0), rule.text)
        else:
            rules.append(rule)
    region = limits.finish()
    whole = _under(region, rules)
    for row in np.flatnonzero(~whole.meets_linear(whole.nearest_own())).tolist():
        if _feasible(whole[[row]]):
            continue
        count = next(
            n for n in range(len(rules)) if not _feasible(_under(region, rules[: n + 1])[[row]])
        )
        raise ValueError(
            f"Row {rows.index[row]} cannot meet {rules[count].text}, given its fixed columns"
            f"{', the constraints before it' * (count > 0)} and the bounds (by default the "
            "logged range)."
        )
    return whole


def _given(request: Request, option: str) -> Mapping[Any, Any]:
    if not isinstance(given := getattr(request, option), Mapping | None):
        raise ValueError(f"{option} must be a dict with column names as its keys.")
    return given or {}


def _by_input(
    schema: Schema, free: np.ndarray, option: str, given: Mapping[Any, Any]
) -> Iterator[tuple[int, Any, Any]]:
    """Each free input that a dict names: its number, that name, and the value given."""
    for name, value in given.items():
        numbers = [number for number in schema.find([name], to_change=True) if free[number]]
        if not numbers:
            raise ValueError(f"{name!r} has {option}, but it is fixed, or constant in the log.")
        if option != "levels" and schema.inputs[numbers[0]].categorical:
            raise ValueError(f"{name!r} holds categories: give it levels, not {option}.")
        yield from ((number, name, value) for number in numbers)


def _labels(schema: Schema, rows: pd.DataFrame, name: Hashable) -> list[str] | None:
    """A column's logged labels and those in the rows; None if it holds numbers."""
    source, positions = resolve(name, schema.names.append(rows.columns).unique())
    columns = schema.parts.get(source, [])[positions or slice(None)]
    if len(columns) == 1 and columns[0].kind in LEARNED and not columns[0].categorical:
        return None
    logged = columns[0].levels if len(columns) == 1 else []
    present = labels_of(rows, name) if source in rows.columns else None
    return list(dict.fromkeys([*logged, *(present or [])])) or None


def _rule(
    schema: Schema, rows: pd.DataFrame, region: Region, condition: Condition, text: str
) -> _Rule | None:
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
        if not isinstance(leaf, Variable) or _is_outcome(schema, leaf):
            return None
        number = None if leaf.old else schema.numbers.get(leaf.key)
        if number is not None and region.free[number]:
            if schema.classes[number]:
                raise ValueError(
                    f"{leaf.key!r} does not hold numbers, so {text} cannot limit it. Give it "
                    "levels, or store it as numbers."
                )
            coefficients[number] = coefficient
        else:
            known = coefficient * present_values(schema, rows, leaf.key, text)
            limit, size = limit - known, size + abs(known)
    if relation in ("<", ">"):  # inside by a hundredth of the smallest step that the sum can take
        slack = -min(0.01 * abs(coefficients * region.grid)[coefficients != 0], default=1e-300)
    else:  # known terms alone need only add up to within rounding
        slack = 0 if coefficients.any() else 1e-12 * size
    lower = limit - (np.inf if "<" in relation else slack)
    return _Rule(coefficients, lower, limit + (np.inf if ">" in relation else slack), text)


def _is_outcome(schema: Schema, leaf: Variable) -> bool:
    return not leaf.old and leaf.key in (schema.target, *schema.ignored)


def _refusal(schema: Schema, condition: Condition, text: str) -> ValueError:
    """For all that the region's bounds and matrix cannot say."""
    for leaf in condition.leaves():
        if isinstance(leaf, Variable) and _is_outcome(schema, leaf):
            return ValueError(
                f"{text} refers to {leaf.key!r}, which is not one of the model's inputs."
            )
    return ValueError(
        f"{text} must be linear, without `or`, != or counts: write a / b <= 0.5 as a <= 0.5 * b, "
        "and give a category its levels."
    )


def _under(region: Region, rules: list[_Rule]) -> Region:
    if not rules:
        return region
    matrix, lower, upper, _ = map(np.array, zip(*rules, strict=True))
    return replace(region, matrix=matrix, lower=lower.T, upper=upper.T)


def _feasible(row: Region) -> bool:
    return not np.isnan(settle(row, row.nearest_own())[0, row.free]).any()
