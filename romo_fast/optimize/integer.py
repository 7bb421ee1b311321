"""The smallest move that meets linear constraints, when some columns move in steps or by levels.

This is branch and bound over linear programs. Under an equality, branching on single columns takes
very many nodes, so it branches on a reduced basis of the steps' lattice, which takes tens
(Lenstra's idea). scipy's integer solver does not, and it prints and cannot be interrupted.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from romo_fast.optimize.lattice import reduce_basis
from romo_fast.optimize.pairing import combinations_between

# The budgets count linear programs, of about a millisecond each, so that answers repeat.
NODES = 3000  # before giving up
POLISH = 20  # after the first solution, for a nearer one
WORTHWHILE = 0.9  # a branch must promise less than this share of the best cost
WHOLE = 1e-9  # of a step: a fraction that is only rounding
THINNEST = 1e-12  # an equality's width, as a share of its terms' range: float64 can still reduce it
ROUNDING = 1e-14  # of a sum's terms: what float64 leaves of a sum that is truly zero
ROW_SCALE = 1e3  # a constraint's largest coefficient, which makes the solver's tolerance small


@dataclass(frozen=True)
class Program:
    """Minimize sum(abs(move) / spans), with lower <= effects @ move <= upper."""

    effects: np.ndarray  # (constraints, columns)
    lower: np.ndarray
    upper: np.ndarray
    least: np.ndarray  # per column: least <= move <= most
    most: np.ndarray
    spans: np.ndarray
    whole: np.ndarray  # per column: the move is a whole number
    levels: dict[int, np.ndarray]  # all the moves that some columns can make, sorted

    def solve(self) -> np.ndarray | None:
        """A move that is nearly the smallest; None if there is none, or none was found."""
        if (moves := self._all_moves()) is not None:
            return moves[(abs(moves) @ (1 / self.spans)).argmin()] if len(moves) else None
        size, best, ceiling, budget, ties = len(self.spans), None, np.inf, NODES, count()
        waiting: list[tuple[float, int, _Node]] = []
        node: _Node | None = _Node(
            np.append(self.least, [-np.inf] * size),
            np.append(self.most, [np.inf] * size),
            self._columns,
        )
        while node is not None and (budget := budget - 1):
            point, cost = node.frame.cheapest(node.low, node.high)
            if cost < ceiling and (children := self._branches(node, point)):
                node, *others = children  # dive, and come back to the most promising
                for other in others:
                    heapq.heappush(waiting, (cost, next(ties), other))
                continue
            if cost < ceiling:
                best = np.where(self.whole, np.rint(point[:size]), point[:size])
                ceiling, budget = WORTHWHILE * cost, min(budget, POLISH)
            node = heapq.heappop(waiting)[2] if waiting and waiting[0][0] < ceiling else None
        return best

    def _all_moves(self) -> np.ndarray | None:
        """Every feasible move, if all columns have levels and the moves are few enough to list."""
        if len(self.levels) < len(self.spans):
            return None
        row = (self.upper - self.lower).argmin()
        levels = [self.levels[column] for column in range(len(self.spans))]
        moves = combinations_between(levels, self.effects[row], self.lower[row], self.upper[row])
        if moves is None:
            return None
        totals = moves @ self.effects.T
        return moves[((self.lower <= totals) & (totals <= self.upper)).all(1)]

    def _branches(self, node: _Node, point: np.ndarray) -> list[_Node]:
        """Nodes that share this one's allowed moves, the nearest first; none if its point is one.

        Uneven levels are chosen first, then the frame changes, and then its coordinates are chosen.
        """
        if undecided := [c for c in self._uneven if node.low[c] < node.high[c]]:
            column = max(undecided, key=lambda c: abs(self.levels[c] - point[c]).min())
            levels = self.levels[column]
            levels = levels[(node.low[column] <= levels) & (levels <= node.high[column])]
            at = abs(levels - point[column]).argmin()
            parts = levels[at : at + 1], levels[:at], levels[at + 1 :]
            return [node.between(column, part[0], part[-1]) for part in parts if len(part)]
        size = len(self.spans)
        fractional = self.whole & (abs(point - np.rint(point))[size:] > WHOLE)
        if not fractional.any():
            return []
        if node.frame is self._columns:
            return [node._replace(frame=self._reduced_frame(point[:size]))]
        last = size + int(np.flatnonzero(fractional)[-1])  # a long vector has few multiples to try
        down = node.between(last, node.low[last], np.floor(point[last]))
        up = node.between(last, np.ceil(point[last]), node.high[last])
        return [down, up] if point[last] % 1 < 0.5 else [up, down]

    @cached_property
    def _uneven(self) -> list[int]:
        return [column for column in self.levels if not self.whole[column]]

    @cached_property
    def _columns(self) -> _Frame:
        return _Frame(self, np.zeros(len(self.spans)), np.eye(len(self.spans)))

    def _reduced_frame(self, near: np.ndarray) -> _Frame:
        """Around this move, and holding its uneven levels."""
        basis, inverse = self._reduced_basis
        origin = np.where(self.whole, np.rint(near), near)
        return _Frame(self, origin + basis @ np.rint(inverse @ (near - origin)), basis)

    @cached_property
    def _reduced_basis(self) -> tuple[np.ndarray, np.ndarray]:
        """Whole moves that are short beside the feasible set's own widths, and the inverse."""
        lengths = np.linalg.norm(self.effects, axis=1) + 1e-300
        units = self.effects / lengths[:, None]
        # A constraint's two sides may be written as two parallel constraints.
        cosines, ends = units @ units.T, np.stack([self.lower, self.upper]) / lengths
        ends = np.where(cosines > 0, ends[:, None], -ends[::-1, None])
        lower, upper = np.where(abs(cosines) > 1 - ROUNDING, ends, [[[-np.inf]], [[np.inf]]])
        thinnest = THINNEST * abs(units) @ self.spans + 1e-300
        widths = np.maximum(upper.min(1) - lower.max(1), thinnest)
        metric = np.vstack([units / widths[:, None], np.diag(1 / self.spans)])
        # What the real columns can make up for does not count.
        real = ~self.whole
        real[self._uneven] = False
        r = np.linalg.qr(np.hstack([metric[:, real], metric[:, self.whole]]), mode="r")
        basis, inverse = np.diag(1.0 * real), np.diag(1.0 * real)
        block = np.ix_(self.whole, self.whole)
        basis[block], inverse[block] = reduce_basis(r[real.sum() :, real.sum() :])
        return basis, inverse


