"""`Model.improve`: from the rows' region to an objective, a search, and its suggestions."""

import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count, repeat

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from romo_fast.learners.networks import Networks
from romo_fast.learners.outcome import Outcome
from romo_fast.methods.ascent import plain_ascent
from romo_fast.methods.device import CPU, working_on
from romo_fast.model.suggestions import Suggestions, assess, gains
from romo_fast.objectives.charges import apart, guarded
from romo_fast.objectives.fronts import all_better, next_on_front
from romo_fast.objectives.limits import LEAST_KEPT, OutcomeLimits
from romo_fast.optimize import Objective, Precedents, Search, blocks_of
from romo_fast.optimize.alternatives import next_design
from romo_fast.optimize.objective import evaluate
from romo_fast.progress import Progress
from romo_fast.space import Region
from romo_fast.space.rules import Predicted, differ
lazy from romo_fast.model.model import Model

MAX_ALTERNATIVES = 100
WORTHWHILE = 0.01  # in deviations: a smaller cautious gain is no reason to change anything
RANKED_ROWS = 4000  # the most logged designs that are predicted, to start from the best

logger = logging.getLogger(__name__)


def improve(
    model: Model, table: pd.DataFrame, region: Region, n: int, progress: Progress
) -> Suggestions:
    with working_on(CPU):
        designs = _search(model, region, n, progress) if len(table) else region.own
        source = np.arange(len(table)).repeat(n)
        designs = designs.reshape(len(source), len(model.free))
        found = assess(model, model.schema, table.iloc[source], region[source], designs)
    found = found[np.lexsort((-found.merit, found.breaches(LEAST_KEPT), source))]
    _point_out(found[::n])
    return found


def search_in(model: Model, region: Region) -> tuple[Search, Region]:
    """A column on which nothing depends stays as it is, unless a constraint needs it."""
    merits = [aim.merit for aim in model.aims if not isinstance(aim.merit, Outcome)]
    parts = [*model.outcomes, *merits]
    relevant = np.any([part.relevant() for part in parts], 0)

    def effects(designs: Tensor) -> Tensor:
        return torch.stack([part.mean(designs) for part in parts], 1)

    log = Precedents(model.space, *_ranked(model, region), relevant, effects)
    idle = ~relevant & ~region.coupled
    if idle.any() and not (region.rules or region.outcome_limits):
        region = region.holding(idle, log.typical)
    return Search(log, region, model.plan.effort), region


def charged(model: Model, region: Region, objective: Objective) -> Objective:
    """Less what any design pays: for leaving the log, for failing, and for breaking a limit."""
    objective = guarded(objective, model.support, model.outcomes, region, model.plan.guard)
    return (
        OutcomeLimits(model.outcomes, region).charged(objective)
        if region.outcome_limits
        else objective
    )


def _ranked(model: Model, region: Region) -> tuple[np.ndarray, np.ndarray]:
    """Logged designs, and how good each is to start from: as measured, or else as predicted."""
    designs, (aim, *others) = model.logged.designs, model.aims
    if aim.sign and isinstance(aim.expression, Predicted) and not (others or region.outcome_limits):
        return designs, np.fmax(aim.sign * model.logged.values[:, aim.expression.outcome], -np.inf)

    def merit(designs: Tensor, rows: Tensor) -> Tensor:
        return torch.stack([aim.merit.mean(designs) for aim in model.aims]).mean(0)

    objective, designs = Objective(merit, merit), designs[:RANKED_ROWS]
    if region.outcome_limits:
        objective = OutcomeLimits(model.outcomes, region[:1]).charged(objective)
    return designs, evaluate(objective.rough, designs, np.zeros(len(designs), int))


