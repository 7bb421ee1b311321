"""The paper's three kinds of picture on Hartmann: ascent paths, surfaces and where designs land."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from romo_fast.files import atomic_path
from romo_fast.model import Model
from romo_fast.tasks import Task
from romo_fast.tasks.protocol import ascent_paths

SLICES = 0.27, 0.55, 0.85  # of x2, through the function's peaks
AXIS = np.linspace(0, 1, 81)
SCORES = np.linspace(0, 4, 17)


def draw_hartmann(task: Task, models: dict[str, Model], folder: Path) -> None:
    """Write paths.png, surfaces.png and candidates.png. The models are of the paper's preset."""
    starts = task.designs.iloc[task.starts].reset_index(drop=True)
    ascents = {
        name: ascent_paths(model, starts, task.fixed, model.plan.effort.steps)
        for name, model in models.items()
    }
    folder.mkdir(parents=True, exist_ok=True)

    figure, grid = _grid(["truth", *models], "score, true or predicted")
    for column, score in zip(
        grid.T, [task.truth, *(m.predict for m in models.values())], strict=True
    ):
        for axes, x2 in zip(column, SLICES, strict=True):
            _surface(axes, score, x2)
    _save(figure, folder / "surfaces.png")

    figure, grid = _grid(list(models), "true score")
    for column, (_, *steps) in zip(grid.T, ascents.values(), strict=True):
        paths = np.stack([step[["x0", "x1"]].to_numpy() for step in (starts, *steps)], 1)
        for axes, x2 in zip(column, SLICES, strict=True):
            _surface(axes, task.truth, x2)
            for path in paths[(starts["x2"] - x2).abs().nsmallest(4).index]:
                axes.plot(*path.T, color="black", linewidth=0.6)
                axes.scatter(*path.T, c=np.arange(len(path)), cmap="autumn_r", s=7, zorder=3)
    figure.supxlabel("Paths run from yellow to red.", fontsize="medium")
    _save(figure, folder / "paths.png")

    figure = Figure(figsize=(2.6 * len(models) + 0.5, 2.8), layout="constrained")
    ceiling = [task.truth(_slice(x2)).max() for x2 in AXIS]
    for axes, (name, (best, *_)) in zip(
        figure.subplots(1, len(models), sharey=True, squeeze=False)[0], ascents.items(), strict=True
    ):
        axes.plot(AXIS, ceiling, color="black", linewidth=0.8, label="best possible")
        axes.scatter(starts["x2"], task.truth(starts), s=6, color="gray", label="starts")
        axes.scatter(best["x2"], task.truth(best), s=8, color="crimson", label="candidates")
        axes.set(title=name, xlabel="x2 (fixed)")
    figure.axes[0].set_ylabel("true score")
    figure.axes[0].legend(frameon=False, fontsize="x-small")
    _save(figure, folder / "candidates.png")


def _slice(x2: float) -> pd.DataFrame:
    x0, x1 = np.meshgrid(AXIS, AXIS)
    return pd.DataFrame({"x0": x0.ravel(), "x1": x1.ravel(), "x2": x2})


def _surface(axes: Any, score: Callable[[pd.DataFrame], np.ndarray], x2: float) -> None:
    heights = score(_slice(x2)).reshape(len(AXIS), -1)
    axes.contourf(AXIS, AXIS, heights, SCORES, cmap="Blues", extend="both")


def _grid(titles: list[str], shading: str) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(2.1 * len(titles) + 1.3, 6.4), layout="constrained")
    grid = figure.subplots(len(SLICES), len(titles), sharex=True, sharey=True, squeeze=False)
    for top, bottom, title in zip(grid[0], grid[-1], titles, strict=True):
        top.set_title(title)
        bottom.set_xlabel("x0")
    for axes, x2 in zip(grid[:, 0], SLICES, strict=True):
        axes.set_ylabel(f"x1, at x2 = {x2}")
    key = ScalarMappable(Normalize(SCORES[0], SCORES[-1]), "Blues")
    figure.colorbar(key, ax=grid, label=shading, aspect=40)
    return figure, grid


def _save(figure: Figure, path: Path) -> None:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=80)
