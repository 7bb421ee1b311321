"""Makes a grid of designs vary smoothly, and only where that pays.

Each difference between neighbouring cells has a cost. The cells of a line may borrow values from
one another, and dynamic programming finds the best way to, with the other lines as they are.
"""

import numpy as np
import torch

from romo_fast.optimize import Objective
from romo_fast.optimize.objective import evaluate_where
from romo_fast.space import Region, Space
from romo_fast.space.rules import differ

CHANGE_COST = 0.01  # in deviations of the goal: what any change between neighbours must earn
JUMP_COST = 0.03  # for a change of one deviation of the setting; squared, so two steps beat one
SWEEPS = 3  # a fourth seldom changes anything
REACH = 6  # cells: values are borrowed from no further, and travel on in the next sweep
SINGLY = 12  # with more settings than this, they are only borrowed all together


def smoothed(
    objective: Objective, region: Region, space: Space, designs: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """`cells` lays the designs' numbers out in two dimensions."""
    designs, varying = designs.copy(), region.free & differ(designs, designs[:1]).any(0)
    singles = [np.arange(len(varying)) == column for column in np.flatnonzero(varying)]
    masks = [varying, *(singles if 1 < len(singles) <= SINGLY else [])]
    stride = space.stride(np.nan_to_num(designs).mean(0))

    def cost(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        jumps = np.where(space.classes > 0, 1, np.nan_to_num((a - b) / stride, nan=1)) ** 2
        return ((CHANGE_COST + JUMP_COST * jumps) * differ(a, b))[..., varying].sum(-1)

    for _ in range(SWEEPS):
        earlier = designs.copy()
        for mask, lines in ((mask, lines) for mask in masks for lines in (cells, cells.T)):
            for at, line in enumerate(lines):
                if not differ(designs[line], designs[line[:1]])[:, mask].any():
                    continue
                offers = _offers(designs[line], mask)
                losses = -evaluate_where(
                    objective.value, offers, line, _allowed(region, line, offers)
                )
                for beside in (*lines[:at][-1:], *lines[at + 1 :][:1]):
                    losses += cost(offers, designs[beside, None])
                path = _cheapest(losses, cost(offers[:-1, :, None], offers[1:, None]))
                designs[line] = offers[np.arange(len(line)), path]
        if not differ(designs, earlier).any():
            break
    return designs


def _offers(line: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(cells, offers, inputs): each cell's design, then that with the values of cells near it."""
    width, places = min(len(line), 2 * REACH + 1), np.arange(len(line))
    first = (places - REACH).clip(0, len(line) - width)
    donors = np.column_stack([places, first[:, None] + np.arange(width)])
    return np.where(mask, line[donors], line[:, None])


def _allowed(region: Region, line: np.ndarray, offers: np.ndarray) -> np.ndarray:
    rows, designs = region[line.repeat(offers.shape[1])], offers.reshape(-1, offers.shape[2])
    valid = rows.within(designs) | (np.isnan(designs) & rows.may_be_blank) | ~rows.free
    valid &= ~differ(rows.switched(torch.from_numpy(designs))[0].numpy(), designs)
    allowed = (valid.all(1) & rows.meets_linear(designs) & rows.meets_rules(designs)).reshape(
        offers.shape[:2]
    )
    allowed &= differ(offers, offers[:, :1]).any(2)
    allowed[:, 0] = True
    return allowed


def _cheapest(losses: np.ndarray, steps: np.ndarray) -> list[int]:
    """Viterbi's path, given (cells, offers) and the cost (cells - 1, offers, next offers)."""
    total, choices = losses[0], []
    for loss, step in zip(losses[1:], steps, strict=True):
        ways = total[:, None] + step
        choices.append(ways.argmin(0))
        total = ways.min(0) + loss
    path = [int(total.argmin())]
    for choice in reversed(choices):
        path.append(int(choice[path[-1]]))
    return path[::-1]
