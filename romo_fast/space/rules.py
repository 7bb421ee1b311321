"""Expressions over designs. A variable's key is its column's position, and a label is a code."""

from __future__ import annotations

from dataclasses import dataclass

from romo_fast.space.expressions import Expression, HasLabel, Leaf, Values, Variable


@dataclass(frozen=True)
class Known(Leaf):
    """A number that each row brings with it: a column of `Region.known`."""

    column: int


@dataclass(frozen=True)
class Predicted(Leaf):
    """An outcome's true mean: of the design, or else of the row as it is now."""

    outcome: int
    old: bool = False


def has_outcomes(expression: Expression) -> bool:
    return any(isinstance(node, Predicted) for node in expression.walk())


def design_value(designs: Values, leaf: Leaf) -> Values:
    assert isinstance(leaf, Variable | HasLabel)
    values = designs[:, leaf.key]
    return (values == leaf.label) * 1.0 if isinstance(leaf, HasLabel) else values


def differ(a: Values, b: Values) -> Values:
    """Cell by cell, with two blanks alike."""
    return (a != b) & ((a == a) | (b == b))
