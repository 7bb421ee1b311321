"""Formulas and conditions as trees, which run on NumPy arrays and on float64 tensors.

A leaf holds a key that means nothing here, such as a column's name or position. The caller says
what each leaf is worth, with a `Lookup`. There is no node for `not`: see `Condition.negated`.
"""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
import torch

type Values = Any  # a float, a NumPy array or a tensor; they may be mixed, and they broadcast
type Lookup = Callable[[Leaf], Values]
type Linear = dict[Leaf | None, float]  # each leaf's coefficient, and the constant under None

BARELY = 1e-300  # the violation of x < 1 at 1: above zero, and below any true distance


class Function(NamedTuple):
    apply: Callable[..., Values]  # to the array library (numpy or torch) and the arguments
    arity: int | None = None  # None: one or more


FUNCTIONS = {  # a text can call those whose names are words
    "-": Function(lambda xp, x: -x, 1),
    "*": Function(lambda xp, *xs: math.prod(xs)),
    "/": Function(lambda xp, x, y: x / y, 2),
    "**": Function(lambda xp, x, y: x**y, 2),
    "sum": Function(lambda xp, *xs: reduce(xp.add, xs)),
    "nonzero": Function(lambda xp, *xs: sum(_truth(abs(x) > 0) for x in xs)),
    "abs": Function(lambda xp, x: abs(x), 1),
    "min": Function(lambda xp, *xs: reduce(xp.minimum, xs)),
    "max": Function(lambda xp, *xs: reduce(xp.maximum, xs)),
    "log": Function(lambda xp, x: xp.log(x), 1),
    "sqrt": Function(lambda xp, x: xp.sqrt(x), 1),
}
RELATIONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_OPPOSITES = {"<=": ">", ">=": "<", "==": "!=", "!=": "==", "<": ">=", ">": "<="}


class Expression(ABC):
    @abstractmethod
    def evaluate(self, lookup: Lookup) -> Values:
        """In float64. What is undefined, such as the root of -1, is NaN."""

    def walk(self) -> Iterator[Expression]:
        """This node and all below it, from left to right."""
        yield self

    def leaves(self) -> list[Leaf]:
        return list(dict.fromkeys(node for node in self.walk() if isinstance(node, Leaf)))

    def map_leaves(self, change: Callable[[Leaf], Expression]) -> Expression:
        return self

    def linear(self) -> Linear | None:
        """As a weighted sum of leaves, or None if it is no such sum."""
        return None


@dataclass(frozen=True)
class Number(Expression):
    value: float

    def evaluate(self, lookup: Lookup) -> Values:
        return self.value

    def linear(self) -> Linear:
        return {None: self.value}


class Leaf(Expression):
    def evaluate(self, lookup: Lookup) -> Values:
        return lookup(self)

    def map_leaves(self, change: Callable[[Leaf], Expression]) -> Expression:
        return change(self)

    def linear(self) -> Linear:
        return {self: 1.0}


@dataclass(frozen=True)
class Variable(Leaf):
    """A column's value."""

    key: Hashable
    old: bool = False  # in the row as it is now, and not in the suggestion


@dataclass(frozen=True)
class HasLabel(Leaf):
    """1 where a column holds this label, and 0 elsewhere."""

    key: Hashable
    label: Hashable
    old: bool = False


@dataclass(frozen=True)
class Changed(Leaf):
    """How many of a design's values differ from its row's."""


class _Branch(Expression):
    parts: tuple[Expression, ...]

    def walk(self) -> Iterator[Expression]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def map_leaves(self, change: Callable[[Leaf], Expression]) -> Self:
        parts = tuple(part.map_leaves(change) for part in self.parts)
        return replace(self, parts=parts)  # type: ignore[type-var]


