"""From what a user asks of the suggestions to the search's region."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from romo_fast.data.schema import Names, Schema, listed
from romo_fast.optimize.repair import settle
from romo_fast.request.grammar import CONSTANT, Linear, comparisons
from romo_fast.request.limits import Limits, present_values
from romo_fast.space import Region, Space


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
    for apply in (limits.bounds, limits.levels, limits.steps, limits.max_change):
        for arguments in _by_input(schema, free, apply.__name__, getattr(request, apply.__name__)):
            apply(*arguments)
    for text in listed(request.constraints):
        if "!=" in str(text):
            raise ValueError(f"{text!r} uses !=. Give the allowed levels instead.")
        for terms, relation in comparisons(str(text), schema.names.append(rows.columns).unique()):
            rule = _rule(schema, rows, limits.region, terms, relation, repr(text))
            if len(involved := np.flatnonzero(rule.coefficients)) == 1:
                ends = np.stack([rule.lower, rule.upper]) / rule.coefficients[involved]
                limits.narrow(int(involved[0]), ends.min(0), ends.max(0), rule.text)
            else:
                rules.append(rule)
    region = limits.finish()
    for row in np.flatnonzero(~_feasible(_under(region, rules))).tolist():
        count = next(
            n for n in range(len(rules)) if not _feasible(_under(region, rules[: n + 1])[[row]])
        )
        raise ValueError(
            f"Row {rows.index[row]} cannot meet {rules[count].text}, given its fixed columns"
            f"{', the constraints before it' * (count > 0)} and the bounds (by default the "
            "logged range)."
        )
    return _under(region, rules)


def _by_input(
    schema: Schema, free: np.ndarray, option: str, given: Any
) -> Iterator[tuple[int, Any, Any]]:
    """Each free input that a dict names: its number, that name, and the value given."""
    if not isinstance(given, Mapping | None):
        raise ValueError(f"{option} must be a dict with column names as its keys.")
    for name, value in (given or {}).items():
        numbers = [number for number in schema.find([name], to_change=True) if free[number]]
        if not numbers:
            raise ValueError(f"{name!r} has {option}, but it is fixed, or constant in the log.")
        if option != "levels" and schema.inputs[numbers[0]].categorical:
            raise ValueError(f"{name!r} holds categories: give it levels, not {option}.")
        yield from ((number, name, value) for number in numbers)


def _rule(
    schema: Schema, rows: pd.DataFrame, region: Region, terms: Linear, relation: str, text: str
) -> _Rule:
    """What is known of a row (its old values and fixed columns) moves into the rule's ends."""
    coefficients, (limit, size) = np.zeros(len(region.free)), np.zeros((2, len(rows)))
    for (name, old), coefficient in terms.items():
        if not old and name in (schema.target, *schema.ignored):
            raise ValueError(f"{text} refers to {name!r}, which is not one of the model's inputs.")
        number = None if old else schema.numbers.get(name)
        if number is not None and region.free[number]:
            if schema.classes[number]:
                raise ValueError(
                    f"{name!r} does not hold numbers, so {text} cannot limit it. Give it levels, "
                    "or store it as numbers."
                )
            coefficients[number] = coefficient
        else:
            known = 1 if (name, old) == CONSTANT else present_values(schema, rows, name, text)
            limit, size = limit - coefficient * known, size + abs(coefficient * known)
    if relation in ("<", ">"):  # inside by a hundredth of the smallest step that the sum can take
        slack = -min(0.01 * abs(coefficients * region.grid)[coefficients != 0], default=1e-300)
    else:  # known terms alone need only add up to within rounding
        slack = 0 if coefficients.any() else 1e-12 * size
    lower = limit - (np.inf if "<" in relation else slack)
    return _Rule(coefficients, lower, limit + (np.inf if ">" in relation else slack), text)


def _under(region: Region, rules: list[_Rule]) -> Region:
    if not rules:
        return region
    matrix, lower, upper, _ = map(np.array, zip(*rules, strict=True))
    return replace(region, matrix=matrix, lower=lower.T, upper=upper.T)


def _feasible(region: Region) -> np.ndarray:
    return ~np.isnan(settle(region, region.nearest_own())[:, region.free]).any(1)
