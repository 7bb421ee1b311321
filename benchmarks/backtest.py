"""Does `rf.backtest` find the gains that exist, and only those? On logs with a known truth.

    python benchmarks/backtest.py [PROBLEM ...] [--seeds 5]

The true gain is that of the advice of a model of the log's first two thirds, on the last third.
"""

import argparse
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import romo_fast as rf

type Truth = Callable[[pd.DataFrame], Any]


class Case(NamedTuple):
    log: pd.DataFrame
    truth: Truth
    limits: dict[str, Any]


def wander(rng: np.random.Generator, rows: int) -> np.ndarray:
    walk = rng.normal(size=rows).cumsum()
    return (walk - walk.mean()) / walk.std()


def boiler(t: pd.DataFrame) -> Any:
    """The best air follows the load, and the best burner does not."""
    missed = (t["air"] - 0.8 * t["load"] - 0.7) ** 2 + 0.5 * (t["tilt"] + 0.5) ** 2
    return idle(t) - np.sqrt(1 + 2 * missed) + 0.4 * (t["burner"] == "b")


def idle(t: pd.DataFrame) -> Any:
    return np.sin(2 * t["load"]) + 0.5 * t["load"] * t["weather"]


def case(
    seed: int, truth: Truth, rows: int = 600, noise: float = 0.2, drift: float = 0, **limits: Any
) -> Case:
    """Operators follow the load by a rule. With drift, their habits wander as the score does."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["load", "weather", "air", "tilt"])
    log["air"] = 0.6 * log["air"] + np.tanh(log["load"]) + drift * wander(rng, rows) / 2
    log["tilt"] = (1 - 0.9 * drift) * log["tilt"] + drift * wander(rng, rows)
    log["burner"] = rng.choice(list("abc"), rows)
    log["score"] = truth(log) + drift * wander(rng, rows) + noise * rng.normal(size=rows)
    return Case(log, truth, limits)


PROBLEMS: dict[str, Callable[[int], Case]] = {
    "steady": lambda seed: case(seed, boiler),
    "short": lambda seed: case(seed, boiler, rows=120),
    "noisy": lambda seed: case(seed, boiler, noise=1),
    "drifting": lambda seed: case(seed, boiler, drift=1),
    "small_steps": lambda seed: case(seed, boiler, max_change={"air": 0.3, "tilt": 0.3}),
    "no_effect": lambda seed: case(seed, idle),
    "drift_alone": lambda seed: case(seed, idle, drift=1),
}


def trial(log: pd.DataFrame, truth: Truth, limits: dict[str, Any]) -> dict[str, float]:
    goal, cut = {"maximize": "score", "fixed": ["load", "weather"]}, len(log) * 2 // 3
    result = rf.backtest(log, **goal, **limits)
    better = rf.fit(log[:cut], **goal).improve(log[cut:], **limits)
    true = truth(better).mean() - truth(log[cut:]).mean()
    ends = {"low": result.low, "high": result.high}
    verdicts = {"claimed": result.low > 0, "covered": result.low <= true <= result.high}
    return {"true": true, "promised": result.promised, "found": result.gain} | ends | verdicts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    logging.getLogger("romo_fast").setLevel(logging.ERROR)
    means = {
        name: pd.DataFrame(trial(*PROBLEMS[name](seed)) for seed in range(args.seeds)).mean()
        for name in args.problems
    }
    print(pd.DataFrame(means).T.round(2).to_string())
