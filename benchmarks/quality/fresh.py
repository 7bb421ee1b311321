"""Awkward logs for `trust`, on which no default was tuned, except the caution on twenty_rows.

python -m benchmarks.quality.fresh [PROBLEM ...] [--seeds 4]
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.quality.trust import Awkward, level, main, plant, uniform


def ridge(t: pd.DataFrame) -> np.ndarray:
    """1 at its best, along a curve that depends on the condition."""
    missed = 8 * (t.a - 0.15 - 0.7 * t.given**2) ** 2 + 5 * (t.b - 0.5 - 0.4 * (t.a - t.given)) ** 2
    return np.exp(-missed).to_numpy()


def logged(t: pd.DataFrame, noise: np.ndarray, truth: Callable = ridge) -> Awkward:
    return Awkward(t.assign(score=truth(t) + noise), ["given"], truth, level(1))


def heavy_noise(seed: int) -> Awkward:
    rng = np.random.default_rng(seed)
    return logged(uniform(rng, 250, "a b given idle1"), 0.05 * rng.standard_t(3, 250))


def twenty_rows(seed: int) -> Awkward:
    rng = np.random.default_rng(seed)
    return logged(uniform(rng, 20, "a b given"), rng.normal(0, 0.03, 20))


def suppliers(seed: int) -> Awkward:
    """Forty levels, each with an effect of its own."""
    rng = np.random.default_rng(seed)
    t, effects = uniform(rng, 600, "a b given idle1"), rng.normal(0, 0.2, 40)
    t["supplier"] = [f"s{number}" for number in rng.integers(40, size=600)]

    def truth(t: pd.DataFrame) -> np.ndarray:
        return ridge(t) + effects[t.supplier.str[1:].astype(int)] - effects.max()

    return logged(t, rng.normal(0, 0.1, 600), truth)


def held_settings(seed: int) -> Awkward:
    """Operators change the settings once a shift, while the score drifts."""
    rng = np.random.default_rng(seed)
    t = uniform(rng, 90, "a b idle1").loc[np.arange(90).repeat(8)].reset_index(drop=True)
    t["given"] = rng.random(720)
    problem = logged(t, rng.normal(0, 0.02, 720).cumsum() + rng.normal(0, 0.05, 720))
    problem.drifts = True
    return problem


def cliff(seed: int) -> Awkward:
    """The score rises with b, until the product is spoilt."""
    rng = np.random.default_rng(seed)

    def truth(t: pd.DataFrame) -> np.ndarray:
        return np.where(t.b > 0.7, 0, t.b / 0.7 - (t.a - t.given) ** 2)

    return logged(uniform(rng, 300, "a b given"), rng.normal(0, 0.05, 300), truth)


FRESH = {
    "heavy_noise": heavy_noise,
    "twenty_rows": twenty_rows,
    "suppliers": suppliers,
    "held_settings": held_settings,
    "cliff": cliff,
    "middling_plant": lambda seed: plant(seed + 50, rows=2500, knobs=6, conditions=10),
}

if __name__ == "__main__":
    main(FRESH)
