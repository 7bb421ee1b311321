"""A log's columns by name and role, and the passage between DataFrames and the search's values."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.tables.columns import (
    LEARNED,
    Column,
    as_numbers,
    as_text,
    describe,
    describe_sequence,
    letters,
)
from romo_fast.tables.frames import find_column

Names = Hashable | Iterable[Hashable] | None
_POSITIONS = re.compile(r"(.*)\[\s*(-?\d+)?\s*(:)?\s*(-?\d+)?\s*\]")


def listed(names: Names) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


@dataclass
class Schema:
    target: Hashable
    ignored: list[Hashable]
    columns: list[Column]  # all others, in the log's order

    @classmethod
    def of(
        cls, log: pd.DataFrame, target: Hashable, ignore: Names, sequences: Names, adjust: Names, fixed: Names
    ) -> "Schema":
        """Given both `adjust` and `fixed`, the remaining inputs are ignored."""

        def sources(names: Names) -> set[Hashable]:
            stems = (n if n in log.columns or not (m := _POSITIONS.fullmatch(str(n))) else m[1] for n in listed(names))
            return {find_column(stem, log.columns) for stem in stems}

        ignored, strands, named = sources(ignore), sources(sequences), sources(adjust) | sources(fixed)
        if clash := (named | strands) & (ignored | {target}) or ignored & {target}:
            raise ValueError(f"{clash.pop()!r} has two roles. Name it only once.")
        columns = []
        for name, series in log.items():
            if name == target or name in ignored:
                continue
            rest = adjust is not None and fixed is not None and name not in named
            if name in strands and not rest:
                columns += describe_sequence(series)
                continue
            try:
                column = describe(series, name in named)
            except ValueError:
                if not rest:
                    raise
                column = Column(name, "category")
            if rest and column.kind in (*LEARNED, "constant"):
                ignored.add(name)
            else:
                columns.append(column)
        return cls(target, [name for name in log.columns if name in ignored], columns)

    @cached_property
    def inputs(self) -> list[Column]:
        """The columns that are learned from, in the order of a design's values."""
        return [column for column in self.columns if column.kind in LEARNED]

    @cached_property
    def classes(self) -> np.ndarray:
        return np.array([len(column.levels) * column.categorical for column in self.inputs])

    @cached_property
    def _meanings(self) -> pd.Series:
        """For each name that users may give, the inputs that it stands for."""
        meanings: dict[Hashable, list[int]] = {name: [] for name in (self.target, *self.ignored)}
        meanings |= {name: [] for column in self.columns for name in (column.source, column.name)}
        for number, column in enumerate(self.inputs):
            for name in {column.source, column.name}:
                meanings[name].append(number)
        return pd.Series(list(meanings.values()), pd.Index(list(meanings), dtype=object))

    def find(self, names: Names, to_change: bool = False) -> list[int]:
        """The inputs that names such as "temp", "dna", "dna[7]" or "dna[2:5]" stand for."""
        found = []
        for name in listed(names):
            label, part = name, _POSITIONS.fullmatch(str(name))
            if part and name not in self._meanings.index:
                label = part[1]
            label = find_column(label, self._meanings.index)
            numbers = self._meanings.loc[label]
            if part and name not in self._meanings.index:
                wanted = self._positions(label, part)
                numbers = [n for n in numbers if self.inputs[n].position in wanted]
            kinds = {c.kind for c in self.columns if label in (c.source, c.name)} if not numbers else {"constant"}
            if not numbers and (label == self.target or (to_change and "constant" not in kinds)):
                role = "the target" if label == self.target else f"of the kind {kinds.pop()!r}" if kinds else "ignored"
                raise ValueError(f"{label!r} is {role}, so it is not one of the model's inputs.")
            found += numbers
        return found

    def _positions(self, label: Hashable, part: re.Match[str]) -> range:
        every = range(sum(c.source == label and c.position is not None for c in self.columns))
        first, last = (None if text is None else int(text) for text in (part[2], part[4]))
        wanted = every[first:last] if part[3] else every[first:][:1] if (first or 0) >= -len(every) else every[:0]
        if not wanted:
            raise ValueError(f"{part[0]!r} names no position: {label!r} has {len(every)}, counted from 0.")
        return wanted

    def align(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With the log's spelling of the column names."""
        if rows.columns.has_duplicates:
            raise ValueError(f"The column {rows.columns[rows.columns.duplicated()][0]!r} appears twice.")
        known, renamed = self._meanings.index, {}
        for name in rows.columns.difference(known, sort=False):
            try:
                label = find_column(name, known)
            except ValueError:
                continue
            if label not in rows.columns:
                renamed[name] = label
        return rows.rename(columns=renamed)

    def values(self, rows: pd.DataFrame, optional: np.ndarray | None = None) -> np.ndarray:
        """(rows, inputs): numbers, or category codes with -1 for an unseen one; NaN if missing."""
        values = np.full((len(rows), len(self.inputs)), np.nan, order="F")
        for source, members in self._by_source():
            if source not in rows.columns:
                if optional is None or not optional[[number for number, _ in members]].all():
                    raise ValueError(f"The rows have no column {source!r}, which the model needs.")
                continue
            series = rows[source]
            if members[0][1].position is not None:
                cells = letters(series, self._length(source))
            for number, column in members:
                if column.categorical:
                    text = as_text(series) if column.position is None else pd.Series(cells[:, column.position]).replace("", None)
                    values[:, number] = np.where(text.isna(), np.nan, pd.Index(column.levels).get_indexer(text))
                elif (numbers := as_numbers(series)) is not None:
                    values[:, number] = numbers
                elif series.notna().any():
                    raise ValueError(f"{source!r} holds numbers in the log, but text in these rows.")
        return values

    def frame(self, rows: pd.DataFrame, before: np.ndarray, after: np.ndarray) -> pd.DataFrame:
        """`rows`, whose values are `before`, with the cells that differ in `after` rewritten."""
        dropped = {self.target, *self.ignored}
        table = {name: series for name, series in rows.reset_index(drop=True).items() if name not in dropped}
        changed = (before != after) & (after == after)
        for source, members in self._by_source():
            touched = changed[:, [number for number, _ in members]].any(1)
            if source in table and not touched.any():
                continue
            number, column = members[0]
            if column.position is not None:
                new = self._sequences(table.get(source), members, changed, after)
            elif column.categorical:
                new = np.array(column.levels, object)[np.where(touched, after[:, number], 0).astype(int)]
            else:
                new = after[:, number]
            table[source] = _rewritten(table.get(source), new, touched, column)
        return pd.DataFrame(table, copy=False)

    def _by_source(self) -> list[tuple[Hashable, list[tuple[int, Column]]]]:
        groups = groupby(enumerate(self.inputs), lambda pair: pair[1].source)
        return [(source, list(members)) for source, members in groups]

    def _length(self, source: Hashable) -> int:
        return sum(column.source == source for column in self.columns)

    def _sequences(
        self, old: pd.Series | None, members: list[tuple[int, Column]], changed: np.ndarray, after: np.ndarray
    ) -> np.ndarray:
        source = members[0][1].source
        usual = np.array([c.levels[0] for c in self.columns if c.source == source])
        cells = np.tile(usual, (len(after), 1)) if old is None else letters(old, len(usual))
        cells = np.where(cells == "", usual, cells)
        for number, column in members:
            rows = changed[:, number]
            cells[rows, column.position] = np.array(column.levels)[after[rows, number].astype(int)]
        return cells.view(f"U{len(usual)}")[:, 0].astype(object)


def _rewritten(old: pd.Series | None, new: np.ndarray, touched: np.ndarray, column: Column) -> pd.Series:
    """The column with its touched cells replaced, in its own dtype where that can hold them."""
    if not column.categorical:
        with np.errstate(all="ignore"):
            whole = (new % 1 == 0).all()
            if old is None or not pd.api.types.is_numeric_dtype(old):
                return pd.Series(new.astype(np.int64) if whole and column.kind != "real" else new)
            kind = np.dtype(getattr(old.dtype, "numpy_dtype", old.dtype))
            fits = kind.kind == "f" or (new[touched].astype(kind) == new[touched]).all()
        return pd.Series(new).astype(old.dtype) if fits else pd.Series(new)
    if column.kind == "boolean" and (old is None or not isinstance(old.dtype, pd.StringDtype | pd.CategoricalDtype)):
        new = new == "True"
    if old is None:
        return pd.Series(new)
    if isinstance(old.dtype, pd.CategoricalDtype):
        spelled = dict(zip(as_text(pd.Series(old.cat.categories)), old.cat.categories, strict=True))
        new = np.array([spelled.get(text, text) for text in new], object)
        old = old.cat.add_categories(sorted(set(new[touched]) - set(old.cat.categories)))
    merged = old.astype(object).mask(touched, pd.Series(new, dtype=object))
    try:
        return merged.astype(old.dtype)
    except (TypeError, ValueError):
        return merged
