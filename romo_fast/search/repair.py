"""Makes rounded values meet the linear constraints exactly, by the smallest change."""

import numpy as np

from romo_fast.search.region import Region, multiple


def settle(region: Region, values: np.ndarray) -> np.ndarray:
    """The feasible design nearest to each row of values, or NaN in a row that has none."""
    settled = region.snap(values)
    for row in np.flatnonzero(~region.meets_linear(settled)).tolist():
        settled[row] = _repair(region[[row]], settled[row])
    return settled


def _repair(region: Region, target: np.ndarray) -> np.ndarray:
    if np.isnan(target[region.free]).any():
        return np.full_like(target, np.nan)
    real = ~region.stepped & region.coupled
    real[list(region.levels)] = False
    # First with room to round the real columns inside each inequality, then with none.
    room = abs(region.matrix) @ (real * region.grid / 2) * (region.lower < region.upper)[0]
    for margin in (room, 0.0) if room.any() else (0.0,):
        found = _nearest(region, target, region.lower[0] + margin, region.upper[0] - margin)
        if found is None:
            continue
        rounded = region.snap(found[None])
        finer = (
            multiple(np.rint(found / (region.grid * f)), region.grid * f) for f in (1e-3, 1e-6)
        )
        for digits in (rounded[0], *finer, found):
            candidate = np.where(real & (found != target), digits, rounded).clip(
                region.low, region.high
            )
            if region.meets_linear(candidate)[0]:
                return np.where(region.free, candidate[0], target)
    return np.full_like(target, np.nan)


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
    size = 1e-3 * abs(effects).max(1) + ~effects.any(1)  # so that the solver's tolerance is small
    now = region.matrix[:, region.coupled] @ target[region.coupled]
    constraints = [
        LinearConstraint(effects / size[:, None], (lower - now) / size, (upper - now) / size)
    ]
    if chosen := [column for column in region.levels if region.coupled[column]]:
        constraints.append(LinearConstraint(columns == np.array(chosen)[:, None], 1, 1))
    costs = abs(changes) / (region.high - region.low + region.grid)[0, columns].clip(
        max=1e6 * region.grid[columns]
    )
    result = milp(
        costs / (costs.max() or 1),
        integrality=whole,
        bounds=(0, most),
        constraints=constraints,
        options={"node_limit": 100_000, "mip_rel_gap": 0.1},
    )
    if result.x is None:
        return None
    units = np.where(whole, np.rint(result.x), result.x)
    return target + np.bincount(columns, units * changes, len(target))
