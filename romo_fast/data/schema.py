"""A log's columns, by name and role."""

import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from romo_fast.data.columns import CARRIED, LEARNED, Column, describe, describe_sequence
from romo_fast.io.frames import find_column

Names = Hashable | Iterable[Hashable] | None
_POSITIONS = re.compile(
    r"(?P<stem>.*)\[\s*(?P<first>-?\d+)?\s*(?P<range>:)?\s*(?P<end>-?\d+)?\s*\]"
)


def listed(names: Names) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


class Roles(NamedTuple):
    """The columns that a user named in `fit`, apart from the target."""

    ignore: Names = None
    sequences: Names = None
    adjust: Names = None
    fixed: Names = None


@dataclass
class Schema:
    target: Hashable
    ignored: list[Hashable]
    columns: list[Column]  # all others, in the log's order
    missing: list[float]  # the codes that the log was read with, which later rows may hold too

    @classmethod
    def of(cls, log: pd.DataFrame, target: Hashable, roles: Roles) -> Schema:
        """Given both `adjust` and `fixed`, the remaining inputs are ignored."""

        def sources(*lists: Names) -> set[Hashable]:
            return {resolve(name, log.columns)[0] for names in lists for name in listed(names)}

        ignored, strands = sources(roles.ignore), sources(roles.sequences)
        named = sources(roles.adjust, roles.fixed)
        if clash := (named | strands) & (ignored | {target}) or ignored & {target}:
            raise ValueError(f"{clash.pop()!r} has two roles. Name it only once.")
        columns = []
        for name, series in log.items():
            if name == target or name in ignored:
                continue
            if roles.adjust is not None and roles.fixed is not None and name not in named:
                with suppress(ValueError):  # what cannot be described is no date or ID
                    if (column := describe(series, named=False)).kind in CARRIED:
                        columns.append(column)
            elif name in strands:
                columns += describe_sequence(series)
            else:
                columns.append(describe(series, name in named))
        kept = {target, *(column.source for column in columns)}
        others = [name for name in log.columns if name not in kept]
        return cls(target, others, columns, list(log.attrs.get("romo_missing", [])))

    @cached_property
    def inputs(self) -> list[Column]:
        """The columns that are learned from, in the order of a design's values."""
        return [column for column in self.columns if column.kind in LEARNED]

    @cached_property
    def classes(self) -> np.ndarray:
        """Per input: how many categories it has, or 0 for a number."""
        return np.array([len(column.levels) * column.categorical for column in self.inputs])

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
        return pd.Index([self.target, *self.ignored, *self.parts], dtype=object)

    def find(self, names: Names, to_change: bool = False) -> list[int]:
        """The inputs that names such as "temp", "dna", "dna[7]" or "dna[2:5]" stand for."""
        found = []
        for name in listed(names):
            source, positions = resolve(name, self.names)
            columns = self.parts.get(source, [])
            if source == self.target or (to_change and (not columns or columns[0].kind in CARRIED)):
                role = "the target" if source == self.target else "ignored in the fit"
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
    try:
        return find_column(name, columns), None
    except ValueError:
        if not (match := _POSITIONS.fullmatch(str(name))):
            raise
    first, end = (None if text is None else int(text) for text in match.group("first", "end"))
    if not match["range"] and first is not None:
        end = first + 1 or None
    return find_column(match["stem"], columns), slice(first, end)
