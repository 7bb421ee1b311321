"""Cells of assignments, and the reduction of a cell to an interval (Algorithm 1)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np

Objective = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Cell:
    """The assignments of `n_bits` bits that agree with `fixed`, a map from position to 0 or 1."""

    n_bits: int
    fixed: Mapping[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for position, bit in self.fixed.items():
            if position not in range(self.n_bits) or bit not in (0, 1):
                raise ValueError(
                    f"cannot fix bit {position!r} at {bit!r}: "
                    f"positions run from 0 to {self.n_bits - 1}, and a bit is 0 or 1"
                )

    def __str__(self) -> str:
        return "".join("?01"[bit + 1] for bit in self.pattern)

    @cached_property
    def pattern(self) -> np.ndarray:
        """Each fixed bit's value, and -1 for each free bit."""
        return np.array([self.fixed.get(bit, -1) for bit in range(self.n_bits)], dtype=np.int8)

    @cached_property
    def free(self) -> np.ndarray:
        """The positions of the undecided bits."""
        return np.flatnonzero(self.pattern < 0)

    @property
    def reach(self) -> float:
        """√(2 ln N): about how many deviations the best of its N scores lies above the mean."""
        return math.sqrt(2 * len(self.free) * math.log(2))

    def contains(self, rows: np.ndarray) -> np.ndarray:
        return ~(rows == 1 - self.pattern).any(axis=-1)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        rows = rng.integers(2, size=(count, self.n_bits), dtype=np.int8)
        return np.where(self.pattern < 0, rows, self.pattern)

    def halves(self, position: int) -> list[Cell]:
        return [Cell(self.n_bits, {**self.fixed, position: bit}) for bit in (0, 1)]


class Reduction:
    """A cell laid out on the interval [0, size), with its free bits in a shuffled `order`.

    Halving the interval once per bit reads off a point's binary digits, so `order[0]` is decided
    by the leading digit. Points are Python integers, which stay exact at any length.
    """

    def __init__(self, cell: Cell, seed: int | np.random.Generator = 0) -> None:
        self.cell = cell
        self.order = np.random.default_rng(seed).permutation(cell.free)
        self.size = 2 ** len(self.order)
        self._padding = -len(self.order) % 8

    def assignment(self, point: int | float | Fraction) -> np.ndarray:
        if not 0 <= point < self.size:
            raise ValueError(f"the point must lie in [0, 2**{len(self.order)})")
        digits = (int(point) << self._padding).to_bytes((len(self.order) + 7) // 8)
        row = self.cell.pattern.copy()
        row[self.order] = np.unpackbits(np.frombuffer(digits, np.uint8), count=len(self.order))
        return row

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `assignment`, for each row."""
        packed = np.packbits(rows[:, self.order], axis=1)
        return np.array([int.from_bytes(row.tobytes()) >> self._padding for row in packed], object)

    def function(self, objective: Objective, scale: float = 1.0) -> Callable[[int], float]:
        """The univariate function: a point's score, times `scale`."""
        if not 0 < scale < math.inf:
            raise ValueError(f"scale must be positive to keep the optimum in place, not {scale}")
        return lambda point: scale * objective(self.assignment(point).astype(int))
