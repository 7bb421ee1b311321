"""How numbers and cells are written for people."""

import math

import numpy as np

from romo_fast.data.columns import BLANK
from romo_fast.model.quantities import Quantity
from romo_fast.model.suggestions import Estimate, Suggestions
from romo_fast.space.rules import Predicted, differ

WEAK_SUPPORT = 0.67  # half as far again from the log as logged rows usually are
TYPED_DIGITS = 10  # a logged number with more was computed, and its last digits mean nothing


class Changes:
    """Which columns each suggestion moved, how far, and how to write their names and values."""

    def __init__(self, found: Suggestions) -> None:
        self.found, self.inputs = found, found.schema.inputs
        self.moved, self.weak = differ(found.before, found.after), found.support < WEAK_SUPPORT
        # In deviations of the log; a new category, or a value where there was none, counts 1.
        distance = abs(found.after - found.before) / found.model.space.stride(found.after)
        self.size = self.moved * np.where(
            found.schema.classes > 0, 1, np.nan_to_num(distance, nan=1)
        )

    def largest(self, suggestion: int, parts: np.ndarray) -> list[int]:
        """The inputs that a suggestion moved, by their `parts` in its gain or else by distance."""
        order = np.lexsort((-self.size[suggestion], -np.nan_to_num(abs(parts))))
        return order[self.moved[suggestion, order]].tolist()

    def name(self, number: int) -> str:
        """A sequence's positions count from 1 here, as they do in mutations."""
        column = self.inputs[number]
        if column.position is None:
            return self.found.schema.title(column.source)
        return f"{column.source} position {column.position + 1}"

    def cells(self, number: int) -> list[str]:
        """What each suggestion sets an input to."""
        return [self.cell(number, value) for value in self.found.after[:, number]]

    def cell(self, number: int, value: float) -> str:
        column = self.inputs[number]
        if np.isnan(value):
            return "none"
        if column.categorical:
            label = column.levels[int(value)] if value >= 0 else "unseen"
            return "none" if label == BLANK else label
        return as_logged(value, self.found.model.space.stride(value)[number])


def amount(quantity: Quantity, value: float) -> str:
    return percent(value) if quantity.label else figure(value, quantity.aim.unit * 3)


def difference(quantity: Quantity, value: float, sign: bool = True) -> str:
    """Between two amounts."""
    if quantity.label:
        text = f"{figure(100 * value, 10)} points"
    else:
        text = figure(value, quantity.aim.unit * 3)
    return f"+{text}" if sign and float(text.split()[0]) > 0 else text


def gained(quantity: Quantity, gain: float) -> str:
    """In the quantity's own direction, so that a saving has a minus sign."""
    return difference(quantity, -gain if quantity.aim.sign < 0 else gain)


def measurement(quantity: Quantity, value: float) -> str:
    if np.isnan(value):
        return "none"
    if not isinstance(quantity.aim.expression, Predicted):  # a formula is computed, not logged
        return amount(quantity, value)
    if quantity.label:
        return {0: "no", 1: "yes"}.get(value) or f"yes in {value:.0%}"  # type: ignore[call-overload]
    return as_logged(value, 10 * quantity.aim.unit)


def interval(quantity: Quantity, estimate: Estimate, which: int | np.ndarray) -> str:
    """Of one suggestion, or on average over several. A label's chance needs none."""
    predicted, low, high = (amount(quantity, np.mean(part[which])) for part in estimate[:3])
    return predicted if low == high or quantity.label else f"{predicted} ({low} to {high})"


def percent(chance: float) -> str:
    """No prediction is certain."""
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def decimals(scale: float) -> int:
    """How many matter beside something of this size."""
    return 2 - int(np.floor(np.log10(scale or 1)))


def figure(value: float, scale: float) -> str:
    value, places = round(float(value), decimals(scale)) + 0.0, max(decimals(scale), 0)
    return (
        f"{value:.{places}f}" if places <= TYPED_DIGITS and abs(value) < 1e15 else f"{value:.15g}"
    )


def as_logged(value: float, scale: float) -> str:
    """With every digit, unless it has more than anyone would type."""
    typed = f"{value + 0.0:.{TYPED_DIGITS}g}"
    return typed if math.isclose(float(typed), value, rel_tol=1e-14) else figure(value, scale / 100)
