"""Patterns such as "cio_*", which stand for several columns wherever columns are named."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from romo_fast.data.schema import Names, listed, resolve
from romo_fast.io import is_ours


def is_pattern(name: Hashable, columns: pd.Index) -> bool:
    """A column whose own name has a star is no pattern."""
    return isinstance(name, str) and "*" in name and _exactly(name, columns) is None


def matching(pattern: str, columns: Iterable[Hashable]) -> list[Hashable]:
    """A star stands for any text. Case does not count, and a space is an underscore."""
    first, *middle, last = map(re.escape, _loosely(pattern).split("*"))
    # Taking each piece at its first chance loses no match, and never backtracks.
    spelt = re.compile(first + "".join(f"(?>.*?{piece})" for piece in middle) + f".*{last}", re.S)
    return [name for name in columns if spelt.fullmatch(_loosely(name)) and not is_ours(name)]


def spelt_out(
    lists: Sequence[Names], columns: pd.Index, among: Iterable[Hashable] | None = None
) -> list[list[Any] | None]:
    """Each list with its patterns replaced by the columns that they match, of those in `among`.

    The lists are rivals: a pattern leaves a column to its exact name, or to a narrower pattern.
    """
    names = [name for group in lists for name in listed(group)]
    found = {}
    for pattern in (name for name in names if is_pattern(name, columns)):
        found[pattern] = matching(pattern, columns if among is None else among)
        if not found[pattern]:
            which = "that this applies to " * bool(matching(pattern, columns))
            raise ValueError(f"No column {which}matches {pattern!r}.")
    exact = {_exactly(name, columns) for name in names if name not in found} if found else set()

    def claimed(name: Hashable) -> list[Hashable]:
        if not found or name not in found:
            return [name]
        taken = exact.union(*(rival for rival in found.values() if set(rival) < set(found[name])))
        return [column for column in found[name] if column not in taken]

    return [
        None if group is None else [column for name in listed(group) for column in claimed(name)]
        for group in lists
    ]


def with_keys_spelt_out(
    given: Mapping[Any, Any], columns: pd.Index, among: Iterable[Hashable] | None = None
) -> dict[Any, Any]:
    """Each pattern's value, for every column that it stands for."""
    spelt: dict[Any, Any] = {}
    claims = spelt_out([[key] for key in given], columns, among)
    for value, names in zip(given.values(), claims, strict=True):
        for name in names or ():
            if name in spelt:
                raise ValueError(f"Two patterns match {name!r}. Name it exactly, to settle it.")
            spelt[name] = value
    return spelt


def _exactly(name: Hashable, columns: pd.Index) -> Hashable:
    with suppress(ValueError):
        source, positions = resolve(name, columns)
        return source if positions is None else name
    return None


def _loosely(name: Hashable) -> str:
    return "_".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
