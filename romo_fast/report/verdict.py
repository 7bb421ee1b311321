"""The answer and the backtest in sentences, in the user's names, units and direction."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from romo_fast.data.columns import as_numbers, level_codes
from romo_fast.io.frames import without_codes
from romo_fast.model.backtesting import Backtest
from romo_fast.model.quantities import Quantity, quantities_of
from romo_fast.model.suggestions import Suggestions
from romo_fast.report.wording import (
    amount,
    counted,
    difference,
    figure,
    interval,
    measurement,
    percent,
)
from romo_fast.space.rules import differ


class Outlook:
    """What some suggestions would do to each goal and outcome. Lists have an entry for each."""

    def __init__(self, found: Suggestions) -> None:
        self.found, self.quantities = found, quantities_of(found.model)
        self.estimates = [found.goal, *found.others.values()]
        self.moved = differ(found.before, found.after).any(1)

    @cached_property
    def starts(self) -> list[np.ndarray]:
        """The rows' own predictions; NaN if a row is incomplete."""
        further = (quantity.predict(self.found.before) for quantity in self.quantities[1:])
        return [
            self.found.start,
            *(np.where(np.isnan(self.found.gain), np.nan, v) for v in further),
        ]

    @cached_property
    def measured(self) -> list[np.ndarray]:
        """What the rows themselves hold, or NaN."""
        schema = self.found.schema
        rows = without_codes(self.found.rows.filter(list(schema.measured)), schema.missing)
        values = np.full((len(rows), len(schema.predicted)), np.nan)
        for number, (name, label) in enumerate(schema.predicted):
            if name in rows and label is not None:
                codes = level_codes(rows[name], levels := schema.measured[name].levels)
                values[:, number] = np.where(codes >= 0, codes == levels.index(label), np.nan)
            elif name in rows and (numbers := as_numbers(rows[name])) is not None:
                values[:, number] = numbers
        return [
            np.where(q.learned, q.aim.of_values(self.found.before, values), np.nan)
            for q in self.quantities
        ]

    @cached_property
    def firsts(self) -> np.ndarray:
        """Each row's first suggestion."""
        labels = pd.factorize(self.found.rows.index.to_flat_index())[0]
        rows = np.column_stack([labels, self.found.before])
        return np.flatnonzero(np.append(True, differ(rows[1:], rows[:-1]).any(1)))

    @property
    def spans_a_front(self) -> bool:
        return len(self.found.model.goals) > 1 and len(self.firsts) < len(self.moved)

    def movement(self, number: int, which: int | np.ndarray) -> str:
        """Such as "NOx falls from 81 to 72 (68 to 77)", for one suggestion or on average."""
        quantity, estimate = self.quantities[number], self.estimates[number]
        start, end = np.mean(self.starts[number][which]), np.mean(estimate.predicted[which])
        verb = f"{'rises' if end > start else 'falls'} from {amount(quantity, start)} to"
        if np.isnan(start):
            verb = "comes to"
        elif amount(quantity, start) == amount(quantity, end):
            verb = "stays at"
        return f"{quantity.title} {verb} {interval(quantity, estimate, which)}{_target(quantity)}"

    def answer(self) -> list[str]:
        """A sentence for each quantity."""
        if not self.spans_a_front:
            return [self.movement(number, self.firsts) for number in range(len(self.quantities))]
        return [
            f"{quantity.title} can be {span(quantity, estimate.predicted)}"
            + f", and is now {amount(quantity, start.mean())}" * (not np.isnan(start).any())
            for quantity, estimate, start in zip(
                self.quantities, self.estimates, self.starts, strict=True
            )
        ]

    def basis(self) -> str:
        """What the answer is an average of, and what those rows measured."""
        rows, changed = self.firsts, int(self.moved[self.firsts].sum())
        if self.spans_a_front:
            text = (
                f"Predicted, over {len(self.moved):,} alternatives for {counted(len(rows), 'row')}."
            )
        elif len(rows) == 1:
            text = "Predicted for one row."
        else:
            kept = f", of which {len(rows) - changed:,} stay as they are" * (changed < len(rows))
            best = "the first suggestions for " * (len(rows) < len(self.moved))
            text = f"Predicted, on average over {best}{len(rows):,} rows{kept}."
        means = [
            f"{quantity.title} {amount(quantity, values[rows].mean())}"
            for quantity, values in zip(self.quantities, self.measured, strict=True)
            if not np.isnan(values[rows]).any()
        ]
        text += f" Measured before the change: {', '.join(means)}." * bool(means)
        return text + self._unexplained()

    def _unexplained(self) -> str:
        """The worst rows of a log are often so by chance, and a reader would credit the change."""
        goal, rows, estimate = self.quantities[0], self.firsts, self.found.goal
        gap = (goal.worth(self.starts[0][rows]) - goal.worth(self.measured[0][rows])).mean()
        if not gap > max(estimate.deviation[rows].mean(), self.found.gain[rows].mean()):
            return ""
        return (
            f" In {goal.title} that is {difference(goal, gap, sign=False)} worse than predicted. "
            "The model cannot explain this gap, and does not expect the change to close it."
        )

    def assurances(self, i: int) -> Iterator[str]:
        """Of one suggestion."""
        found, goal = self.found, self.quantities[0]
        if self.moved[i] and goal.learned and not np.isnan(found.chance[i]):
            which = f" in {goal.title}" * (len(found.model.goals) > 1)
            yield f"{percent(found.chance[i])} sure to be better{which}"
        if found.limited:
            yield f"{percent(found.feasible[i])} sure to keep the limits"
        if goal.learned and not np.isnan(found.measured[i]):
            logged, places = found.model.logged, found.evidence[i]
            shown = goal.aim.of_values(logged.designs[places], logged.values[places])
            is_mean = found.measured[i] not in (self.measured[0][i], *shown)
            value = measurement(goal, found.measured[i]) + " on average" * is_mean
            yield f"measured as {value} with these settings"


