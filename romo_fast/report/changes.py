"""What some suggestions changed, in words."""

from typing import Any

import numpy as np
import pandas as pd

from romo_fast.model import Model

WEAK_SUPPORT = 0.67  # half as far again from the log as logged rows usually are


class Changes:
    """`suggestions` is what `model.improve(rows, ...)` returned."""

    def __init__(self, model: Model, rows: Any, suggestions: pd.DataFrame) -> None:
        table = model.table(rows)
        n = len(suggestions) // max(len(table), 1)
        if not n or not table.index.repeat(n).equals(pd.Index(suggestions["romo_row"])):
            raise ValueError("The suggestions must be all that `improve` returned for these rows.")
        self.model, self.suggestions = model, suggestions
        every = np.ones(len(model.schema.inputs), bool)
        self.before = model.schema.values(table, optional=every).repeat(n, 0)
        self.after = model.schema.values(suggestions)
        self.moved = (self.before != self.after) & (self.after == self.after)
        # In deviations of the log; a new category, or a value where there was none, counts 1.
        distance = abs(self.after - self.before) / model.space.scale[model.space.first]
        self.size = self.moved * np.where(model.schema.classes > 0, 1, np.nan_to_num(distance, nan=1))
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
        return ("+" if sign and value > 0 else "") + figure(value, self.model.validation.baseline_error)

    def headline(self, suggestion: int) -> str:
        verdict = self.suggestions.iloc[suggestion]
        text = f"predicted {self.score(verdict.romo_predicted)} ± {self.score(verdict.romo_uncertainty)}"
        if not self.moved[suggestion].any():
            text = f"unchanged, {text}"
        elif not np.isnan(verdict.romo_gain):
            text = f"gain {self.score(verdict.romo_gain, sign=True)}, {text}"
        return text + (", weakly supported" if self.weak[suggestion] else "")

    def summary(self, most_suggestions: int = 20, most_columns: int = 10) -> str:
        """For a terminal."""
        lines = []
        for i, row in enumerate(self.suggestions["romo_row"].head(most_suggestions)):
            lines.append(f"Row {row}: {self.headline(i)}")
            shown = self.largest(i, most_columns)
            given = np.isnan(self.before[i][self.moved[i]]).all() and bool(shown)
            for number in np.flatnonzero(~self.moved[i])[:most_columns] if given else ():
                lines.append(f"  given {self.model.schema.inputs[number].name}: {self.cell(number, self.after[i, number])}")
            for number in shown:
                old = "" if given else f"{self.cell(number, self.before[i, number])} -> "
                lines.append(f"  {self.model.schema.inputs[number].name}: {old}{self.cell(number, self.after[i, number])}")
            if hidden := self.moved[i].sum() - len(shown):
                lines.append(f"  and {hidden:,} smaller changes")
        if (hidden := len(self.suggestions) - most_suggestions) > 0:
            lines.append(f"And {hidden:,} more suggestions.")
        return "\n".join(lines)


def decimals(scale: float) -> int:
    """How many matter beside something of this size."""
    return 2 - int(np.floor(np.log10(scale or 1)))


def figure(value: float, scale: float) -> str:
    return f"{round(float(value), decimals(scale)) + 0.0:.15g}"
