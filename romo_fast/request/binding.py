"""From expressions over names to expressions over designs, outcomes and what a row brings."""

from functools import partial

import numpy as np
import pandas as pd

from romo_fast.data.columns import level_codes
from romo_fast.data.schema import Schema
from romo_fast.optimize.pieces import can_be_drawn
from romo_fast.request.filters import look_up
from romo_fast.request.limits import present_values
from romo_fast.space.expressions import (
    Call,
    Comparison,
    Condition,
    Expression,
    HasLabel,
    Leaf,
    Number,
    Variable,
)
from romo_fast.space.rules import Known, Predicted, has_outcomes


def bound_leaf(schema: Schema, leaf: Variable | HasLabel, text: str) -> Expression | None:
    """As an outcome or an input; None if it is neither."""
    if (column := schema.measured.get(leaf.key)) is None and leaf.key not in schema.numbers:
        return None
    column = column or schema.inputs[schema.numbers[leaf.key]]
    if isinstance(leaf, Variable) and column.kind == "boolean" and leaf.key in schema.measured:
        leaf = HasLabel(leaf.key, "True", leaf.old)
    if column.categorical != isinstance(leaf, HasLabel):
        raise ValueError(
            f"{leaf.key!r} does not hold numbers, so {text} cannot use it as one. "
            "Compare it with a label, or store it as numbers."
        )
    label = str(leaf.label) if isinstance(leaf, HasLabel) else None
    if leaf.key not in schema.measured:
        number, code = schema.numbers[leaf.key], level_codes(pd.Series([label]), column.levels)[0]
        return Variable(number) if label is None else HasLabel(number, float(code))
    if (leaf.key, label) in schema.predicted:
        return Predicted(schema.predicted.index((leaf.key, label)), leaf.old)
    other = Predicted(schema.predicted.index((leaf.key, column.levels[1])), leaf.old)
    return Call("sum", (Number(1.0), Call("-", (other,))))


def is_ignored(schema: Schema, leaf: Variable | HasLabel) -> bool:
    """Such a column's old value is the row's, but nothing says what its new one will be."""
    return not leaf.old and leaf.key in schema.ignored


class Binder:
    """Binds some rows' constraints, and collects what those need to know of each row."""

    def __init__(self, schema: Schema, rows: pd.DataFrame, free: np.ndarray) -> None:
        self.schema, self.rows, self.free = schema, rows, free
        self._known: dict[Leaf, np.ndarray] = {}

    def condition(self, condition: Condition, text: str) -> Condition:
        for node in condition.walk():
            if isinstance(node, Comparison) and node.relation in ("==", "!="):
                self._refuse_exact_outcome(node, text)
        bound = condition.map_leaves(partial(self._leaf, text=text))
        if not has_outcomes(bound) and not can_be_drawn(bound):
            raise ValueError(
                f"{text} must be linear, or compare a count with a number: "
                "write a / b <= 0.5 as a <= 0.5 * b."
            )
        return bound

    def known(self) -> np.ndarray:
        return np.column_stack([np.empty((len(self.rows), 0)), *self._known.values()])

    def _leaf(self, leaf: Leaf, text: str) -> Expression:
        if not isinstance(leaf, Variable | HasLabel):
            return leaf
        if is_ignored(self.schema, leaf):
            raise ValueError(
                f"{text} refers to {leaf.key!r}, which is not one of the model's inputs or "
                "outcomes. To limit it, fit with it among the outcomes."
            )
        number = self.schema.numbers.get(leaf.key)
        moves = number is not None and self.free[number] and not leaf.old
        if moves or leaf.key in self.schema.measured:
            return bound_leaf(self.schema, leaf, text) or leaf
        if isinstance(leaf, HasLabel):
            self._known[leaf] = look_up(self.rows, leaf)
        else:
            self._known[leaf] = present_values(self.schema, self.rows, leaf.key, text)
        return Known(list(self._known).index(leaf))

    def _refuse_exact_outcome(self, comparison: Comparison, text: str) -> None:
        for leaf in comparison.leaves():
            if isinstance(leaf, Variable) and leaf.key in self.schema.measured:
                raise ValueError(
                    f"{text} asks for an exact {leaf.key!r}, which no prediction can promise. "
                    "Give it a range, or make matching it the goal."
                )
