"""All that a search knows of what it climbs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

# From designs (count, columns), and the row of the region that each is for, to a number for each.
Function = Callable[[Tensor, Tensor], Tensor]

BLOCK_DESIGNS, BLOCK_CELLS = 2048, 2**20  # the most that are evaluated at once


@dataclass(frozen=True)
class Objective:
    """Higher is better, and 1 is about a deviation of the logged scores."""

    value: Function  # its gradient is used, if it has one
    rough: Function  # a cheaper stand-in, by which moves are shortlisted
    # Whether there is reason to prefer each design to another. Without it, no change is undone.
    has_reason: Callable[[Tensor, Tensor], Tensor] | None = None
    # How much an ascent to each design must gain, to be preferred to the start that led the field.
    toll: Callable[[Tensor], Tensor] | None = None
    unguarded: Function | None = None  # the value with no charge for leaving the log, if it has one

    @property
    def bare(self) -> Function:
        return self.unguarded or self.value

    def less(self, cost: Function) -> Objective:
        return self.wrapped(lambda f: lambda designs, rows: f(designs, rows) - cost(designs, rows))

    def wrapped(self, wrap: Callable[[Function], Function]) -> Objective:
        unguarded = self.unguarded and wrap(self.unguarded)
        return replace(self, value=wrap(self.value), rough=wrap(self.rough), unguarded=unguarded)


def block_size(columns: int) -> int:
    return min(BLOCK_DESIGNS, 1 + BLOCK_CELLS // columns)


def evaluate(function: Callable[..., Tensor], designs: np.ndarray, *more: np.ndarray) -> np.ndarray:
    """A function of tensors on arrays of any length, in blocks."""
    size = block_size(designs.shape[1])
    blocks = zip(*(torch.from_numpy(array).split(size) for array in (designs, *more)), strict=True)
    return (
        torch.cat([function(*block) for block in blocks]).numpy() if len(designs) else np.empty(0)
    )


def evaluate_where(
    function: Function, candidates: np.ndarray, rows: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Values (designs, slots) of candidates (designs, slots, columns); -inf where not wanted."""
    values = np.full(wanted.shape, -np.inf)
    values[wanted] = evaluate(function, candidates[wanted], rows[np.nonzero(wanted)[0]])
    return values
