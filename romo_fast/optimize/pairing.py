"""Meets an equality among columns that only have levels, by meeting in the middle.

Uneven levels form no lattice, so branching would have to try their combinations one by one.
"""

import math

import numpy as np

MOST = 2**20  # values to hold at once, which take some tens of milliseconds


def combinations_between(
    levels: list[np.ndarray], weights: np.ndarray, lower: float, upper: float
) -> np.ndarray | None:
    """(combinations, columns): all choices of levels with a weighted sum between these ends.

    None if there are too many to list, in which case a search soon comes upon one.
    """
    halves = levels[::2], levels[1::2]
    if not halves[1] or max(math.prod(map(len, half)) * len(half) for half in halves) > MOST:
        return None
    left, right = (np.stack(np.meshgrid(*half), -1).reshape(-1, len(half)) for half in halves)
    right = right[np.argsort(right @ weights[1::2], kind="stable")]
    sums, others = right @ weights[1::2], left @ weights[::2]
    first = np.searchsorted(sums, lower - others)
    counts = (np.searchsorted(sums, upper - others, "right") - first).clip(0)
    if counts.sum() * len(levels) > MOST:
        return None
    found = np.empty((counts.sum(), len(levels)))
    found[:, ::2] = left.repeat(counts, 0)
    found[:, 1::2] = right[
        np.arange(len(found)) + (first - counts.cumsum() + counts).repeat(counts)
    ]
    return found
