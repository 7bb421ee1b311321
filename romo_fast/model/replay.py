"""Goes through a log in order: fits on the past, and advises on rows that the model never saw."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from romo_fast.data.log import MIN_ROWS, TrainingLog
from romo_fast.learners.outcome import sorted_out
from romo_fast.methods.device import CPU, working_on
from romo_fast.model import serving
from romo_fast.model.fitting import Problem
from romo_fast.model.model import Model
from romo_fast.model.plan import Plan
from romo_fast.objectives.aims import predict
from romo_fast.optimize.objective import evaluate
from romo_fast.progress import Progress, Steps
from romo_fast.request.constraints import Request
from romo_fast.space.rules import Predicted

CUTS = 1 / 2, 2 / 3, 5 / 6  # shares of the log that are fitted to: less would undersell the model
JUDGED = 150  # the most rows that are advised on after each cut, since each costs a search


class Replay(NamedTuple):
    """An entry for each later row. The last three have a column for each predicted outcome."""

    places: np.ndarray  # in the order in which the log was gone through
    stretch: np.ndarray  # which model advised
    groups: np.ndarray
    own: np.ndarray  # designs
    advised: np.ndarray
    measured: np.ndarray  # NaN for a failed run or a blunder too
    before: np.ndarray  # predicted for the own design
    after: np.ndarray


def order_of(problem: Problem) -> tuple[np.ndarray, bool]:
    """The log's rows from first to last with each group together, and whether that is at random.

    Without dates, a log that is sorted by one of its columns is in no order of time.
    """
    log = problem.log
    steps = np.nan_to_num(np.diff(np.hstack([log.designs, log.measured]), axis=0))
    is_sorted = ((steps > 0).any(0) != (steps < 0).any(0)).any()
    shuffled = problem.roles.order is False or bool(is_sorted and not log.timed)
    order = np.arange(len(log.designs))
    if shuffled:
        order = np.random.default_rng(problem.seed).permutation(order)
    if log.groups is not None:
        order = order[np.argsort(pd.factorize(log.groups[order])[0], kind="stable")]
    return order, shuffled


def replay(
    problem: Problem,
    table: pd.DataFrame,
    order: np.ndarray,
    request: Request,
    plan: Plan,
    device: torch.device,
    progress: Progress,
) -> tuple[Replay, Model] | None:
    """Also the last model. None if the log is too short. Row ids must be positions in `table`."""
    log, parts = problem.log, []
    groups = np.zeros(len(order), int) if log.groups is None else log.groups[order]
    starts = np.arange(len(order)) if log.groups is None else np.unique(groups, True)[1]
    cuts = {int(starts[abs(starts - share * len(order)).argmin()]) for share in CUTS}
    with quiet():
        sound = np.column_stack([sorted_out(each)[1] for each in problem.measurements(plan)])
    measured = np.where(sound, log.measured, np.nan)[order]
    stretches = Steps(pairwise([*sorted(cuts), len(order)]), "Backtesting", progress)
    for stretch, (cut, end) in enumerate(stretches):
        if not is_learnable(measured[:cut]):
            continue
        places = np.unique(np.linspace(cut, end - 1, JUDGED).round().astype(int))
        rows = table.iloc[log.row_ids[order[places]]].set_axis(places)
        with quiet():
            model = replace(problem, log=part_of(log, np.sort(order[:cut]))).learn(
                plan, device, progress
            )
            found = serving.serve(model, rows, request, 1, "keep", progress).found
        found = found[~np.isnan(found.gain)]
        if len(places := found.rows.index.to_numpy()):
            designs = found.before, found.after
            known = places, np.full(len(places), stretch), groups[places], *designs
            parts.append((*known, measured[places], *(predicted_by(model, d) for d in designs)))
    return (Replay(*map(np.concatenate, zip(*parts, strict=True))), model) if parts else None


def is_learnable(measured: np.ndarray) -> bool:
    """Whether each outcome has enough values in these rows, and more than one."""
    values = pd.DataFrame(measured)
    return bool(values.count().min() >= MIN_ROWS and values.nunique().min() > 1)


def part_of(log: TrainingLog, rows: np.ndarray) -> TrainingLog:
    """The columns' kinds and ranges stay the whole log's, so the advice has today's limits."""
    arrays = {name: getattr(log, name)[rows] for name in ("designs", "measured", "row_ids")}
    groups = None if log.groups is None else pd.factorize(log.groups[rows])[0]
    return replace(log, groups=groups, **arrays)


def predicted_by(model: Model, designs: np.ndarray) -> np.ndarray:
    each = (partial(predict, Predicted(k), model.outcomes) for k in range(len(model.outcomes)))
    with working_on(CPU):
        return np.column_stack([evaluate(function, designs) for function in each])


@contextmanager
def quiet() -> Iterator[None]:
    """What a fit says of part of a log would be taken for the whole's."""
    logger = logging.getLogger("romo_fast")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
