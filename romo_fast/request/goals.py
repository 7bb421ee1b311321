"""Goals as users state them: a column or a formula to maximize or minimize, or a value to match."""

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from romo_fast.data.patterns import is_pattern, matching
from romo_fast.data.schema import Roles, Schema, listed, resolve
from romo_fast.io import find_column
from romo_fast.request.binding import bound_leaf
from romo_fast.request.filters import labels_of
from romo_fast.request.grammar import parse_condition, parse_formula
from romo_fast.space.expressions import Expression, HasLabel, Leaf, Number, Variable

SIGNS = {"maximize": 1, "minimize": -1, "match": 0}


class Goal(NamedTuple):
    direction: str  # in SIGNS
    name: Hashable  # a column, or the text of a formula
    wanted: Any = None  # to match: [low, high], or a label

    @property
    def sign(self) -> int:
        """A label's probability is maximized."""
        return 1 if isinstance(self.wanted, str) else SIGNS[self.direction]

    @property
    def span(self) -> tuple[float, float] | None:
        return None if self.sign else (self.wanted[0], self.wanted[1])

    def __str__(self) -> str:
        if self.direction != "match":
            return f"{self.direction} {self.name!r}"
        ends = [self.wanted] if self.sign else dict.fromkeys(f"{end:g}" for end in self.wanted)
        return f"match {self.name!r} to {' to '.join(ends)}"


def goals_of(log: pd.DataFrame, maximize: Any, minimize: Any, match: Any) -> list[Goal]:
    if not isinstance(match, Mapping | None):
        raise ValueError("match must be a dict, such as {'viscosity': 35} or {'test': 'pass'}.")
    stated = [
        (direction, name, None)
        for direction, names in (("maximize", maximize), ("minimize", minimize))
        for name in ([names] if isinstance(names, tuple) and names in log else listed(names))
    ] + [("match", name, wanted) for name, wanted in (match or {}).items()]
    if not stated:
        raise ValueError("Name the goal with either maximize or minimize, or with match.")
    goals: dict[Hashable, Goal] = {}
    for direction, name, wanted in [(d, n, w) for d, text, w in stated for n in _each(log, text)]:
        formula = parse_formula(name, log.columns, partial(labels_of, log))
        name = formula.key if isinstance(formula, Variable) else name
        if name in goals:
            raise ValueError(f"{name!r} is a goal twice. Name it only once.")
        labels = labels_of(log, name) if isinstance(formula, Variable) else None
        if direction == "match":
            wanted = (
                _span(name, wanted) if labels is None else find_column(str(wanted), labels, "label")
            )
        goals[name] = Goal(direction, name, wanted)
    return list(goals.values())


def with_outcomes(log: pd.DataFrame, goals: list[Goal], roles: Roles, constraints: Any) -> Roles:
    """The roles, with the outcomes that the goals and some constraints imply.

    A column that is a goal by itself is an outcome, unless it is to be adjusted. One that a formula
    or a constraint names is an input, unless `adjust` and `fixed` are both given and lack it.
    """

    def sources(names: Any) -> list[Hashable]:
        return [resolve(name, log.columns)[0] for name in listed(names)]

    inputs, outcomes = sources(roles.adjust) + sources(roles.fixed), sources(roles.outcomes)
    direct = [goal.name for goal in goals if goal.name in log.columns]
    formulas = [parse_formula(goal.name, log.columns, partial(labels_of, log)) for goal in goals]
    named = [name for formula in formulas for name in sources(_names(formula))]
    implied = [name for name in direct if name not in sources(roles.adjust)]
    if roles.adjust is not None and roles.fixed is not None:
        limited = [name for text in listed(constraints) for name in _limited(log, text)]
        varying = [name for name in named + sources(limited) if log[name].nunique() > 1]
        implied += [name for name in varying if name not in inputs + sources(roles.ignore)]
    if not (outcomes := list(dict.fromkeys(implied + outcomes))):
        raise ValueError(
            f"{goals[0].name!r} is made of inputs alone, so there is nothing to learn. "
            "Name the measured columns with the `outcomes` option."
        )
    mentioned = [name for name in named if name not in outcomes] + listed(roles.mentioned)
    return roles._replace(outcomes=outcomes, mentioned=mentioned)


def expression_of(goal: Goal, schema: Schema) -> Expression:
    """Over a design's columns and the predicted outcomes."""

    def labels(name: Hashable) -> list[str] | None:
        column = schema.measured.get(name) or schema.parts.get(name, [None])[0]
        return column.levels if column and column.categorical else None

    def bound(leaf: Leaf) -> Expression:
        if not isinstance(leaf, Variable | HasLabel) or leaf.old:
            raise ValueError(f"The goal {goal.name!r} cannot use old() or changed(): a limit can.")
        if (found := bound_leaf(schema, leaf, repr(goal.name))) is not None:
            return found
        (column, *_) = schema.parts.get(leaf.key, [None])
        if column is None or column.kind != "constant" or column.levels:
            raise ValueError(f"The goal {goal.name!r} needs {leaf.key!r}, which is no input.")
        return Number(column.low)

    if isinstance(goal.wanted, str):
        return bound(HasLabel(goal.name, goal.wanted))
    return parse_formula(goal.name, schema.names, labels).map_leaves(bound)


def _each(log: pd.DataFrame, text: Hashable) -> list[Hashable]:
    """A pattern makes a goal of each column that it matches, unless it reads as a formula."""
    try:
        parse_formula(text, log.columns, partial(labels_of, log))
    except ValueError:
        if not (is_pattern(text, log.columns) and (names := matching(str(text), log.columns))):
            raise
        return names
    return [text]


def _span(name: Hashable, wanted: Any) -> list[float]:
    try:
        low, high = wanted if isinstance(wanted, tuple | list) else (float(wanted),) * 2
        low, high = (
            float(-math.inf if low is None else low),
            float(math.inf if high is None else high),
        )
    except TypeError, ValueError:
        low = high = math.nan
    if not (low <= high and (math.isfinite(low) or math.isfinite(high))):
        raise ValueError(f"{name!r} can match a number or a range (low, high), not {wanted!r}.")
    return [low, high]


def _names(expression: Expression) -> list[Hashable]:
    leaves = expression.leaves()
    return [leaf.key for leaf in leaves if isinstance(leaf, Variable | HasLabel) and not leaf.old]


def _limited(log: pd.DataFrame, text: str) -> Iterator[Hashable]:
    """A constraint that cannot be read here may name a column that only the rows have."""
    with suppress(ValueError):
        yield from _names(parse_condition(text, log.columns, partial(labels_of, log)))
