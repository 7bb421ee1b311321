"""A column moves only for a reason: the changes that have none are taken back."""

import numpy as np

from romo_fast.optimize.objective import Objective, evaluate
from romo_fast.space import Region
from romo_fast.space.rules import differ

MOST_CHANGES = 128  # beyond this many, none matters alone, and each would be costly to weigh
SMALL_LOSS, SMALL_SHARE = 0.15, 0.03  # what may be given up in all: so much, or of the gain


def undo_needless(
    objective: Objective, designs: np.ndarray, rows: np.ndarray, region: Region
) -> np.ndarray:
    """Takes back the changes that have no reason, cheapest first, while little is lost."""
    if objective.has_reason is None:
        return designs
    part, designs = region[rows], designs.copy()
    changed = differ(designs, part.own) & part.own_is_valid()
    design, column = np.nonzero(changed & (changed.sum(1, keepdims=True) <= MOST_CHANGES))
    if not len(design):
        return designs
    without = designs[design]
    without[np.arange(len(design)), column] = part.own[design, column]
    doubtful = ~evaluate(objective.has_reason, designs[design], without)
    design, column = design[doubtful], column[doubtful]
    order = np.lexsort((-evaluate(objective.value, without[doubtful], rows[design]), design))
    design, column = design[order], column[order]
    turns = np.arange(len(design)) - np.searchsorted(design, design)

    values, before = (evaluate(objective.value, each, rows) for each in (designs, part.own))
    least = values - np.maximum(SMALL_LOSS, SMALL_SHARE * (values - before))
    for turn in range(turns.max(initial=-1) + 1):
        which, columns = design[turns == turn], column[turns == turn]
        simpler = designs[which]
        simpler[np.arange(len(which)), columns] = part.own[which, columns]
        fine = evaluate(objective.value, simpler, rows[which]) >= least[which]
        fine &= part[which].meets_linear(simpler)
        designs[which[fine]] = simpler[fine]
    return designs
