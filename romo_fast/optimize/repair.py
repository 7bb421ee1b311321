"""Makes rounded values meet the linear constraints exactly, by the smallest change."""

import numpy as np

from romo_fast.optimize.integer import Program
from romo_fast.space.region import TOLERANCE, Region, multiple

WIDEST = 1e6  # in steps: a column with a wider or an open range costs as little to move as this
LEEWAY = TOLERANCE / 10  # of a sum's terms: enough for rounding, and well within tolerance


def settle(region: Region, values: np.ndarray) -> np.ndarray:
    """The feasible design nearest to each row of values, or NaN in a row that has none."""
    settled = region.snap(values)
    for row in np.flatnonzero(~region.meets_linear(settled)).tolist():
        one = region[[row]]
        found, own = _repair(one, settled[row]), one.nearest_own()[0]
        if found is None and not np.array_equal(own, settled[row], equal_nan=True):
            found = _repair(one, own)  # the solver can give up; here it has shown the row feasible
        settled[row] = np.nan if found is None else found
    return settled


def _repair(region: Region, target: np.ndarray) -> np.ndarray | None:
    real = ~region.stepped & region.coupled & region.free
    real[list(region.levels)] = False
    for margin in _margins(region, target, real):
        found = _nearest(region, target, region.lower[0] + margin, region.upper[0] - margin)
        if found is None:
            continue
        rounded, moved = region.snap(found[None]), real & (found != target)
        grids = region.grid * np.array([[1], [1e-3], [1e-6]])
        for digits in (*multiple(np.rint(found / grids), grids), found):  # as few as will do
            candidate = np.where(moved, digits.clip(region.low, region.high), rounded)
            if region.meets_linear(candidate)[0]:
                return candidate[0]
    return None


def _margins(region: Region, target: np.ndarray, real: np.ndarray) -> list[np.ndarray]:
    """How far inside each constraint to aim, in the order to try.

    First with room to round the real columns inside each inequality, then with none, and then with
    leeway, which a constraint without real columns always needs.
    """
    lower, upper, target = region.lower[0], region.upper[0], np.nan_to_num(target)
    room = abs(region.matrix) @ (real * region.grid / 2)
    wanted = (region.matrix @ target).clip(lower, upper)
    leeway = LEEWAY * (abs(region.matrix) @ abs(target) + abs(wanted))
    margins = np.where(room > 0, [room * (lower < upper), 0 * room, -leeway], -leeway)
    return [np.array(margin) for margin in dict.fromkeys(map(tuple, margins))]


def _nearest(
    region: Region, target: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray | None:
    """The target, moved until its totals lie between these ends. Moves are counted in steps."""
    columns = np.flatnonzero(region.coupled & region.free)
    totals = region.matrix[:, region.coupled] @ target[region.coupled]
    if not len(columns) or np.isnan(totals).any():
        return None
    steps, whole = region.grid[columns].astype(float), region.stepped[columns]
    ends = (np.vstack([region.low, region.high])[:, columns] - target[columns]) / steps
    ends = np.where(whole, np.trunc(ends + np.copysign(1e-9, ends)), ends)
    levels = {}
    for place, column in enumerate(columns.tolist()):
        if column in region.levels:
            moves = region.levels[column][region.allowed(column)[0]] - target[column]
            steps[place], whole[place] = _level_step(moves)
            levels[place] = np.rint(moves / steps[place]) if whole[place] else moves / steps[place]
            ends[:, place] = levels[place][[0, -1]]
    move = Program(
        region.matrix[:, columns] * steps,
        lower - totals,
        upper - totals,
        least=ends[0],
        most=ends[1],
        spans=(ends[1] - ends[0]).clip(1, WIDEST),
        whole=whole,
        levels=levels,
    ).solve()
    return None if move is None else target + np.bincount(columns, move * steps, len(target))


def _level_step(moves: np.ndarray) -> tuple[float, bool]:
    """The mean gap between levels, and whether they are evenly spaced."""
    step = np.ptp(moves) / (len(moves) - 1) if len(moves) > 1 else 1.0
    return step, np.allclose(np.diff(moves), step, rtol=TOLERANCE, atol=0)
