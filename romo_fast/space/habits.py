"""What a log shows of how its columns are used: the values that it avoids, and its blanks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from romo_fast.space.space import Space

WIDE_GAP = 0.2  # of a column's range: a narrower one is safe to cross
BY_CHANCE = 1e-3  # so seldom would evenly scattered values leave such a gap
SWITCH_VALUES = 12  # the most that a column can have and still switch another on
SEEN = 3  # rows, on average for each of those values, before a pattern counts


class Gap(NamedTuple):
    """A column was never between these values."""

    column: int
    low: float
    high: float


class Switch(NamedTuple):
    """A column does not apply, and is blank, exactly when its parent is blank or `off`."""

    column: int
    parent: int
    off: list[float]
    blank: float | None  # a category's code for a blank
    usual: float  # its value when it is first switched on


@dataclass(frozen=True)
class Habits:
    gaps: list[Gap]
    switches: list[Switch]  # parents first

    @classmethod
    def of(cls, space: Space, designs: np.ndarray, blank_codes: np.ndarray) -> Habits:
        """`blank_codes` has each column's code for a blank, or NaN."""
        return cls(list(_gaps(space, designs)), list(_switches(designs, blank_codes)))


def _gaps(space: Space, designs: np.ndarray) -> Iterator[Gap]:
    for column in space.numeric.tolist():
        values = np.unique(designs[:, column])
        values, bend = values[values == values], space.bend[column]
        spacing = np.diff(np.arcsinh(values / bend) if bend else values)
        shares, count = spacing / (spacing.sum() or 1), len(spacing)
        wide = (shares > WIDE_GAP) & (count * (1 - shares) ** (count - 1) < BY_CHANCE)
        yield from (Gap(column, *values[at : at + 2].tolist()) for at in np.flatnonzero(wide))


def _switches(designs: np.ndarray, blank_codes: np.ndarray) -> Iterator[Switch]:
    blanks = np.isnan(designs) | (designs == blank_codes)
    counts = blanks.sum(0)
    children = [c for c in np.argsort(counts).tolist() if SEEN <= counts[c] <= len(designs) - SEEN]
    most = min(SWITCH_VALUES, len(designs) // SEEN)
    parents = [c for c in np.argsort(counts).tolist() if children and _few(designs[:, c], most)]
    for child in children:
        blank, code = blanks[:, child], blank_codes[child]
        for parent in (c for c in parents if counts[c] < counts[child]):
            values = designs[:, parent]
            off = np.unique(values[blank & (values == values)])
            if ((np.isin(values, off) | np.isnan(values)) == blank).all():
                usual = float(np.quantile(designs[~blank, child], 0.5, method="lower"))
                yield Switch(child, parent, off.tolist(), code if code == code else None, usual)
                break


def _few(values: np.ndarray, most: int) -> bool:
    return len(np.unique(values[: 10 * most])) <= most and len(np.unique(values)) <= most