@dataclass(frozen=True)
class Call(_Branch):
    function: str  # in FUNCTIONS
    parts: tuple[Expression, ...]

    def evaluate(self, lookup: Lookup) -> Values:
        return _apply(self.function, [part.evaluate(lookup) for part in self.parts])

    def linear(self) -> Linear | None:
        forms = [form for part in self.parts if (form := part.linear()) is not None]
        if len(forms) < len(self.parts):
            return None
        varying = [form for form in forms if form.keys() != {None}]
        constants = [form[None] for form in forms if form.keys() == {None}]
        match self.function, varying:
            case _, []:
                return {None: float(_apply(self.function, constants))}
            case "sum", _:
                return _weighted_sum((1, form) for form in forms)
            case "-", [form]:
                return _weighted_sum([(-1, form)])
            case "*", [form]:
                return _weighted_sum([(math.prod(constants), form)])
            case "/", [form] if form is forms[0] and constants[0]:
                return _weighted_sum([(1 / constants[0], form)])
        return None


class Condition(_Branch):
    """As a number, it is 1 where it holds and 0 elsewhere."""

    @abstractmethod
    def violation(self, lookup: Lookup) -> Values:
        """0 exactly where it holds. Elsewhere it grows with the distance from holding."""

    @abstractmethod
    def negated(self) -> Condition:
        """The opposite, with `not` pushed inward. A missing x meets neither x < 1 nor x >= 1."""

    def holds(self, lookup: Lookup) -> Values:
        return self.violation(lookup) == 0

    def evaluate(self, lookup: Lookup) -> Values:
        return _truth(self.holds(lookup))

    def conjuncts(self) -> list[Condition]:
        """The conditions between its top-level `and`s."""
        return [self]


@dataclass(frozen=True)
class Comparison(Condition):
    relation: str  # in RELATIONS
    parts: tuple[Expression, Expression]

    @property
    def difference(self) -> Expression:
        """The left side minus the right."""
        return Call("sum", (self.parts[0], Call("-", self.parts[1:])))

    def violation(self, lookup: Lookup) -> Values:
        """The gap between the sides: infinite if one is missing, and 1 where `!=` fails."""
        xp, (left, right) = _alike([part.evaluate(lookup) for part in self.parts])
        with np.errstate(all="ignore"):
            gap = abs(left - right) + (1 if self.relation == "!=" else BARELY)
        gap = xp.where(xp.isnan(gap), math.inf, gap)
        return xp.where(RELATIONS[self.relation](left, right), 0.0, gap)

    def negated(self) -> Condition:
        return Comparison(_OPPOSITES[self.relation], self.parts)


@dataclass(frozen=True)
class And(Condition):
    parts: tuple[Condition, ...]

    def violation(self, lookup: Lookup) -> Values:
        return _apply("sum", [part.violation(lookup) for part in self.parts])

    def negated(self) -> Condition:
        return Or(tuple(part.negated() for part in self.parts))

    def conjuncts(self) -> list[Condition]:
        return [conjunct for part in self.parts for conjunct in part.conjuncts()]


@dataclass(frozen=True)
class Or(Condition):
    parts: tuple[Condition, ...]

    def violation(self, lookup: Lookup) -> Values:
        return _apply("min", [part.violation(lookup) for part in self.parts])

    def negated(self) -> Condition:
        return And(tuple(part.negated() for part in self.parts))


def _apply(function: str, arguments: list[Values]) -> Values:
    xp, arguments = _alike(arguments)
    with np.errstate(all="ignore"):
        return FUNCTIONS[function].apply(xp, *arguments)


def _alike(values: list[Values]) -> tuple[ModuleType, list[Values]]:
    """The values in float64 and in one library, which is torch if any of them is a tensor."""
    for value in values:
        if isinstance(value, torch.Tensor):
            device = value.device
            return torch, [torch.as_tensor(v, dtype=torch.float64, device=device) for v in values]
    return np, [np.asarray(value, np.float64) for value in values]


def _truth(mask: Values) -> Values:
    return _alike([mask])[1][0]


def _weighted_sum(forms: Iterable[tuple[float, Linear]]) -> Linear:
    total: Linear = {}
    for weight, form in forms:
        for leaf, coefficient in form.items():
            total[leaf] = total.get(leaf, 0.0) + weight * coefficient
    return total
