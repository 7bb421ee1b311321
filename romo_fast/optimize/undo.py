"""A column moves only for a reason: the changes that have none are taken back."""

import numpy as np

from romo_fast.optimize.objective import Function, Objective, evaluate
from romo_fast.optimize.starts import Precedents
from romo_fast.space import Region
from romo_fast.space.rules import differ

MOST_CHANGES = 128  # beyond this many, none matters alone, and each would be costly to weigh
IDLE = 0.15  # in deviations: a column with less influence over the whole log may have none
# What a design may give up in all: to leave columns that may be idle, and to leave any others.
IDLE_LOSS, SLIGHT_LOSS = 0.15, 0.005
ROWS_TO_TELL = 100  # a shorter log cannot tell an idle column from a weak one


def undo_needless(
    objective: Objective, designs: np.ndarray, region: Region, log: Precedents
) -> np.ndarray:
    """Takes back the changes that have no reason, cheapest first, while little is lost."""
    if objective.has_reason is None:
        return designs
    designs, changed = designs.copy(), differ(designs, region.own) & region.own_is_valid()
    row, column = np.nonzero(changed & (changed.sum(1, keepdims=True) <= MOST_CHANGES))
    without = _without(designs, region, row, column)
    doubtful = evaluate(objective.has_reason, designs[row], without) == 0
    if not doubtful.any():
        return designs
    row, column = row[doubtful], column[doubtful]
    idle = np.zeros(len(column), bool)
    if len(log.designs) >= ROWS_TO_TELL:
        columns, places = np.unique(column, return_inverse=True)
        idle = ((log.influence(columns) < IDLE) & ~log.tied[columns])[places]
    # To leave the log along a column that nothing depends on is no risk.
    for changes, value, loss in (
        (~idle, objective.value, SLIGHT_LOSS),
        (idle, objective.bare, IDLE_LOSS),
    ):
        if changes.any():
            _take_back(value, loss, designs, region, row[changes], column[changes])
    return designs


def _take_back(
    value: Function,
    loss: float,
    designs: np.ndarray,
    region: Region,
    row: np.ndarray,
    column: np.ndarray,
) -> None:
    """In place: these cells' changes, cheapest first, while a design loses no more in all."""
    order = np.lexsort((-evaluate(value, _without(designs, region, row, column), row), row))
    row, column = row[order], column[order]
    turns = np.arange(len(row)) - np.searchsorted(row, row)
    least = evaluate(value, designs, np.arange(len(designs))) - loss
    for turn in (turns == number for number in range(turns.max() + 1)):
        rows, simpler = row[turn], _without(designs, region, row[turn], column[turn])
        fine = (evaluate(value, simpler, rows) >= least[rows]) & region[rows].meets_linear(simpler)
        designs[rows[fine]] = simpler[fine]


def _without(
    designs: np.ndarray, region: Region, row: np.ndarray, column: np.ndarray
) -> np.ndarray:
    """For each of these cells, its row's design with that one change taken back."""
    simpler = designs[row]
    simpler[np.arange(len(row)), column] = region.own[row, column]
    return simpler
