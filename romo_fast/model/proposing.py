"""`Model.propose`: find candidates with the usual search, and pick a batch among them."""

import logging
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from romo_fast.checks import check_count
from romo_fast.data.designs import to_frame, to_table, to_values
from romo_fast.data.patterns import is_pattern, with_keys_spelt_out
from romo_fast.data.schema import Schema, listed, resolve
from romo_fast.learners.outcome import Outcome
from romo_fast.methods.device import CPU, working_on
from romo_fast.model.first_trials import MAX_TRIALS, point_out_shortfall, spread_trials, unlike
from romo_fast.model.improving import charged, search_in
from romo_fast.model.roles import refuse_unstated_outcomes
from romo_fast.model.suggestions import Suggestions, assess
from romo_fast.objectives.batches import front_of, log_expected_improvement, optimistic, pick
from romo_fast.optimize import Objective
from romo_fast.optimize.objective import evaluate
from romo_fast.optimize.scatter import around, enumerated, scattered
from romo_fast.progress import Progress
from romo_fast.request.constraints import Request, region_for
from romo_fast.space import Region
lazy from romo_fast.model.model import Model

LISTED_CELLS = 2**21  # of a region whose designs are all looked at
SCATTERED, CLIMBS, STARTS = 1000, 32, 6  # in a larger one; each climb has so many starts
BOLDEST = 3.0  # deviations: the climbs' optimism is spread from 0 to this
WEIGHED = 8000  # candidates whose doubt is worked out, once their means have been
FINALISTS, FINALISTS_PER_TRIAL = 1000, 3  # among which the batch is picked
COMPARED = 2000  # the most logged designs among which the best is sought
CONDITIONED = 500  # the most pending trials whose results are anticipated

logger = logging.getLogger(__name__)


def propose(
    model: Model, n: int, given: Any, pending: Any, request: Request, progress: Progress
) -> Suggestions:
    check_count(n, MAX_TRIALS)
    if not len(model.logged.fingerprints):
        raise ValueError("This model's file does not say which designs were tried. Fit it again.")
    request, unlearned = _without_unlearned(model.schema, request.plain())
    schema = _with_new_labels(model.schema, model.in_full(request).by_column("levels"))
    waiting = model.logged.pending if pending is None else _pending(schema, pending)
    with working_on(CPU):
        row, logged, fixed = _best_row(model, schema, given)
        request = replace(request, fixed=fixed).under(schema, model.free, model.brief.limits)
        region = region_for(schema, model.space, model.habits, row, request)
        refuse_unstated_outcomes(model, row, request)
        candidates = _candidates(model, region, n + len(waiting), progress)
        candidates = unlike(candidates[~model.logged.has(candidates)], waiting)
        designs = _batch(model, region, candidates, logged, waiting[-CONDITIONED:], n, progress)
        rows = row.iloc[[0] * len(designs)].reset_index(drop=True)
        if any(unlearned.values()) and len(
            designs
        ):  # the log is silent on these: spread them evenly
            spread = spread_trials(n, Request(**unlearned), None, model.seed)
            laps, places = np.divmod(np.arange(min(n, len(designs) * len(spread))), len(designs))
            designs, rows = designs[places], rows.iloc[places].reset_index(drop=True)
            rows[list(spread)] = spread.iloc[(places + laps) % len(spread)].set_axis(rows.index)
        point_out_shortfall(len(designs), n)
        return assess(model, schema, rows, region[[0] * len(designs)], designs)


def _without_unlearned(schema: Schema, request: Request) -> tuple[Request, dict[str, Any]]:
    """The request less its limits on columns that never varied in the log, or never repeated, and
    those limits."""

    def unlearned(name: Hashable) -> bool:
        if is_pattern(name, schema.names):
            return False
        parts = schema.parts.get(resolve(name, schema.names)[0], [])
        return len(parts) == 1 and parts[0].kind in ("constant", "identifier", "text")

    kept: dict[str, Any] = {}
    taken: dict[str, Any] = {}
    for option in "bounds", "levels", "steps":
        limits = request.by_column(option)
        kept[option] = {name: limit for name, limit in limits.items() if not unlearned(name)}
        taken[option] = {resolve(n, schema.names)[0]: v for n, v in limits.items() if unlearned(n)}
    return replace(request, **kept), taken


def _with_new_labels(schema: Schema, levels: Mapping[Any, Any]) -> Schema:
    named = {
        schema.inputs[number].name: pd.Series(listed(labels), dtype=object)
        for name, labels in levels.items()
        for number in schema.find([name], to_change=True)
    }
    extended = schema.with_levels(named)
    for old, new in zip(schema.inputs, extended.inputs, strict=True):
        if added := new.levels[len(old.levels) :]:
            logger.warning("%r was never logged as %s.", old.name, ", ".join(map(repr, added)))
    return extended


def _pending(schema: Schema, rows: Any) -> np.ndarray:
    return (
        to_values(schema, to_table(schema, rows))
        if len(rows)
        else np.empty((0, len(schema.inputs)))
    )


