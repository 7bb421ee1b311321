"""Hill climbing by discrete moves. Every move is evaluated; gradients only shortlist them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from romo_fast.search.landscape import value_and_gradient
from romo_fast.search.region import Region, multiple
from romo_fast.search.space import Space

SHORTLIST = 24
ROUNDS = 24
SMALLEST_GAIN = 1e-4

Objective = Callable[[Tensor, Tensor], Tensor]  # features, and the region's row that each is for


class LevelMoves:
    """Moves that set one column to any of its levels. Linear constraints must not involve it."""

    def __init__(self, region: Region, space: Space, columns: list[int]) -> None:
        self.owner = torch.as_tensor(space.columns)
        self.columns = columns
        moves, allowed = [], []
        for column in columns:
            first, levels = space.first[column], region.levels[column]
            if space.classes[column]:
                moves += [(column, first + level, 1.0) for level in levels]
            else:
                moves += [
                    (column, first, v) for v in (levels - space.centre[first]) / space.scale[first]
                ]
            allowed.append(region.allowed(column))
        # Each move clears a column's features and then sets one of them.
        column_of, feature, value = torch.tensor(moves, dtype=torch.float64).T
        self.column, self.feature, self.value = column_of.long(), feature.long(), value.float()
        self.allowed = torch.as_tensor(np.hstack(allowed))

    def make_valid(self, x: Tensor, rows: Tensor) -> Tensor:
        """With each column at the nearest level that its row allows."""
        distances = (
            (x[:, self.feature] - self.value).abs().masked_fill(~self.allowed[rows], torch.inf)
        )
        x = x.masked_fill(torch.isin(self.owner, self.column), 0)
        for column in self.columns:
            (moves,) = (self.column == column).nonzero(as_tuple=True)
            nearest = moves[distances[:, moves].argmin(1), None]
            x.scatter_(1, self.feature[nearest], self.value[nearest])
        return x

    def climb(self, objective: Objective, x: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Take each design's best move until none gains. Returns the designs and their values."""
        x, values = x.clone(), objective(x, rows)
        active = torch.arange(len(x))
        for _ in range(ROUNDS + len(self.columns) // 2):
            now, own_rows = x[active], rows[active]
            usable = self.allowed[own_rows] & (now[:, self.feature] != self.value)
            moves = torch.arange(usable.shape[1]).expand_as(usable)
            if usable.shape[1] - len(self.columns) > SHORTLIST:
                moves = (
                    self._promise(objective, now, own_rows)
                    .masked_fill(~usable, -torch.inf)
                    .topk(SHORTLIST)
                    .indices
                )
            design, slot = usable.gather(1, moves).nonzero(as_tuple=True)
            tried = torch.full(moves.shape, -torch.inf)
            if len(design):
                tried[design, slot] = objective(
                    self._apply(now[design], moves[design, slot]), own_rows[design]
                )
            best, choice = tried.max(1)
            gains = best > values[active] + SMALLEST_GAIN
            active = active[gains]
            if not len(active):
                break
            x[active] = self._apply(now[gains], moves.gather(1, choice[:, None])[gains, 0])
            values[active] = best[gains]
        return x, values

    def _apply(self, x: Tensor, moves: Tensor) -> Tensor:
        cleared = x.masked_fill(self.owner == self.column[moves, None], 0)
        return cleared.scatter_(1, self.feature[moves, None], self.value[moves, None])

    def _promise(self, objective: Objective, x: Tensor, rows: Tensor) -> Tensor:
        """Each move's gain, to first order."""
        gradient = value_and_gradient(lambda x: objective(x, rows), x)[1]
        held = x.new_zeros(len(x), int(self.owner.max()) + 1).index_add_(
            1, self.owner, gradient * x
        )
        return gradient[:, self.feature] * self.value - held[:, self.column]


def climb_grid(
    objective: Objective, values: np.ndarray, region: Region, space: Space, columns: np.ndarray
) -> np.ndarray:
    """Move these numeric columns to adjacent steps or levels, while that gains and is feasible.

    Moves come singly or in pairs, since one column alone cannot move under an equality.
    """
    values, active = values.copy(), np.arange(len(values))
    features, moved = space.first[columns], np.append(np.tile(columns, 2), columns[0])
    for _ in range(ROUNDS):
        part, now, rows = region[active], values[active], torch.as_tensor(active)
        current, gradient = value_and_gradient(
            lambda x, rows=rows: objective(x, rows), space.encode(now)
        )
        targets = np.hstack(
            [*(_adjacent(part, now, sign)[:, columns] for sign in (1, -1)), now[:, columns[:1]]]
        )
        slopes = np.tile(gradient.numpy(force=True)[:, features] / space.scale[features], 2)
        changes = np.nan_to_num(targets - now[:, moved])
        promise = np.where(changes[:, :-1] == 0, -np.inf, changes[:, :-1] * slopes)
        promise = np.pad(promise, ((0, 0), (0, 1)))  # the last move changes nothing
        singles = np.argsort(-promise[:, :-1], 1)[:, :SHORTLIST]
        singles = np.pad(singles, ((0, 0), (1, 0)), constant_values=len(moved) - 1)
        first, second = (singles[:, side] for side in np.triu_indices(singles.shape[1], 1))
        each = np.arange(len(now))[:, None]
        effects = changes[..., None] * part.matrix[:, moved].T
        totals = (
            (np.nan_to_num(now) @ part.matrix.T)[:, None]
            + effects[each, first]
            + effects[each, second]
        )
        slack = 1e-9 * abs(effects).max(1, keepdims=True)
        feasible = (
            (part.lower[:, None] - slack <= totals) & (totals <= part.upper[:, None] + slack)
        ).all(2)
        feasible &= (moved[first] != moved[second]) | (first == len(moved) - 1)
        hopes = np.where(feasible, promise[each, first] + promise[each, second], -np.inf)
        hopes[:, : singles.shape[1] - 1] += 1e9 * (singles.shape[1] <= SHORTLIST // 2)
        chosen = np.argsort(-hopes, 1)[:, :SHORTLIST]
        design, slot = np.nonzero(hopes[each, chosen] > -np.inf)
        if not len(design):
            break
        candidates, tried = now[design], np.full(chosen.shape, -np.inf)
        for side in (first, second):
            move = side[design, chosen[design, slot]]
            candidates[np.arange(len(design)), moved[move]] = targets[design, move]
        tried[design, slot] = objective(space.encode(candidates), rows[design]).numpy(force=True)
        gains = tried.max(1) > current.numpy(force=True) + SMALLEST_GAIN
        values[active[gains]] = candidates[gains[design] & (slot == tried.argmax(1)[design])]
        if not len(active := active[gains]):
            break
    return values


def _adjacent(region: Region, values: np.ndarray, sign: int) -> np.ndarray:
    """Each value's next step or level up or down; NaN at a bound."""
    adjacent = multiple(np.rint(values / region.grid) + sign, region.grid)
    for column, levels in region.levels.items():
        adjacent[:, column] = np.append(levels, [np.nan] * 2)[
            np.searchsorted(levels, values[:, column]) + sign
        ]
    return np.where(region.within(adjacent), adjacent, np.nan)