def _search(model: Model, whole: Region, n: int, progress: Progress) -> np.ndarray:
    """(rows, n, inputs)"""
    found, first = np.empty((len(whole.own), n, len(whole.free))), 0
    networks = published_networks(model, whole)
    if networks is not None:
        effort = model.plan.effort
        found[:, :1], first = (
            plain_ascent(networks.ensemble, networks.space, whole, effort, 0, progress),
            1,
        )
        if n == 1:
            return found
    search, region = search_in(model, whole)
    blocks, steps, searches = blocks_of(region), model.plan.effort.steps, count()
    total = len(blocks) * (n - first) * steps
    for block in blocks:
        objective_after = objectives_for(model, region[block], n)
        for turn in range(first, n):
            taken = found[block, :turn]
            objective = objective_after(torch.from_numpy(taken))
            on_step = _counter(progress, next(searches) * steps, steps, total)
            found[block, turn] = next_design(search, objective, region[block], taken, on_step)
        if networks is None and (n == 1 or len(model.aims) == 1):
            objective = objective_after(torch.from_numpy(found[block, :0]))
            stays = _stays(model, objective, whole[block], found[block, 0])
            found[block][stays] = whole.own[block][stays, None]
    progress("Searching", total, total)
    return found


def _counter(progress: Progress, first: int, steps: int, total: int) -> Callable[[Tensor], None]:
    """Reports one search's steps. It may take none or more than planned, and ends later."""
    done = chain(range(first + 1, first + steps), repeat(first + steps - 1))
    progress("Searching", first, total)
    return lambda _: progress("Searching", next(done), total)


def published_networks(model: Model, region: Region) -> Networks | None:
    """The networks for the paper's ascent, if the model and the request are of the paper's kind."""
    (aim, *others), outcome = model.aims, model.outcomes[0]
    simple = not (others or region.rules or region.outcome_limits or outcome.descriptors.tables)
    networks = outcome.blend.predictors.get("networks")
    suits = model.plan.as_published and simple and aim.merit is outcome
    return networks if suits and isinstance(networks, Networks) else None


def objectives_for(model: Model, region: Region, n: int) -> Callable[[Tensor], Objective]:
    """From the designs that the rows have been given so far, to what the next should climb."""
    complete = torch.from_numpy(region.complete)
    if model.plan.guard:
        region = replace(region, dimension=model.support.dimension)
    goals = [model.plan.objective(aim.merit, region) for aim in model.aims]

    def after(taken: Tensor) -> Objective:
        objective = goals[0]
        if len(goals) > 1:
            objective = all_better(goals, complete) if n == 1 else next_on_front(goals, taken)
        return apart(charged(model, region, objective), model.space, taken)

    return after


def _stays(model: Model, objective: Objective, region: Region, found: np.ndarray) -> np.ndarray:
    """Per row: whether it may stay as it is, and has no good reason to move."""
    each = np.arange(len(found))
    before, after = (evaluate(objective.bare, designs, each) for designs in (region.own, found))
    least = np.min([gains(aim, model.outcomes, region.own, found) for aim in model.aims], 0)
    forced = np.zeros(len(found), bool)
    if region.outcome_limits:
        forced |= (
            evaluate(OutcomeLimits(model.outcomes, region).chance, region.own, each) < LEAST_KEPT
        )
    for outcome in model.outcomes:
        forced |= evaluate(outcome.failing, region.own) > 1 - LEAST_KEPT
    return region.own_is_feasible() & ((after < before + WORTHWHILE) | ((least < 0) & ~forced))


def _point_out(best: Suggestions) -> None:
    """`best` has each row's first suggestion."""
    moved, rows = differ(best.before, best.after).any(1), f"{len(best.after):,}"
    for flagged, message in (
        (~moved, f"%s of {rows} rows come back unchanged: nothing is credibly better."),
        (
            best.gain < 0,
            "%s rows move at a predicted loss, to meet the constraints or the logged range.",
        ),
        (
            best.breaches(LEAST_KEPT),
            f"For %s of {rows} rows, no design is likely enough to keep the limits. "
            "They get the nearest: see romo_feasible.",
        ),
    ):
        if flagged.any():
            logger.warning(message, f"{flagged.sum():,}")
