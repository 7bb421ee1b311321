"""Whether rows' conditions are like the logged ones: column by column, and taken together."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd
import torch

from romo_fast.data.designs import leaves_constants
from romo_fast.data.schema import Schema
from romo_fast.retrieval import Index
from romo_fast.space import Space

MARGIN = 0.25  # of the logged range. With hundreds of conditions, one is often just outside it.
PROBES = 200  # logged rows, whose distances to their nearest others show what is usual
FAR = 2.0  # times the largest of those distances
NEAR = 0.5  # in deviations per column: so close to a logged row is familiar in any log
NAMED = 3  # columns in a row's note


class Familiar:
    def __init__(self, schema: Schema, space: Space, designs: np.ndarray) -> None:
        """Of logged designs in random order."""
        self.schema, self.space, self.designs = schema, space, designs
        self.never_blank = ~np.isnan(designs).any(0)
        self.tried = np.array([len(column.levels) - column.untried for column in schema.inputs])
        ends = torch.tensor([(c.low, c.high) for c in schema.inputs], dtype=torch.float64).T
        low, high = space.standardize(ends).numpy()  # on a log scale, where the column has one
        self.low, self.high = low - MARGIN * (high - low), high + MARGIN * (high - low)
        self._surroundings = lru_cache(1)(self._find_surroundings)

    def differences(self, rows: pd.DataFrame, designs: np.ndarray, fixed: np.ndarray) -> list[str]:
        """For each row, a note on what is new in its fixed columns, or an empty one."""
        odd = (self.schema.classes > 0) & ((designs < 0) | (designs >= self.tried))
        amounts = self.space.standardize(torch.from_numpy(designs)).numpy()
        odd[:, self.space.numeric] = (amounts < self.low) | (amounts > self.high)
        odd = (odd | (np.isnan(designs) & self.never_blank)) & fixed
        notes = [""] * len(designs)
        for marked, note in (
            (self._far(designs, fixed), "the conditions were never logged together"),
            (leaves_constants(self.schema, rows), "a column that never varied has a new value"),
        ):
            notes = [note if mark else old for mark, old in zip(marked, notes, strict=True)]
        for row in np.flatnonzero(odd.any(1)):
            notes[row] = "; ".join(self._named(designs[row], np.flatnonzero(odd[row])))
        return notes

    def _named(self, design: np.ndarray, numbers: np.ndarray) -> Iterator[str]:
        for number in numbers[:NAMED]:
            column, value = self.schema.inputs[number], design[number]
            if np.isnan(value):
                yield f"{column.name!r} is blank"
            elif column.categorical:
                yield f"{column.name!r} has a new label"
            else:
                yield f"{column.name!r} is {value:g} (logged: {column.low:g} to {column.high:g})"
        if len(numbers) > NAMED:
            yield f"and {len(numbers) - NAMED:,} more"

    def _far(self, designs: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        if len(columns := np.flatnonzero(fixed[self.space.numeric])) < 2 or not len(designs):
            return np.zeros(len(designs), bool)
        index, reach = self._surroundings(tuple(columns))
        return index.search(self._place(designs, columns), 1)[0][:, 0] > reach

    def _find_surroundings(self, columns: tuple[int, ...]) -> tuple[Index, float]:
        logged = self._place(self.designs, np.array(columns))
        index = Index(logged, "euclidean")
        usual = index.search(logged[:PROBES], 2)[0].max()
        return index, max(FAR * usual, NEAR * len(columns) ** 0.5)

    def _place(self, designs: np.ndarray, columns: np.ndarray) -> np.ndarray:
        amounts = self.space.standardize(torch.from_numpy(designs)).numpy()[:, columns]
        return np.nan_to_num(amounts).clip(self.low[columns], self.high[columns]).astype(np.float32)
