"""One method's attempt at a task, judged as in Section 4.1 or as in Design-Bench."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.designs import to_frame
from romo_fast.methods.ascent import plain_ascent
from romo_fast.methods.device import CPU, working_on
from romo_fast.model import Model, fit
from romo_fast.model.improving import published_networks
from romo_fast.progress import Progress, silent
from romo_fast.request.constraints import Request, region_for
from romo_fast.tasks.task import Task

RANDOM = "random"  # not a method of `fit`: guesses, under the same protocol
PROTOCOLS = "paper", "design-bench"
DESIGN_BENCH_COUNT = 128  # distinct designs, with no column fixed


@dataclass(frozen=True)
class Attempt:
    model: Model | None
    candidates: list[pd.DataFrame]  # each holds one design per start
    fit_seconds: float
    search_seconds: float


def attempt(
    task: Task,
    method: str,
    preset: str,
    seed: int,
    settings: dict[str, Any],
    progress: Progress = silent,
    protocol: str = "paper",
) -> Attempt:
    """Only the paper's ascent makes more than one suggestion per start, whatever is allowed."""
    starts, fixed, budget = (
        task.designs.iloc[task.starts].reset_index(drop=True),
        task.fixed,
        task.budget,
    )
    if proposes := protocol == "design-bench":
        starts, fixed, budget = starts.iloc[[0] * DESIGN_BENCH_COUNT].reset_index(drop=True), [], 1
    if method == RANDOM:
        rng = np.random.default_rng(seed)
        return Attempt(None, [_guess(task, starts, fixed, rng) for _ in range(budget)], 0, 0)
    began = time.perf_counter()
    plan: dict[str, Any] = {"method": method, "preset": preset, "seed": seed, "progress": progress}
    model = fit(task.designs, task.scores, fixed=fixed, **plan, **settings)
    fitted = time.perf_counter()
    if proposes:
        candidates = [model.propose(len(starts), progress=progress)[list(starts)]]
    elif paths := ascent_paths(model, starts, fixed, budget, progress):
        candidates = paths[:1] if budget == 1 else paths[1:]
    else:
        candidates = [model.improve(starts, fixed, progress=progress)[list(starts)]]
    return Attempt(model, candidates, fitted - began, time.perf_counter() - fitted)


def ascent_paths(
    model: Model, starts: pd.DataFrame, fixed: list[str], last: int, progress: Progress = silent
) -> list[pd.DataFrame]:
    """Each path's best predicted design (Protocol 1), and then the designs of its `last` steps
    (Protocol 2). Empty if the model does not search by the paper's ascent."""
    with working_on(CPU):
        region = region_for(model.schema, model.space, model.habits, starts, Request(fixed))
        if (networks := published_networks(model, region)) is None:
            return []
        paths = plain_ascent(
            networks.ensemble, networks.space, region, model.plan.effort, last, progress
        )
    return [to_frame(model.schema, starts, region.own, step) for step in paths.swapaxes(0, 1)]


def judge(task: Task, made: Attempt) -> dict[str, float]:
    """Statistics over the starts of each one's best true score."""
    scores = task.truth(pd.concat(made.candidates, ignore_index=True))
    best = np.reshape(scores, (len(made.candidates), -1)).max(0)
    quantiles = np.quantile(best, [1, 0.9, 0.8, 0.5]).tolist()
    return {
        "start_mean": float(task.scores[task.starts].mean()),
        "mean": float(best.mean()),
        **dict(zip(("max", "p90", "p80", "median"), quantiles, strict=True)),
        "fit_seconds": made.fit_seconds,
        "search_seconds": made.search_seconds,
    }


def _guess(
    task: Task, starts: pd.DataFrame, fixed: list[str], rng: np.random.Generator
) -> pd.DataFrame:
    """Each free column drawn uniformly from its logged range or levels."""

    def draw(column: pd.Series) -> np.ndarray:
        if column.dtype.kind == "f":
            return rng.uniform(column.min(), column.max(), len(starts))
        return rng.choice(np.asarray(column.unique()), len(starts))

    return pd.DataFrame(
        {
            name: starts[name] if name in fixed else draw(column)
            for name, column in task.designs.items()
        }
    )
