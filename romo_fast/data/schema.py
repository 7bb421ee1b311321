"""A log's columns, by name and role."""

import re
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from romo_fast.data.columns import BLANK, CARRIED, LEARNED, Column, describe, describe_sequence
from romo_fast.io import find_column, is_ours

Names = Hashable | Iterable[Hashable] | None
_POSITIONS = re.compile(
    r"(?P<stem>.*)\[\s*(?P<first>-?\d+)?\s*(?P<range>:)?\s*(?P<end>-?\d+)?\s*\]"
)


def listed(names: Names) -> list[Any]:
    if names is None:
        return []
    if hasattr(names, "tolist"):
        names = names.tolist()
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


class Roles(NamedTuple):
    """The columns that a user named in `fit`."""

    outcomes: Names
    ignore: Names = None
    sequences: Names = None
    adjust: Names = None
    fixed: Names = None
    group: Hashable = None
    order: Hashable = None
    mentioned: Names = None  # inputs that a formula or a table of descriptors names


@dataclass
class Schema:
    outcomes: list[Column]  # each "real", or a "category" or "boolean" of labels
    ignored: list[Hashable]
    columns: list[Column]  # all others, in the log's order
    missing: list[float]  # the codes that the log was read with, which later rows may hold too
    units: dict[Hashable, str] = field(default_factory=dict)  # that stood in the log's cells

    @classmethod
    def of(
        cls, log: pd.DataFrame, scored: np.ndarray | None, outcomes: list[Column], roles: Roles
    ) -> Schema:
        """Only the `scored` rows count, so that the others widen no range.

        Given both `adjust` and `fixed`, the remaining inputs are ignored. So are the columns that
        `improve` and `propose` add.
        """

        def sources(*lists: Names) -> set[Hashable]:
            return {resolve(name, log.columns)[0] for names in lists for name in listed(names)}

        ignored, strands, measured = map(sources, (roles.ignore, roles.sequences, roles.outcomes))
        named = sources(roles.adjust, roles.fixed, roles.mentioned)
        ties = {
            find_column(getattr(roles, role), log.columns): role
            for role in ("group", "order")
            if getattr(roles, role) is not None and getattr(roles, role) is not False
        }
        if clash := (named | strands | ties.keys()) & (ignored | measured) or ignored & measured:
            raise ValueError(f"{clash.pop()!r} has two roles. Name it only once.")
        columns = []
        for name, series in log.items():
            if name in measured or name in ignored or (is_ours(name) and name not in named):
                continue
            series = series if scored is None else series[scored]
            if name in ties and name not in named:
                columns.append(Column(name, ties[name]))
            elif roles.adjust is not None and roles.fixed is not None and name not in named:
                with suppress(ValueError):  # what cannot be described is no date or ID
                    if (column := describe(series, named=False)).kind in CARRIED:
                        columns.append(column)
            elif name in strands:
                columns += describe_sequence(series)
            else:
                columns.append(describe(series, name in named))
        kept = {*measured, *(column.source for column in columns)}
        others = [name for name in log.columns if name not in kept]
        units = {n: str(unit) for n, unit in log.attrs.get("romo_units", {}).items() if n in kept}
        return cls(outcomes, others, columns, list(log.attrs.get("romo_missing", [])), units)

    def title(self, name: Hashable) -> str:
        """With its unit, if that is known."""
        unit = self.units.get(name)
        return f"{name} ({unit})" if unit and f"({unit})" not in str(name) else str(name)

    def with_levels(self, labels: Mapping[Hashable, pd.Series]) -> Schema:
        """With more labels for some categories, by the inputs' names. No code changes."""
        columns = [
            c.with_levels(labels[c.name]) if c.kind == "category" and c.name in labels else c
            for c in self.columns
        ]
        return replace(self, columns=columns)

    @cached_property
    def measured(self) -> dict[Hashable, Column]:
        """The outcomes by name."""
        return {column.source: column for column in self.outcomes}

    @cached_property
    def predicted(self) -> list[tuple[Hashable, str | None]]:
        """What is learned: each numeric outcome, and each label's probability. Of two labels, the
        second serves for both."""
        return [
            (column.source, label)
            for column in self.outcomes
            for label in (column.levels[len(column.levels) == 2 :] or [None])
        ]

    @cached_property
    def inputs(self) -> list[Column]:
        """The columns that are learned from, in the order of a design's values."""
        return [column for column in self.columns if column.kind in LEARNED]

    @cached_property
    def classes(self) -> np.ndarray:
        """Per input: how many categories it has, or 0 for a number."""
        return np.array([len(column.levels) * column.categorical for column in self.inputs])

    @cached_property
    def blank_codes(self) -> np.ndarray:
        """Per input: the code of a blank, if that is one of its categories, or else NaN."""
        return np.array(
            [c.levels.index(BLANK) if BLANK in c.levels else np.nan for c in self.inputs]
        )

    @cached_property
    def parts(self) -> dict[Hashable, list[Column]]:
        """The columns by source: one each, or a sequence's positions."""
        parts: dict[Hashable, list[Column]] = {}
        for column in self.columns:
            parts.setdefault(column.source, []).append(column)
        return parts

    @cached_property
    def numbers(self) -> dict[Hashable, int]:
        """Each input's place in a design, by its name."""
        return {column.name: number for number, column in enumerate(self.inputs)}

    @cached_property
    def learned(self) -> dict[Hashable, list[int]]:
        """The inputs' places by source: one each, or those of a sequence's varying positions."""
        learned: dict[Hashable, list[int]] = {}
        for number, column in enumerate(self.inputs):
            learned.setdefault(column.source, []).append(number)
        return learned

    @cached_property
    def names(self) -> pd.Index:
        """All of the log's column names."""
        return pd.Index([*self.measured, *self.ignored, *self.parts], dtype=object)

    def find(self, names: Names, to_change: bool = False) -> list[int]:
        """The inputs that names such as "temp", "dna", "dna[7]" or "dna[2:5]" stand for."""
        found = []
        for name in listed(names):
            source, positions = resolve(name, self.names)
            columns = self.parts.get(source, [])
            if source in self.measured or (
                to_change and (not columns or columns[0].kind in CARRIED)
            ):
                role = "an outcome" if source in self.measured else "ignored in the fit"
                role = f"of the kind {columns[0].kind!r}" if columns else role
                raise ValueError(f"{source!r} is {role}, so it is not one of the model's inputs.")
            if positions and not (
                columns := [c for c in columns if c.position is not None][positions]
            ):
                raise ValueError(f"{name!r} names no position in a sequence. They count from 0.")
            found += [self.numbers[column.name] for column in columns if column.kind in LEARNED]
        return found


def resolve(name: Hashable, columns: pd.Index) -> tuple[Hashable, slice | None]:
    """The column that a name means, and the positions in it if it ends in some."""
    if isinstance(name, bool | np.bool_):  # which would pass for the columns 0 and 1
        raise ValueError(
            "Name the columns, not a mask of them: np.flatnonzero(mask) gives positions."
        )
    try:
        return find_column(name, columns), None
    except ValueError:
        if not (match := _POSITIONS.fullmatch(str(name))):
            raise
    first, end = (None if text is None else int(text) for text in match.group("first", "end"))
    if not match["range"] and first is not None:
        end = first + 1 or None
    return find_column(match["stem"], columns), slice(first, end)
