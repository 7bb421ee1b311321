"""Expressions over a table's own cells, and the rows that meet a condition."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd

from romo_fast.data.columns import as_numbers, as_text, letters
from romo_fast.data.schema import resolve
from romo_fast.request.grammar import parse_condition
from romo_fast.space.expressions import HasLabel, Leaf, Variable


def where(table: pd.DataFrame, text: str) -> np.ndarray:
    """Which rows meet a condition such as "age == 28 and (cement < 300 or ligand != XPhos)"."""
    condition = parse_condition(text, table.columns, partial(labels_of, table))
    return np.full(len(table), condition.holds(partial(look_up, table)))


def look_up(table: pd.DataFrame, leaf: Leaf) -> np.ndarray:
    """A leaf's value in each row. These rows are no suggestions, so `old(x)` is x."""
    match leaf:
        case Variable(key):
            return numbers_of(table, key)
        case HasLabel(key, label):
            return (as_text(cells_of(table, key)) == label).to_numpy(np.float64)
    raise ValueError("changed() counts a suggestion's changes, so it can only limit suggestions.")


def labels_of(table: pd.DataFrame, name: Hashable) -> list[str] | None:
    """What a column of text, booleans or dates holds; None for a column of numbers."""
    cells = cells_of(table, name)
    if cells.dtype.kind == "b":
        return ["False", "True"]
    return None if as_numbers(cells) is not None else as_text(cells).dropna().unique().tolist()


def numbers_of(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    if (numbers := as_numbers(cells_of(table, name))) is None:
        raise ValueError(f"{name!r} does not hold numbers, so it cannot be added or ranked.")
    return numbers


def cells_of(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """A column, or the letters at a position such as "dna[3]"."""
    try:
        source, positions = resolve(name, table.columns)
    except ValueError:
        raise ValueError(f"The rows have no column {name!r}, which a limit refers to.") from None
    if positions is None:
        return table[source]
    found = letters(table[source])[:, positions]
    if found.shape[1] != 1:
        raise ValueError(f"{name!r} names no position in a sequence. They count from 0.")
    return pd.Series(found[:, 0], table.index).replace("", None)
