"""What the CIO stand-in allows: the best scores found by optimising the true simulator.

python benchmarks/cio_ceiling.py --seed 0
"""

import numpy as np
import pandas as pd
import typer
from scipy.optimize import Bounds, minimize

from romo_fast.tasks import cio
from romo_fast.tasks.task import Task

OFFSETS = cio.CELLS**2
LIMIT = cio.LARGEST_OFFSET_DB
NUDGE = 1e-6


def score_offsets(task: Task, offsets: np.ndarray) -> np.ndarray:
    """The true scores of the starts under `offsets`, which is ... × starts × OFFSETS."""
    conditions = task.designs.iloc[task.starts][task.fixed].to_numpy()
    conditions = np.broadcast_to(conditions, (*offsets.shape[:-1], len(task.fixed)))
    rows = np.concatenate([offsets, conditions], axis=-1).reshape(-1, len(cio.COLUMNS))
    return task.truth(pd.DataFrame(rows, columns=cio.COLUMNS)).reshape(offsets.shape[:-1])


def climb(task: Task, offsets: np.ndarray) -> np.ndarray:
    """The scores that L-BFGS-B reaches from `offsets`. The starts are independent, so one run on
    their sum serves all, and one nudge of a column gives every start's slope along it."""
    nudges = NUDGE * np.eye(OFFSETS + 1, OFFSETS, k=-1)[:, None]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        losses = -score_offsets(task, flat.reshape(offsets.shape) + nudges)
        return losses[0].sum(), ((losses[1:] - losses[0]) / NUDGE).T.ravel()

    found = minimize(
        loss_and_gradient,
        offsets.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(-LIMIT, LIMIT),
        options={"maxiter": 200},
    )
    return score_offsets(task, found.x.reshape(offsets.shape))


def main(seed: int = 0) -> None:
    task = cio.load(seed)
    logged = task.designs.iloc[task.starts, :OFFSETS].to_numpy(np.float64)
    zero = np.zeros_like(logged)
    guesses = np.random.default_rng(seed).uniform(-LIMIT, LIMIT, (task.budget, *logged.shape))
    guessed = score_offsets(task, guesses)
    results = {
        "the starts": task.scores[task.starts],
        "one random guess": guessed[0],
        f"best of {task.budget} random guesses": guessed.max(axis=0),
        "all offsets zero": score_offsets(task, zero),
        "best found": np.max([climb(task, first) for first in (logged, zero, guesses[0])], axis=0),
    }
    for name, scores in results.items():
        print(f"{name:<28}{scores.mean():7.2f}")


if __name__ == "__main__":
    typer.run(main)
