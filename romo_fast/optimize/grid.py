"""Hill climbing on exact values, between adjacent steps or levels of numeric columns.

A *move* takes one column one notch up or down. Moves are tried singly and in pairs, since one
column alone cannot move under an equality.
"""

import numpy as np
import torch

from romo_fast.optimize.landscape import Objective, slope_of
from romo_fast.optimize.levels import ROUNDS, SHORTLIST, SMALLEST_GAIN
from romo_fast.space.region import Region, multiple
from romo_fast.space.space import Space


def climb_grid(
    objective: Objective, values: np.ndarray, region: Region, space: Space, columns: np.ndarray
) -> np.ndarray:
    """Move these columns of feasible designs for as long as that gains and stays feasible."""
    values, active = values.copy(), np.arange(len(values))
    moved = np.tile(columns, 2)  # each move's column
    features = space.first[moved]
    for _ in range(ROUNDS):
        part, now, rows = region[active], values[active], torch.as_tensor(active)
        current, gradient = slope_of(objective, rows)(space.encode(now))
        targets = np.hstack([_adjacent(part, now, sign)[:, columns] for sign in (1, -1)])
        slopes = gradient.numpy(force=True)[:, features] / space.scale[features]
        design, slot, pairs = _shortlist(part, now, moved, targets - now[:, moved], slopes)
        if not len(design):
            break
        candidates, tried = now[design], np.full((len(now), SHORTLIST), -np.inf)
        for move in pairs:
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
        places = np.searchsorted(levels, values[:, column]) + sign
        adjacent[:, column] = np.append(levels, [np.nan, np.nan])[places]
    return np.where(region.within(adjacent), adjacent, np.nan)


def _shortlist(
    region: Region, values: np.ndarray, moved: np.ndarray, changes: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """The feasible pairs of moves that promise most, to first order: each one's design, its place
    on that design's list, and its two moves. A move paired with itself is made once."""
    each = np.arange(len(values))[:, None]
    promise = np.nan_to_num(changes * slopes, nan=-np.inf, neginf=-np.inf)
    best = np.argsort(-promise, 1)[:, :SHORTLIST]
    first, second = (best[:, side] for side in np.triu_indices(best.shape[1]))
    single = first == second

    effects = np.nan_to_num(changes)[..., None] * region.matrix[:, moved].T
    totals = (np.nan_to_num(values) @ region.matrix.T)[:, None] + effects[each, first]
    totals += effects[each, second] * ~single[..., None]
    slack = 1e-9 * abs(effects).max(1, keepdims=True)
    meets = (region.lower[:, None] - slack <= totals) & (totals <= region.upper[:, None] + slack)
    feasible = meets.all(2) & (single | (moved[first] != moved[second]))

    hopes = promise[each, first] + np.where(single, 0, promise[each, second])
    if len(moved) <= SHORTLIST // 2:  # there is room to try every single move
        hopes[single] += 1e9
    hopes[~feasible] = -np.inf
    chosen = np.argsort(-hopes, 1)[:, :SHORTLIST]
    design, slot = np.nonzero(hopes[each, chosen] > -np.inf)
    return design, slot, [side[design, chosen[design, slot]] for side in (first, second)]
