"""Several designs for each row, chosen one after another."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from romo_fast.optimize.objective import Objective, evaluate
from romo_fast.optimize.scatter import scattered
from romo_fast.optimize.search import Search
from romo_fast.space import Region
from romo_fast.space.rules import differ

SCATTERED = 128  # designs to try, when a climb only repeats an earlier alternative


def next_design(
    search: Search,
    objective: Objective,
    region: Region,
    taken: np.ndarray,
    on_step: Callable[[Tensor], None],
) -> np.ndarray:
    """For each row, a design unlike those that it has `taken`, (rows, count, columns), if the
    objective charges for a repeat and there is another."""
    starts = np.hstack([search.starts.of(region.own), taken])
    found = search.best(objective, region, on_step, starts)
    for row in np.flatnonzero((~differ(taken, found[:, None]).any(2)).any(1)).tolist():
        others = np.vstack([found[row], scattered(region[[row]], search.space, SCATTERED)])
        found[row] = others[evaluate(objective.value, others, np.full(len(others), row)).argmax()]
    return found
