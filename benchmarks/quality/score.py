"""Print the share of the possible gain that a method wins on each problem.

    python -m benchmarks.quality.score [--methods romo_fast trees copy] [--seeds 3] [PROBLEM ...]

romo_fast runs on its defaults. "trees" is what a practitioner would write instead:
gradient-boosted trees and a coordinate search. "copy" takes the free columns of the best
logged row among those with similar fixed columns.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import romo_fast as rf
from benchmarks.quality.problems import PROBLEMS, Problem, designs


def romo_fast(problem: Problem, seed: int) -> pd.DataFrame:
    model = rf.fit(problem.log, maximize="score", seed=seed)
    return model.improve(problem.starts, fixed=problem.fixed)


def copy(problem: Problem, seed: int) -> pd.DataFrame:
    log = problem.log.reset_index(drop=True)
    context = pd.get_dummies(pd.concat([log, problem.starts])[problem.fixed]).to_numpy(float)
    context = context / (context.std(0) + 1e-12)
    logged, wanted = context[: len(log)], context[len(log) :]
    distance = np.stack([((logged - row) ** 2).sum(1) for row in wanted])
    near = distance <= np.quantile(distance, 0.03, axis=1, keepdims=True)
    best = np.where(near, log["score"], -np.inf).argmax(1)
    return designs(log.iloc[best]).assign(**problem.starts[problem.fixed])


def coordinate_search(
    problem: Problem, predict: Callable[[pd.DataFrame], np.ndarray], seed: int
) -> pd.DataFrame:
    """Three sweeps over the free columns, from each start and from its copied row."""
    rows = pd.concat([problem.starts, copy(problem, seed)], ignore_index=True)
    free = [c for c in rows if c not in problem.fixed]
    for column in free * (3 if len(free) < 100 else 1):
        values = np.unique(problem.log[column])
        if len(values) > 24:
            values = np.linspace(values[0], values[-1], 24)
        tried = rows.loc[rows.index.repeat(len(values))]
        tried[column] = np.tile(values, len(rows))
        scores = predict(tried).reshape(len(rows), -1)
        better = scores.max(1) > predict(rows)
        rows[column] = np.where(better, values[scores.argmax(1)], rows[column])
    n = len(problem.starts)
    return rows.iloc[predict(rows).reshape(2, n).argmax(0) * n + np.arange(n)]


def trees(problem: Problem, seed: int) -> pd.DataFrame:
    from sklearn.ensemble import HistGradientBoostingRegressor

    x = designs(problem.log)
    kinds = {c: pd.CategoricalDtype(np.unique(x[c])) for c in x.select_dtypes(exclude="number")}
    model = HistGradientBoostingRegressor(max_iter=300, random_state=seed)
    model.fit(x.astype(kinds), problem.log["score"])
    return coordinate_search(problem, lambda rows: model.predict(rows.astype(kinds)), seed)


METHODS = {"romo_fast": romo_fast, "trees": trees, "copy": copy}


def measure(make: Callable[[int], Problem], method: str, seeds: int) -> tuple[float, float]:
    """Mean share of the possible gain, and mean seconds."""
    runs = []
    for seed in range(seeds):
        problem = make(seed)
        began = time.perf_counter()
        suggested = METHODS[method](problem, seed)
        seconds = time.perf_counter() - began
        runs.append((problem.share_of_gain(suggested), seconds))
    share, seconds = np.mean(runs, axis=0)
    return float(share), float(seconds)


def main(problems: dict[str, Callable[[int], Problem]]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(problems))
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=list(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for method in args.methods:
        shares = []
        for name in args.problems:
            share, seconds = measure(problems[name], method, args.seeds)
            shares.append(share)
            print(f"{method:10} {name:12} {share:6.3f} {seconds:6.1f} s", flush=True)
        print(f"{method:10} {'mean':12} {np.mean(shares):6.3f}")


if __name__ == "__main__":
    main(PROBLEMS)
