"""The share of the possible gain that suggestions win: 0 is no change, and 1 the true optimum.

    python -m benchmarks.quality [core] [varied] [unseen] [PROBLEM ...] [--seeds 3] [--methods ...]

"trees" is gradient boosting with a coordinate search. "copy" takes the free columns of the best row
among the 3% with the nearest fixed columns. The other methods are ours, each less one part.
For the default it also counts suggestions that are truly worse than their start, from the poor
starts and from the log's best tenth, and true scores within two uncertainties of the prediction.
"""

import argparse
import logging
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import romo_fast as rf
from benchmarks.problems import CORE, UNSEEN, VARIED, Problem
from benchmarks.timing import machine, print_header, print_row

SEARCH_ABLATIONS = {"no-starts": {"starts": 0}, "no-guard": {"guard": 0.0}}
FIT_ABLATIONS = {"no-retrieval": {"method": "grad"}, "no-process": {"gaussian_process": False}}
METHODS = ["default", *SEARCH_ABLATIONS, *FIT_ABLATIONS, "trees", "copy"]
EXTRAS = "seconds", "worse", "worse, from the best", "covered"


def copy(problem: Problem) -> pd.DataFrame:
    log, count = problem.log.dropna(), len(problem.starts)
    context = pd.get_dummies(pd.concat([problem.starts, log])[problem.fixed]).to_numpy(float)
    context = context / (context.std(0) + 1e-12)
    distances = np.stack([np.square(context[count:] - row).sum(1) for row in context[:count]])
    near = distances <= np.quantile(distances, 0.03, axis=1, keepdims=True)
    donors = log.iloc[np.where(near, log["score"], -np.inf).argmax(1)].reset_index(drop=True)
    return donors[list(problem.starts)].assign(**problem.starts[problem.fixed])


def trees(problem: Problem, seed: int) -> pd.DataFrame:
    inputs = problem.log[list(problem.starts)]
    text = {c: pd.CategoricalDtype(inputs[c].unique()) for c in inputs.select_dtypes("str")}
    model = HistGradientBoostingRegressor(max_iter=300, random_state=seed)
    model.fit(inputs.astype(text), problem.log["score"])
    designs = pd.concat([problem.starts, copy(problem)], ignore_index=True)
    scores = model.predict(designs.astype(text))
    free = inputs.columns.drop(problem.fixed)
    for name in list(free) * (3 if len(free) < 50 else 1):
        values = np.unique(inputs[name].dropna())
        values = values if len(values) <= 24 else np.quantile(values, np.linspace(0, 1, 24))
        trials = designs.loc[designs.index.repeat(len(values))].assign(
            **{name: np.tile(values, len(designs))}
        )
        tried = model.predict(trials.astype(text)).reshape(len(designs), -1)
        designs[name] = np.where(tried.max(1) > scores, values[tried.argmax(1)], designs[name])
        scores = np.maximum(scores, tried.max(1))
    count = len(problem.starts)
    return designs.iloc[scores.reshape(2, count).argmax(0) * count + np.arange(count)]


def measure(problem: Problem, seed: int, methods: list[str]) -> dict[str, float]:
    before, results = problem.truth(problem.starts), {}

    def share(designs: pd.DataFrame) -> float:
        return (problem.truth(designs) - before).mean() / (problem.ceiling - before).mean()

    def improve(model: rf.Model, starts: pd.DataFrame = problem.starts) -> pd.DataFrame:
        return model.improve(starts, fixed=problem.fixed)

    if {"default", *SEARCH_ABLATIONS} & set(methods):
        began = time.perf_counter()
        model = rf.fit(problem.log, maximize="score", seed=seed)
        found = improve(model)
        results["seconds"], results["default"] = time.perf_counter() - began, share(found)
        after = problem.truth(found)
        best = problem.log.dropna().nlargest(len(problem.log) // 10, "score")
        best = best.sample(min(32, len(best)), random_state=seed).reset_index(drop=True)
        results["worse"] = np.mean(after < before)
        results["worse, from the best"] = np.mean(
            problem.truth(improve(model, best)) < problem.truth(best)
        )
        results["covered"] = np.mean(
            abs(after - found["romo_predicted"]) < 2 * found["romo_uncertainty"]
        )
    for name in methods:
        if name in SEARCH_ABLATIONS:
            settings = replace(model.surrogate.settings, **SEARCH_ABLATIONS[name])
            results[name] = share(
                improve(replace(model, surrogate=replace(model.surrogate, settings=settings)))
            )
        elif name in FIT_ABLATIONS:
            results[name] = share(
                improve(rf.fit(problem.log, maximize="score", seed=seed, **FIT_ABLATIONS[name]))
            )
        elif name != "default":
            results[name] = share(trees(problem, seed) if name == "trees" else copy(problem))
    return results


def main() -> None:
    suites, every = {"core": CORE, "varied": VARIED, "unseen": UNSEEN}, CORE | VARIED | UNSEEN
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(suites))
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    columns = [*arguments.methods, *(EXTRAS if "default" in arguments.methods else ())]
    print_header(machine(), "Problem", *columns)
    rows = []
    for name in (name for given in arguments.problems for name in suites.get(given, [given])):
        try:
            runs = [
                measure(every[name](seed), seed, arguments.methods)
                for seed in range(arguments.seeds)
            ]
        except FileNotFoundError as error:
            print_row(name, f"skipped: {error}")
            continue
        rows.append(pd.DataFrame(runs)[columns].mean())
        print_row(name, *(f"{value:.3f}" for value in rows[-1]))
    print_row("mean", *(f"{value:.3f}" for value in pd.DataFrame(rows).mean()))


if __name__ == "__main__":
    main()
