"""Makes rounded values meet the linear constraints exactly, by the smallest change."""

import numpy as np

from romo_fast.space.region import Region, multiple

SOLVER = {"node_limit": 100_000, "mip_rel_gap": 0.1}  # no time limit, so that answers repeat


def settle(region: Region, values: np.ndarray) -> np.ndarray:
    """The feasible design nearest to each row of values, or NaN in a row that has none."""
    settled = region.snap(values)
    for row in np.flatnonzero(~region.meets_linear(settled)).tolist():
        one = region[[row]]
        found = _repair(one, settled[row])
        if found is None:  # the solver can give up; from here, it has shown the row feasible
            found = _repair(one, one.nearest_own()[0])
        settled[row] = np.nan if found is None else found
    return settled


def _repair(region: Region, target: np.ndarray) -> np.ndarray | None:
    real = ~region.stepped & region.coupled
    real[list(region.levels)] = False
    # First with room to round the real columns inside each inequality, then with none.
    room = abs(region.matrix) @ (real * region.grid / 2) * (region.lower < region.upper)[0]
    for margin in (room, 0.0) if room.any() else (0.0,):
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


def _nearest(
    region: Region, target: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray | None:
    """A mixed-integer program. Each column's change is a sum of its own variables: moves up and
    down, counted in grid steps, or a choice among its levels."""
    from scipy.optimize import LinearConstraint, milp  # slow to load, and seldom needed

    variables = []  # column, change per unit, most units, whole or not
    for column in np.flatnonzero(region.coupled).tolist():
        now, step = target[column], region.grid[column]
        if column in region.levels:
            allowed = region.levels[column][region.allowed(column)[0]]
            variables += [(column, level - now, 1, True) for level in allowed]
            continue
        for sign, end in ((1, region.high[0, column]), (-1, region.low[0, column])):
            most, whole = abs(end - now) / step, region.stepped[column]
            variables.append((column, sign * step, np.floor(most + 1e-9) if whole else most, whole))
    if not variables:
        return None
    columns, changes, most, whole = map(np.array, zip(*variables, strict=True))

    effects = region.matrix[:, columns] * changes
    now = region.matrix[:, region.coupled] @ target[region.coupled]
    unit = 1e-3 * abs(effects).max(1) + ~effects.any(1)  # so that the solver's tolerance is small
    rules = [LinearConstraint(effects / unit[:, None], (lower - now) / unit, (upper - now) / unit)]
    if choosing := [column for column in region.levels if region.coupled[column]]:
        rules.append(LinearConstraint(columns == np.array(choosing)[:, None], 1, 1))
    spans = (region.high - region.low)[0].clip(region.grid, 1e6 * region.grid)
    costs = abs(changes) / spans[columns]
    costs /= costs.max() or 1
    units = milp(
        costs, integrality=whole, bounds=(0, most), constraints=rules, options=SOLVER.copy()
    ).x
    if units is None:
        return None
    moves = np.where(whole, np.rint(units), units) * changes
    return target + np.bincount(columns, moves, len(target))
