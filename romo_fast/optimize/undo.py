"""A column moves only for a reason: the changes that have none are taken back."""

import numpy as np

from romo_fast.optimize.objective import Objective, evaluate
from romo_fast.optimize.starts import Precedents
from romo_fast.space import Region
from romo_fast.space.rules import differ

MOST_CHANGES = 128  # beyond this many, none matters alone, and each would be costly to weigh
IDLE = 0.15  # in deviations: a column with less influence over the whole log may have none
# What a design may give up in all: to leave columns that may be idle, and to leave any others.
IDLE_LOSS, SLIGHT_LOSS = 0.15, 0.005
ROWS_TO_TELL = 50, 120  # a shorter log cannot tell an idle column from a weak one


def undo_needless(
    objective: Objective, designs: np.ndarray, region: Region, log: Precedents
) -> np.ndarray:
    """Takes back the changes that have no reason, cheapest first, while little is lost."""
    if objective.has_reason is None:
        return designs
    designs, changed = designs.copy(), differ(designs, region.own) & region.own_is_valid()
    row, column = np.nonzero(changed & (changed.sum(1, keepdims=True) <= MOST_CHANGES))
    without = designs[row]
    without[np.arange(len(row)), column] = region.own[row, column]
    doubtful = evaluate(objective.has_reason, designs[row], without) == 0
    if not doubtful.any():
        return designs
    row, column, without = row[doubtful], column[doubtful], without[doubtful]
    columns, places = np.unique(column, return_inverse=True)
    idle = (log.influence(columns) < IDLE)[places]
    allowance = np.interp(len(log.designs), ROWS_TO_TELL, (SLIGHT_LOSS, IDLE_LOSS))
    order = np.lexsort((-evaluate(objective.value, without, row), idle, row))
    row, column, loss = row[order], column[order], np.where(idle, allowance, SLIGHT_LOSS)[order]
    turns = np.arange(len(row)) - np.searchsorted(row, row)

    values = evaluate(objective.value, designs, np.arange(len(designs)))
    for turn in (turns == number for number in range(turns.max() + 1)):
        rows, simpler = row[turn], designs[row[turn]]
        simpler[np.arange(len(rows)), column[turn]] = region.own[rows, column[turn]]
        fine = evaluate(objective.value, simpler, rows) >= values[rows] - loss[turn]
        fine &= region[rows].meets_linear(simpler)
        designs[rows[fine]] = simpler[fine]
    return designs
