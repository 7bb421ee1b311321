"""Hill climbing among levels. Every move is evaluated; gradients only shortlist them."""

import numpy as np
import torch
from torch import Tensor

from romo_fast.optimize.landscape import Objective, slope_of
from romo_fast.space.region import Region
from romo_fast.space.space import Space

SHORTLIST = 24
ROUNDS = 24
SMALLEST_GAIN = 1e-4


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
        gradient = slope_of(objective, rows)(x)[1]
        held = x.new_zeros(len(x), int(self.owner.max()) + 1).index_add_(
            1, self.owner, gradient * x
        )
        return gradient[:, self.feature] * self.value - held[:, self.column]
