"""Time ROMO's training and ascent against plain PyTorch, at the four tasks' shapes.

    python -m benchmarks.loops [--steps 250]

Both sides have the same weights, pool, starts and number of steps, on Gaussian data.
"""

import argparse
import time
from collections.abc import Callable
from statistics import median

import torch

from benchmarks.ascents import SHAPES, ascents, gaussian_log
from benchmarks.plain_romo import PlainRomo
from benchmarks.timing import machine, print_header, print_row
from romo_fast.methods import Ensemble, fit_ensemble
from romo_fast.model.plan import plan_for
from romo_fast.tasks.paper import SETTINGS


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def race(ours: Callable[[], object], theirs: Callable[[], object]) -> tuple[float, float]:
    """Each side's median time. They take turns, five times or until 20 s have passed."""
    times = [(seconds(ours), seconds(theirs))]
    while len(times) < 5 and sum(map(sum, times)) < 20:
        times.append((seconds(ours), seconds(theirs)))
    return median(pair[0] for pair in times), median(pair[1] for pair in times)


def compare(task: str, hidden: tuple[int, ...], steps: int) -> None:
    x, y, free = gaussian_log(task)
    epochs = 20 if task == "hartmann" else 1 if hidden[0] > 128 else 3
    settings = plan_for("paper", **SETTINGS[task] | {"hidden": hidden, "epochs": epochs}).networks
    trained = round(len(x) * (1 - settings.pool_share) * (1 - settings.valid_share))
    fitted: list[Ensemble] = []
    fits = race(
        lambda: fitted.append(fit_ensemble(x, y, free, settings, 0)[0]),
        lambda: PlainRomo(fitted[0]).fit(x[:trained], y[:trained]),
    )

    climbs = race(*ascents(fitted[0], x[: SHAPES[task][3]] + 0.1, free, steps))
    print_row(
        task,
        f"{len(hidden)} × {hidden[0]}",
        *(f"{1e3 * t / steps:.2f}" for t in climbs),
        f"{climbs[1] / climbs[0]:.2f}x",
        epochs,
        *(f"{t:.2f}" for t in fits),
        f"{fits[1] / fits[0]:.2f}x",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=250)
    parser.add_argument("--small", action="store_true", help="skip the 2,048-wide networks")
    arguments = parser.parse_args()
    torch.optim.Adam([torch.zeros(1)])  # its first use takes seconds, which are not counted
    ascent, fit = ("Ascent step, ms", "plain", "Ratio"), ("Epochs", "Fit, s", "plain", "Ratio")
    print_header(machine(), "Shape", "Networks", *ascent, *fit)
    for task in SHAPES:
        compare(task, (128, 128), arguments.steps)
    for task in () if arguments.small else list(SHAPES)[1:]:
        compare(task, (2048, 2048), arguments.steps)


if __name__ == "__main__":
    main()
