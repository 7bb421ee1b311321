"""What some suggestions changed, in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.designs import to_table, to_values
from romo_fast.model import Model

SUMMARY_SUGGESTIONS, SUMMARY_COLUMNS = 20, 10
WEAK_SUPPORT = 0.67  # half as far again from the log as logged rows usually are


class Changes:
    """`suggestions` is what `model.improve(rows, ...)` returned."""

    def __init__(self, model: Model, rows: Any, suggestions: pd.DataFrame) -> None:
        table = to_table(model.schema, rows)
        n = len(suggestions) // max(len(table), 1)
        if not n or table.index.repeat(n).tolist() != suggestions["romo_row"].tolist():
            raise ValueError("The suggestions must be all that `improve` returned for these rows.")
        self.model, self.verdicts = model, suggestions.filter(regex="^romo_")
        every = np.ones(len(model.schema.inputs), bool)
        self.before = to_values(model.schema, table, optional=every).repeat(n, 0)
        self.after = to_values(model.schema, suggestions)
        self.moved = (self.before != self.after) & (self.after == self.after)
        # In deviations of the log; a new category, or a value where there was none, counts 1.
        distance = abs(self.after - self.before) / model.space.scale[model.space.first]
        self.size = self.moved * np.where(
            model.schema.classes > 0, 1, np.nan_to_num(distance, nan=1)
        )
        self.weak = (suggestions["romo_support"] < WEAK_SUPPORT).to_numpy()

    def largest(self, suggestion: int, most: int) -> list[int]:
        """The inputs that a suggestion moved furthest, in the log's order."""
        count = min(most, int(self.moved[suggestion].sum()))
        return sorted(np.argsort(-self.size[suggestion], kind="stable")[:count].tolist())

    def cell(self, number: int, value: float) -> str:
        column = self.model.schema.inputs[number]
        if np.isnan(value):
            return "none"
        if column.categorical:
            return column.levels[int(value)] if value >= 0 else "unseen"
        return figure(value, self.model.space.scale[self.model.space.first[number]] / 10)

    def score(self, value: float, sign: bool = False) -> str:
        return ("+" if sign and value > 0 else "") + figure(
            value, self.model.validation.baseline_error
        )

    def headline(self, suggestion: int) -> str:
        verdict = self.verdicts.iloc[suggestion]
        predicted, uncertainty = map(self.score, verdict[["romo_predicted", "romo_uncertainty"]])
        parts = [f"predicted {predicted} ± {uncertainty}"]
        if not self.moved[suggestion].any():
            parts.insert(0, "unchanged")
        elif not np.isnan(verdict.romo_gain):
            parts.insert(0, f"gain {self.score(verdict.romo_gain, sign=True)}")
        return ", ".join(parts + ["weakly supported"] * int(self.weak[suggestion]))

    def summary(self) -> str:
        """For a terminal."""
        lines = []
        for i, row in enumerate(self.verdicts["romo_row"].head(SUMMARY_SUGGESTIONS)):
            lines += [f"Row {row}: {self.headline(i)}", *(f"  {line}" for line in self._details(i))]
        if (hidden := len(self.verdicts) - SUMMARY_SUGGESTIONS) > 0:
            lines.append(f"And {hidden:,} more suggestions.")
        return "\n".join(lines)

    def _details(self, i: int) -> Iterator[str]:
        inputs, shown = self.model.schema.inputs, self.largest(i, SUMMARY_COLUMNS)
        from_scratch = np.isnan(self.verdicts["romo_gain"].iloc[i])
        for number in np.flatnonzero(~self.moved[i] & from_scratch)[:SUMMARY_COLUMNS].tolist():
            yield f"given {inputs[number].name}: {self.cell(number, self.after[i, number])}"
        for number in shown:
            old, new = (
                self.cell(number, values[i, number]) for values in (self.before, self.after)
            )
            yield f"{inputs[number].name}: " + (
                new if old == "none" and from_scratch else f"{old} -> {new}"
            )
        if hidden := self.moved[i].sum() - len(shown):
            yield f"and {hidden:,} smaller changes"


def decimals(scale: float) -> int:
    """How many matter beside something of this size."""
    return 2 - int(np.floor(np.log10(scale or 1)))


def figure(value: float, scale: float) -> str:
    return f"{round(float(value), decimals(scale)) + 0.0:.15g}"
