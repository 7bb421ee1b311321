"""Suggestions in words, for a terminal and for the page."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from romo_fast.data.columns import BLANK
from romo_fast.data.designs import mutations
from romo_fast.model.suggestions import Estimate, Suggestions
from romo_fast.space.rules import differ

SUMMARY_SUGGESTIONS, SUMMARY_COLUMNS = 20, 10
WEAK_SUPPORT = 0.67  # half as far again from the log as logged rows usually are
SHARES = "romo_support", "romo_chance", "romo_feasible"


class Changes:
    """Which columns each suggestion moved, how far, and how to write their values."""

    def __init__(self, found: Suggestions) -> None:
        self.found, self.inputs = found, found.schema.inputs
        self.moved, self.weak = differ(found.before, found.after), found.support < WEAK_SUPPORT
        # In deviations of the log; a new category, or a value where there was none, counts 1.
        distance = abs(found.after - found.before) / found.model.space.stride(found.after)
        self.size = self.moved * np.where(
            found.schema.classes > 0, 1, np.nan_to_num(distance, nan=1)
        )

    def largest(self, suggestion: int, most: int) -> list[int]:
        """The inputs that a suggestion moved furthest, in the log's order."""
        count = min(most, int(self.moved[suggestion].sum()))
        return sorted(np.argsort(-self.size[suggestion], kind="stable")[:count].tolist())

    def cell(self, number: int, value: float) -> str:
        column = self.inputs[number]
        if np.isnan(value):
            return "none"
        if column.categorical:
            label = column.levels[int(value)] if value >= 0 else "unseen"
            return "none" if label == BLANK else label
        stride = self.found.model.space.stride(np.full(len(self.inputs), value))[number]
        return figure(value, stride / 100)

    def score(self, value: float, sign: bool = False) -> str:
        return ("+" if sign and value > 0 else "") + figure(value, self.found.model.aims[0].unit)

    def headline(self, i: int) -> str:
        found = self.found
        parts = [f"predicted {_interval(found.goal, i, found.model.aims[0].unit)}"]
        if not self.moved[i].any():
            parts.insert(0, "unchanged")
        elif not np.isnan(found.gain[i]):
            parts.insert(0, f"gain {self.score(found.gain[i], sign=True)}")
            parts.append(f"{percent(found.chance[i])} sure to be better")
        if not np.isnan(found.measured[i]):
            parts.append(f"measured as {self.score(found.measured[i])}")
        if found.limited:
            parts.append(f"{percent(found.feasible[i])} sure to keep the limits")
        return ", ".join(parts + ["weakly supported"] * int(self.weak[i]))

    def details(self, i: int) -> Iterator[str]:
        found, from_scratch = self.found, np.isnan(self.found.gain[i])
        for number in np.flatnonzero(~self.moved[i] & from_scratch)[:SUMMARY_COLUMNS].tolist():
            yield f"given {self.inputs[number].name}: {self.cell(number, found.after[i, number])}"
        letters = {} if from_scratch else mutations(found.schema, found.before[i], found.after[i])
        yield from (f"{name}: {' '.join(changes)}" for name, changes in letters.items())
        others = [
            n for n in self.largest(i, len(self.inputs)) if self.inputs[n].source not in letters
        ]
        shown = sorted(sorted(others, key=lambda n: -self.size[i, n])[:SUMMARY_COLUMNS])
        for number in shown:
            old, new = (
                self.cell(number, designs[i, number]) for designs in (found.before, found.after)
            )
            change = new if old == "none" and from_scratch else f"{old} -> {new}"
            yield f"{self.inputs[number].name}: {change}"
        if hidden := len(others) - len(shown):
            yield f"and {hidden:,} smaller changes"
        for name, estimate in found.others.items():
            yield f"predicted {name}: {_interval(estimate, i, _unit(estimate))}"


def summary(found: Suggestions) -> str:
    changes, lines = Changes(found[:SUMMARY_SUGGESTIONS]), []
    for i, row in enumerate(changes.found.rows.index):
        lines += [
            f"Row {row}: {changes.headline(i)}",
            *(f"  {line}" for line in changes.details(i)),
        ]
    if (hidden := len(found.rows) - SUMMARY_SUGGESTIONS) > 0:
        lines.append(f"And {hidden:,} more suggestions.")
    return "\n".join(lines)


def sheet_summary(sheet: pd.DataFrame) -> str:
    """The first trials, without the columns that are blank or only of use in a file."""
    unshown = ["romo_uncertainty", "romo_support", "romo_evidence"]
    shown = sheet.dropna(axis=1, how="all").drop(columns=unshown, errors="ignore")
    lines = [shown.head(SUMMARY_SUGGESTIONS).to_string(index=False, max_cols=2 * SUMMARY_COLUMNS)]
    hidden = len(sheet) - SUMMARY_SUGGESTIONS
    return "\n".join(lines[: len(sheet)] + [f"And {hidden:,} more trials."] * (hidden > 0))


def rounded(found: Suggestions, frame: pd.DataFrame) -> pd.DataFrame:
    """With no more digits in the model's numbers than mean anything."""
    of_goal = [f"romo_{part}" for part in ("predicted", "gain", "uncertainty", "low", "high")]
    digits = dict.fromkeys(of_goal, decimals(found.model.aims[0].unit) + 1) | dict.fromkeys(
        SHARES, 3
    )
    for name, estimate in found.others.items():
        digits |= {
            f"romo_{part}_{name}": decimals(_unit(estimate)) + 1 for part in Estimate._fields
        }
    return frame.round(digits)


def percent(chance: float) -> str:
    """No prediction is certain."""
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"


def decimals(scale: float) -> int:
    """How many matter beside something of this size."""
    return 2 - int(np.floor(np.log10(scale or 1)))


def figure(value: float, scale: float) -> str:
    return f"{round(float(value), decimals(scale)) + 0.0:.15g}"


def _unit(estimate: Estimate) -> float:
    return 10 * float(np.nan_to_num(estimate.deviation).sum()) / max(len(estimate.deviation), 1)


def _interval(estimate: Estimate, i: int, unit: float) -> str:
    predicted, low, high = (figure(part[i], unit) for part in estimate[:3])
    return predicted if low == high else f"{predicted} ({low} to {high})"
