"""Several goals at once, each with an objective that is 0 at the row."""

from collections.abc import Callable

import torch
from torch import Tensor

from romo_fast.optimize import Objective

TIE_BREAK = 0.2  # the weight of all goals' mean, so that no goal is wasted
LOSS_COST = 30.0  # for each deviation by which a goal may get worse
LEAST_SPAN = 0.1  # of a front along one goal, in deviations


def all_better(objectives: list[Objective], complete: Tensor) -> Objective:
    """The goals' mean gain, where none may lose against a row that is `complete`."""

    def rule(gains: Tensor, rows: Tensor) -> Tensor:
        return gains.mean(1) - LOSS_COST * (-gains).relu().sum(1) * complete[rows]

    return _combined(objectives, rule)


def next_on_front(objectives: list[Objective], taken: Tensor) -> Objective:
    """Each goal's own best design, and then the one that lies furthest beyond those `taken`:
    (rows, count, columns)."""
    count, turn = taken.shape[:2]
    if turn < len(objectives):
        return _combined(objectives, lambda v, rows: v[:, turn] + TIE_BREAK * v.mean(1))
    designs, owners = taken.flatten(0, 1), torch.arange(count).repeat_interleave(turn)
    known = torch.stack([o.value(designs, owners) for o in objectives], 1).view(count, turn, -1)
    return _combined(
        objectives, lambda v, rows: margin_over(v, known[rows]) + TIE_BREAK * v.mean(1)
    )


def margin_over(values: Tensor, known: Tensor) -> Tensor:
    """By how much each design, (designs, goals), beats every one of its `known`, (designs, count,
    goals), on some goal. Each goal counts in shares of the span of those."""
    spans = (known.amax(1, True) - known.amin(1, True)).clamp(min=LEAST_SPAN)
    return ((values[:, None] - known) / spans).amax(2).amin(1)


def _combined(objectives: list[Objective], rule: Callable[[Tensor, Tensor], Tensor]) -> Objective:
    def value(designs: Tensor, rows: Tensor) -> Tensor:
        return rule(torch.stack([o.value(designs, rows) for o in objectives], 1), rows)

    def rough(designs: Tensor, rows: Tensor) -> Tensor:
        return rule(torch.stack([o.rough(designs, rows) for o in objectives], 1), rows)

    def has_reason(designs: Tensor, others: Tensor) -> Tensor:
        return torch.stack([test(designs, others) for test in tests]).any(0)

    tests = [objective.has_reason for objective in objectives if objective.has_reason]
    return Objective(value, rough, has_reason if tests else None)