def span(quantity: Quantity, values: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(amount(quantity, end) for end in (values.min(), values.max())))


def _target(quantity: Quantity) -> str:
    if quantity.aim.wanted is None:
        return ""
    low, high = (f"{end:g}" for end in quantity.aim.wanted)
    ends = {"-inf": f"at most {high}", "inf": f"at least {low}"}
    between = " to ".join(dict.fromkeys([low, high]))
    return f", for a target of {ends.get(low) or ends.get(high) or between}"


def backtest_sentences(result: Backtest) -> list[str]:
    """The verdict on the first goal comes first."""
    if result.quantity is None:
        return [
            "The log cannot tell what the advice would have gained: too few rows can be judged."
        ]
    later = "other rows, drawn at random" if result.shuffled else "later rows"
    judged = f"{len(result.rows):,} of the " * (len(result.rows) < result.later)
    each = [(part.quantity, part) for part in (result, *result.others.values()) if part.quantity]
    errors = [
        f"{quantity.title} by {part.error:.3g} (guessing their mean: {part.baseline_error:.3g})"
        for quantity, part in each
        if quantity.learned and not np.isnan(part.error)
    ]
    return [
        *(_finding(quantity, part) for quantity, part in each[: None if result.changed else 1]),
        f"This rests on {judged}{result.later:,} {later}, which the advising models never saw. "
        f"The advice would have changed {result.changed:.0%} of them.",
        *[f"On those rows, a prediction typically misses {', and '.join(errors)}."] * bool(errors),
    ]


def _finding(quantity: Quantity, result: Backtest) -> str:
    if not result.changed:
        return "The advice would have changed nothing: the models found no credible gain."
    title, sign = quantity.title, quantity.aim.sign
    if not sign:
        title, sign = f"the distance of {title} from its target", -1
    change, promised = sign * result.gain, difference(quantity, abs(result.promised), sign=False)
    way = "rise" if sign * result.promised > 0 else "fall"
    promise = f" The models predicted a {way} of {promised}."
    low, high = sorted([sign * result.low, sign * result.high])
    if np.isnan(change):
        return (
            f"The log cannot tell what the advice would have done to {title}: too few later rows "
            f"differ in their settings from the rows around them.{promise}"
        )
    if quantity.learned and low <= 0 <= high:
        ends = f"{difference(quantity, low)} to {difference(quantity, high)}"
        whether = "helped" if quantity.is_goal else "moved"
        return (
            f"The log cannot tell whether the advice would have {whether} {title}: by the "
            f"measurements, the change is {difference(quantity, change)} per row ({ends}).{promise}"
        )
    size, near, far = (
        difference(quantity, value, sign=False)
        for value in (abs(change), *sorted(np.abs([low, high])))
    )
    verb = "raised" if change > 0 else "lowered"
    text = f"Following the advice would have {verb} {title} by {size} per row"
    if not quantity.learned:
        return f"{text}. That is computed from the settings, and takes no measurement."
    total = abs(change) * result.later
    summed = (
        f", or {float(figure(total, total)):,.15g} summed over {result.later:,} rows"
        * quantity.is_goal
    )
    worse = " That is a loss." * (quantity.is_goal and result.gain < 0)
    return f"{text} ({near} to {far}){summed}.{worse}{promise}"
