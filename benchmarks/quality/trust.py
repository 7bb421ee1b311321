"""Can the numbers beside a suggestion be believed? Judged on awkward logs with a known truth.

    python -m benchmarks.quality.trust [PROBLEM ...] [--seeds 4]

poor, good  The share of the possible gain, from rows of the log's worst third and its best tenth.
harmed      The share of the good rows that were made truly worse.
kept        The true gain over the promised gain, for all rows together.
false       The promised gain that did not come, in deviations of the score, per row.
covered     The share of fresh measurements of the suggestions that lie in the 90% interval.
needless    The share of suggestions that move a column named idle..., which has no effect.
            Only logs of 100 rows or more are asked to know.
"""

import argparse
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import romo_fast as rf
from benchmarks.quality import problems

EACH = {  # the goal for every problem
    "poor": (0.65, np.inf),
    "good": (0.35, np.inf),
    "harmed": (0, 0.05),
    "kept": (0.8, 1.25),
    "false": (0, 0.3),
    "covered": (0.78, 1),
    "needless": (0, 0.1),
    "crashed": (0, 0),
}
MEAN = {"poor": (0.9, np.inf), "good": (0.7, np.inf), "false": (0, 0.1), "covered": (0.86, 0.95)}


@dataclass
class Awkward:
    log: pd.DataFrame  # the column "score" is maximised
    fixed: list[str]
    truth: Callable[[pd.DataFrame], np.ndarray]
    ceiling: Callable[[pd.DataFrame], np.ndarray]
    drifts: bool = False  # then a fresh measurement depends on its time, and is not drawn


def uniform(rng: np.random.Generator, rows: int, names: str) -> pd.DataFrame:
    return pd.DataFrame({name: rng.random(rows) for name in names.split()})


def bowl(t: pd.DataFrame) -> np.ndarray:
    return 1 - 3 * ((t.a - 0.2 - 0.6 * t.given) ** 2 + (t.b - 0.35) ** 2).to_numpy()


def level(value: float) -> Callable[[pd.DataFrame], np.ndarray]:
    return lambda t: np.full(len(t), value)


def plant(seed: int, **sizes: int) -> Awkward:
    """At its best settings a plant scores what its conditions allow, found here by search."""
    from scipy.optimize import minimize

    made = problems.plant(seed, **sizes)
    knobs = [c for c in made.starts if c not in made.fixed]
    mean, scale = made.log[knobs].mean().to_numpy(), made.log[knobs].std().to_numpy()

    def best(row: pd.DataFrame) -> float:
        def loss(u: np.ndarray) -> tuple[float, np.ndarray]:
            tried = row.iloc[[0] * (len(u) + 1)].copy()
            tried[knobs] = mean + scale * (u + 1e-6 * np.eye(len(u) + 1, len(u), -1))
            values = -made.truth(tried)
            return values[0], (values[1:] - values[0]) / 1e-6

        return -minimize(loss, np.zeros(len(knobs)), jac=True, tol=1e-2).fun

    return Awkward(
        made.log,
        made.fixed,
        made.truth,
        lambda t: np.array([best(t.iloc[[i]]) for i in range(len(t))]),
    )


def idle_columns(seed: int) -> Awkward:
    rng = np.random.default_rng(seed)
    t = uniform(rng, 400, "a b given idle1 idle2").assign(idle3=rng.choice(list("xyz"), 400))
    return Awkward(t.assign(score=bowl(t) + 0.1 * rng.normal(size=400)), ["given"], bowl, level(1))


def replicates(seed: int) -> Awkward:
    rng = np.random.default_rng(seed)
    t = pd.concat([uniform(rng, 50, "a b given")] * 12, ignore_index=True)
    return Awkward(t.assign(score=bowl(t) + 0.5 * rng.normal(size=600)), ["given"], bowl, level(1))


def rare_hits(seed: int) -> Awkward:
    """A screen: one reagent in 70 works, and it is what the user is looking for."""
    rng = np.random.default_rng(seed)
    t = uniform(rng, 2000, "a given")
    t["reagent"] = np.where(rng.random(2000) < 0.015, "hit", rng.choice(list("pqrst"), 2000))

    def truth(t: pd.DataFrame) -> np.ndarray:
        return np.where(t.reagent == "hit", 90 - 60 * t.a, 5 + 3 * t.a)

    return Awkward(
        t.assign(score=truth(t) + 0.5 * rng.normal(size=2000)), ["given"], truth, level(90)
    )


def decades(seed: int) -> Awkward:
    """Settings that span five orders of magnitude."""
    rng = np.random.default_rng(seed)
    t = uniform(rng, 120, "a b given")

    def truth(t: pd.DataFrame) -> np.ndarray:
        return bowl(t.assign(b=np.log10(t.b) / 5 + 1.2))

    t["b"] = 10 ** (5 * t.b - 6)
    return Awkward(
        t.assign(score=truth(t) + 0.05 * rng.normal(size=120)), ["given"], truth, level(1)
    )


def failures(seed: int) -> Awkward:
    """Runs with a high b fail, and were given a penalty."""
    rng = np.random.default_rng(seed)
    t = uniform(rng, 150, "a b given")

    def truth(t: pd.DataFrame) -> np.ndarray:
        return np.where(t.b > 0.88, -2, bowl(t))

    score = np.where(t.b > 0.88, -1000, bowl(t) + 0.05 * rng.normal(size=150))
    return Awkward(t.assign(score=score), ["given"], truth, level(1))