def _best_row(
    model: Model, schema: Schema, given: Any
) -> tuple[pd.DataFrame, np.ndarray, list[Any]]:
    """The best logged design under the given conditions, as a row; all such designs; and the names
    of the conditions. If none was logged under them, each logged design is moved to them."""
    if isinstance(given, Mapping):
        given = with_keys_spelt_out(given, schema.names, schema.parts)
    table = (
        to_table(schema, given).copy()
        if given is not None and len(given)
        else pd.DataFrame(index=[0])
    )
    if len(table) != 1:
        raise ValueError(f"given must hold one value for each condition, not {len(table)}.")
    for name in table.columns:
        resolve(name, schema.names)
    # Of a sequence that is partly fixed, only that part is given.
    whole = [
        n for n in schema.learned if n in table and len(set(model.free[schema.learned[n]])) == 1
    ]
    held = ~model.free | np.isin(np.arange(len(model.free)), schema.find(whole))
    for number in np.flatnonzero(held):
        if (name := schema.inputs[number].source) not in table:
            raise ValueError(f"{name!r} is a condition. Give its value with the `given` option.")
    own, logged = to_values(schema, table, ~held), model.logged.designs
    alike = (logged == own)[:, held].all(1)
    logged = logged[alike] if alike.any() else np.where(held, own, logged)
    ranks = np.argsort(-evaluate(model.aims[0].merit.mean, logged), kind="stable")[:COMPARED]
    best = np.where(np.isnan(logged[ranks[:1]]) & ~held, own, logged[ranks[:1]])
    for source, (column, *others) in schema.parts.items():
        if column.kind == "constant" and not others and source not in table:
            table[source] = column.levels[0] if column.levels else column.low
    return to_frame(schema, table, own, best), logged[ranks], whole


def _candidates(model: Model, row: Region, count: int, progress: Progress) -> np.ndarray:
    """Every design if they are few. Otherwise: scattered ones, the ends of climbs of every degree
    of optimism, and designs around those."""
    if (every := enumerated(row, LISTED_CELLS // len(row.free))) is not None:
        return every
    count = max(SCATTERED, FINALISTS_PER_TRIAL * count)
    spread, rng = scattered(row, model.space, count, model.seed), np.random.default_rng(model.seed)
    search, rows = search_in(model, row[[0] * CLIMBS])
    weights = torch.from_numpy(rng.dirichlet(np.ones(len(model.aims)), CLIMBS))
    boldness = torch.linspace(0, BOLDEST, CLIMBS, dtype=torch.float64)
    objective = optimistic([aim.merit for aim in model.aims], weights, boldness)
    retrieved = search.starts.of(row.own)[0]
    starts = np.hstack(
        [pool[rng.integers(len(pool), size=(CLIMBS, STARTS // 2))] for pool in (retrieved, spread)]
    )
    progress("Searching", 0, 1)
    peaks = search.best(charged(model, rows, objective), rows, starts=starts)
    progress("Searching", 1, 1)
    return around(row, peaks, spread, rng)


def _batch(
    model: Model,
    row: Region,
    candidates: np.ndarray,
    logged: np.ndarray,
    waiting: np.ndarray,
    n: int,
    progress: Progress,
) -> np.ndarray:
    if not (n := min(n, len(candidates))):
        return candidates
    merits = [aim.merit for aim in model.aims]

    def nothing(designs: Tensor, rows: Tensor) -> Tensor:
        return designs.new_zeros(len(designs))

    charge = charged(model, row, Objective(nothing, nothing)).value

    def charges(designs: Tensor) -> Tensor:
        return -charge(designs, torch.zeros(len(designs), dtype=torch.long))

    def net(designs: Tensor) -> Tensor:
        return torch.stack([merit.mean(designs) for merit in merits], 1) - charges(designs)[:, None]

    def promise(designs: Tensor) -> Tensor:
        beliefs = [(merit, merit.belief(designs)) for merit in merits]
        paid = charges(designs)
        return torch.stack(
            [
                log_expected_improvement(belief.mean - paid, merit.deviation(belief), best)
                for (merit, belief), best in zip(beliefs, reached.amax(0), strict=True)
            ],
            1,
        )

    reached = front_of(torch.from_numpy(evaluate(net, logged)))
    finalists = max(FINALISTS, FINALISTS_PER_TRIAL * n)
    for judge, most in (net, max(WEIGHED, finalists)), (promise, finalists):
        if len(candidates) > most:
            candidates = candidates[_leading(evaluate(judge, candidates), most)]
    designs = np.vstack([waiting, candidates])
    noises = [float(m.noise.mean()) if isinstance(m, Outcome) else 0.0 for m in merits]
    paid, chosen = torch.from_numpy(evaluate(charges, designs)), []
    for place in pick(merits, noises, torch.from_numpy(designs), paid, reached, len(waiting), n):
        chosen.append(place)
        progress("Choosing", len(chosen), n)
    return designs[chosen]


def _leading(scores: np.ndarray, count: int) -> np.ndarray:
    """Of (designs, goals): those that rank highest on some goal, or on all together."""
    ranks = (-np.column_stack([scores, scores.sum(1)])).argsort(0, kind="stable").argsort(0)
    return np.argsort(ranks.min(1), kind="stable")[:count]