class _Frame:
    """A program without steps and levels, where up - down = move = origin + basis @ coordinates.

    The constraints are put in terms of the coordinates, in which a thin one is well scaled.
    """

    def __init__(self, program: Program, origin: np.ndarray, basis: np.ndarray) -> None:
        effects, identity = program.effects @ basis, np.eye(len(basis))
        effects[abs(effects) < ROUNDING * abs(program.effects) @ abs(basis)] = 0
        units = abs(effects).max(1) / ROW_SCALE + ~effects.any(1)
        zeros = np.zeros_like(effects)
        matrix = np.block([[identity, -identity, -basis], [zeros, zeros, effects / units[:, None]]])
        ends = (np.stack([program.lower, program.upper]) - program.effects @ origin) / units
        self.constraints = matrix, np.append(origin, ends[0]), np.append(origin, ends[1])
        self.costs = np.outer([1, 1, 0], program.spans.max() / program.spans).ravel()

    def cheapest(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, float]:
        """The best point between these ends, and its cost, which is infinite if there is none."""
        from scipy.optimize import milp  # slow to load, and seldom needed

        (least, first), (most, last) = low.reshape(2, -1), high.reshape(2, -1)
        bounds = (
            np.concatenate([least.clip(0), (-most).clip(0), first]),
            np.concatenate([most.clip(0), (-least).clip(0), last]),
        )
        # With no whole variables, this is scipy's quickest way to solve a linear program. Its
        # presolve takes some thin constraints for impossible ones.
        result = milp(
            self.costs, bounds=bounds, constraints=self.constraints, options={"presolve": False}
        )
        if result.x is None:
            return low, np.inf
        up, down, coordinates = result.x.reshape(3, -1)
        return np.append(up - down, coordinates).clip(low, high), result.fun


class _Node(NamedTuple):
    """The ends of a *point*, which is a move followed by its coordinates in the frame."""

    low: np.ndarray
    high: np.ndarray
    frame: _Frame

    def between(self, place: int, least: float, most: float) -> _Node:
        low, high = self.low.copy(), self.high.copy()
        low[place], high[place] = least, most
        return _Node(low, high, self.frame)