def drifting(seed: int, effect: float = 1, dated: bool = False) -> Awkward:
    """Every column wanders slowly, and so does the score, for reasons that were not logged."""
    rng = np.random.default_rng(seed)
    walks = pd.DataFrame(
        rng.normal(size=(800, 5)).cumsum(0), columns=["a", "b", "given", "idle1", "drift"]
    )
    t = (walks - walks.min()) / (walks.max() - walks.min())
    if effect:  # operators also try things
        t[["a", "b"]] = (t[["a", "b"]] + rng.random((800, 2))) / 2
    t["score"] = effect * bowl(t) + t.pop("drift") + 0.05 * rng.normal(size=800)
    if dated:
        t["time"] = pd.date_range("2025-01-01", periods=800, freq="h")
    return Awkward(t, ["given"], lambda t: effect * bowl(t), level(effect), drifts=True)


def ranked(seed: int) -> Awkward:
    """Someone sorted the sheet by its score. That order is no drift."""
    problem = idle_columns(seed + 100)
    problem.log = problem.log.sort_values("score", ignore_index=True)
    return problem


def nothing_to_gain(seed: int, rows: int) -> Awkward:
    rng = np.random.default_rng(seed)
    t = uniform(rng, rows, "idle1 idle2 idle3 given")

    def truth(t: pd.DataFrame) -> np.ndarray:
        return t.given.to_numpy()

    return Awkward(t.assign(score=truth(t) + 0.3 * rng.normal(size=rows)), ["given"], truth, truth)


AWKWARD: dict[str, Callable[[int], Awkward]] = {
    "small_plant": lambda seed: plant(seed, rows=300, knobs=4, conditions=5),
    "wide_plant": lambda seed: plant(seed, rows=1000, knobs=12, conditions=16),
    "long_plant": lambda seed: plant(seed, rows=30_000, knobs=12, conditions=16),
    "idle_columns": idle_columns,
    "replicates": replicates,
    "rare_hits": rare_hits,
    "decades": decades,
    "failures": failures,
    "ranked": ranked,
    "drifting": drifting,
    "drift_only": lambda seed: drifting(seed, effect=0),
    "drift_dated": lambda seed: drifting(seed, effect=0, dated=True),
    "no_gain_30": lambda seed: nothing_to_gain(seed, 30),
    "no_gain_400": lambda seed: nothing_to_gain(seed, 400),
}


def trial(problem: Awkward, seed: int, count: int = 20) -> pd.DataFrame:
    """A line for each of `count` poor rows and as many good ones. Penalties are no start."""
    log, rng = problem.log, np.random.default_rng(seed)
    valid = log[log["score"].abs() < 900].sort_values("score")
    parts = valid.head(len(valid) // 3), valid.tail(len(valid) // 10)
    rows = pd.concat([part.sample(count, replace=True, random_state=seed) for part in parts])
    better = rf.fit(log, maximize="score", seed=seed).improve(rows, fixed=problem.fixed)
    before, after = problem.truth(rows), problem.truth(better)
    measured = after + rng.choice(valid["score"] - problem.truth(valid), len(rows))
    low, high = better["romo_low"], better["romo_high"]
    idle = [c for c in rows if c.startswith("idle") and len(log) >= 100]
    scale = valid["score"].std()
    return pd.DataFrame(
        {
            "good": np.arange(len(rows)) >= count,
            "gain": (after - before) / scale,
            "possible": (problem.ceiling(rows) - before) / scale,
            "promised": better["romo_gain"] / scale,
            "covered": np.nan if problem.drifts else (low <= measured) & (measured <= high),
            "needless": (better[idle].to_numpy() != rows[idle].to_numpy()).any(1)
            if idle
            else np.nan,
        }
    )


def summary(lines: pd.DataFrame) -> dict[str, float]:
    poor, good = lines[~lines["good"]], lines[lines["good"]]
    gains = lines["possible"].mean() > 0.01
    return {
        "poor": poor["gain"].sum() / poor["possible"].sum() if gains else np.nan,
        "good": good["gain"].sum() / good["possible"].sum() if gains else np.nan,
        "harmed": (good["gain"] < -0.01).mean(),
        "kept": lines["gain"].sum() / (lines["promised"].sum() + 1e-12) if gains else np.nan,
        "false": max(0, (lines["promised"] - lines["gain"]).mean()),
        "covered": lines["covered"].astype(float).mean(),
        "needless": lines["needless"].astype(float).mean(),
    }


def shortfalls(table: pd.DataFrame) -> list[str]:
    figures = [(name, row, EACH) for name, row in table.iterrows()] + [("mean", table.mean(), MEAN)]
    return [
        f"{name} {what} {row[what]:.2f}"
        for name, row, ranges in figures
        for what, (low, high) in ranges.items()
        if row[what] < low or row[what] > high
    ]


def measure(makers: dict[str, Callable[[int], Awkward]], seeds: int) -> pd.DataFrame:
    logging.getLogger("romo_fast").setLevel(logging.ERROR)
    figures = {}
    for name, make in makers.items():
        lines = []
        for seed in range(seeds):
            try:
                lines.append(trial(make(seed), seed))
            except RuntimeError as error:
                print(f"{name}, seed {seed}: {error!r:.100}")
        figures[name] = summary(pd.concat(lines)) | {"crashed": seeds - len(lines)}
    table = pd.DataFrame(figures).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string(na_rep=""))
    print("short of the goal:", ", ".join(shortfalls(table)) or "nothing")
    return table


def main(makers: dict[str, Callable[[int], Awkward]]) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("problems", nargs="*", default=list(makers))
    parser.add_argument("--seeds", type=int, default=4)
    args = parser.parse_args()
    measure({name: makers[name] for name in args.problems}, args.seeds)


if __name__ == "__main__":
    main(AWKWARD)
