"""One method's attempt at a task, judged as in Section 4.1."""

import time
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from romo_fast.data.designs import to_frame
from romo_fast.methods.device import working_on
from romo_fast.model import Model, fit
from romo_fast.optimize.repair import settle
from romo_fast.progress import Progress, silent
from romo_fast.request.constraints import Request, region_for
from romo_fast.tasks.task import Task

RANDOM = "random"  # not a method of `fit`: guesses, under the same protocol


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
) -> Attempt:
    """The default preset makes one suggestion per start, whatever the protocol allows."""
    starts = task.designs.iloc[task.starts].reset_index(drop=True)
    if method == RANDOM:
        rng = np.random.default_rng(seed)
        return Attempt(None, [_guess(task, starts, rng) for _ in range(task.budget)], 0, 0)
    began = time.perf_counter()
    model = fit(
        task.designs,
        task.scores,
        fixed=task.fixed,
        method=method,
        preset=preset,
        seed=seed,
        progress=progress,
        **settings,
    )
    fitted = time.perf_counter()
    if model.surrogate.settings.paper:
        best, last = ascent_paths(model, starts, task.fixed, task.budget, progress)
        candidates = [best] if task.budget == 1 else last
    else:
        candidates = [model.improve(starts, task.fixed, progress=progress)[list(starts)]]
    return Attempt(model, candidates, fitted - began, time.perf_counter() - fitted)


def ascent_paths(
    model: Model, starts: pd.DataFrame, fixed: list[str], last: int, progress: Progress = silent
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The paper's ascent: each path's best predicted design (Protocol 1), and the designs of its
    `last` steps (Protocol 2)."""
    region = region_for(model.schema, model.space, starts, Request(fixed))
    paths: dict[int, deque[Tensor]] = defaultdict(lambda: deque(maxlen=last))
    with working_on(model.device):
        best = model.search(region).run(1, progress, lambda first, x: paths[first].append(x))
    steps = (
        np.vstack([model.space.decode(x) for x in step])
        for step in zip(*paths.values(), strict=True)
    )
    designs = best[:, 0], *(settle(region, values) for values in steps)
    frames = [to_frame(model.schema, starts, region.own, values) for values in designs]
    return frames[0], frames[1:]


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


def _guess(task: Task, starts: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each free column drawn uniformly from its logged range or levels."""

    def draw(column: pd.Series) -> np.ndarray:
        if column.dtype.kind == "f":
            return rng.uniform(column.min(), column.max(), len(starts))
        return rng.choice(np.asarray(column.unique()), len(starts))

    return pd.DataFrame(
        {
            name: starts[name] if name in task.fixed else draw(column)
            for name, column in task.designs.items()
        }
    )
