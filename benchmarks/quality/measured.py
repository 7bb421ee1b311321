"""Judge suggestions on measured tables, from small random logs.

    python -m benchmarks.quality.measured improve|limits|rounds|plate [TABLE ...]
        [--methods romo_fast forest gp copy]

Skill is 0 for an average design under the same given columns, and 1 for the best one.

improve  The mean skill of the suggestions for each context's worst and best logged rows.
limits   The same from the worst rows, while a second outcome must be in its better third.
         A suggestion that truly breaks the limit earns no skill.
rounds   The best design found, as skill, after 10 random trials and three batches of 5.
plate    The best design found, over the best there is, after 384 random trials and one batch of 96.
"""

import argparse
import logging
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import norm

import romo_fast as rf
from benchmarks.quality.peers import PEERS
from benchmarks.quality.tables import TABLES, Table


def starts(table: Table, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The worst and the best logged design of each context."""
    by_context = pd.Series(table.signed()[at], at).groupby(table.context[at])
    return by_context.idxmin().to_numpy(), by_context.idxmax().to_numpy()


def best_in_context(table: Table, value: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return pd.Series(value).groupby(table.context).idxmax()[table.context[rows]].to_numpy()


def skill(table: Table, rows: np.ndarray, chosen: np.ndarray, allowed: np.ndarray) -> float:
    """A design that is not allowed, or was never measured, counts as an average one."""
    y = table.signed()
    contexts = pd.Series(y[allowed]).groupby(table.context[allowed])
    average, best = (
        v.reindex(table.context[rows]).to_numpy() for v in (contexts.mean(), contexts.max())
    )
    if (table.context[chosen] != table.context[rows])[chosen >= 0].any():
        raise AssertionError("a given column changed")
    got = np.where((chosen >= 0) & allowed[chosen], y[chosen], average)
    return float(np.nanmean(got - average) / np.nanmean(best - average))


def improve(table: Table, method: str, seed: int) -> list[float]:
    results = []
    for size in table.sizes:
        at = table.sample(size, seed)
        rows, y = np.concatenate(starts(table, at)), table.signed()
        if method == "romo_fast":
            model = rf.fit(table.log(at), **table.goal(), seed=seed)
            better = model.improve(table.log(rows), table.given, levels=table.numeric_levels())
            chosen = table.find(better)
        elif method == "copy":
            chosen = np.tile(starts(table, at)[1], 2)
        else:
            mean, _ = PEERS[method](table.features[at], y[at], table.features)
            chosen = best_in_context(table, mean, rows)
        results.append(skill(table, rows, chosen, np.ones(len(y), bool)))
    return results


def limits(table: Table, method: str, seed: int) -> list[float]:
    """Skill, and the share of suggestions that truly keep the limit, where any design does."""
    at, y, other = table.sample(table.sizes[1], seed), table.signed(), table.signed(1)
    rows, limit = starts(table, at)[0], np.quantile(other, 2 / 3)
    if method == "romo_fast":
        name, sign = list(table.outcomes.items())[1]
        model = rf.fit(table.log(at, 2), **table.goal(), outcomes=[name], seed=seed)
        rule = f"{name} {'>=' if sign > 0 else '<='} {sign * limit}"
        request = {"levels": table.numeric_levels(), "constraints": [rule]}
        chosen = table.find(model.improve(table.log(rows, 2), table.given, **request))
    else:
        if method == "copy":
            mean, kept = np.full((2, len(y)), -1e18)
            mean[at], kept[at] = y[at], other[at]
        else:
            mean, kept = (
                PEERS[method](table.features[at], v[at], table.features)[0] for v in (y, other)
            )
        chosen = best_in_context(table, np.where(kept >= limit, mean, kept - limit - 1e9), rows)
    allowed = other >= limit
    possible = np.isin(table.context[rows], table.context[allowed])
    kept = ((chosen >= 0) & allowed[chosen])[possible].mean()
    return [skill(table, rows, chosen, allowed), float(kept)]


def next_batch(table: Table, at: np.ndarray, count: int, method: str, seed: int) -> np.ndarray:
    """The peers take the unmeasured designs of highest expected improvement."""
    y = table.signed()
    if method == "romo_fast":
        model = rf.fit(table.log(at), **table.goal(), seed=seed)
        designs = model.propose(count, levels=table.levels(table.inputs))
        chosen = table.find(designs)
        if len(designs.drop_duplicates(table.inputs)) != count or np.isin(chosen, at).any():
            raise AssertionError("a proposal repeats another, or a logged design")
        return chosen[chosen >= 0]
    if method == "copy":  # here, random trials
        value = np.random.default_rng([seed, len(at)]).random(len(y))
    else:
        mean, deviation = PEERS[method](table.features[at], y[at], table.features)
        z = (mean - y[at].max()) / (deviation + 1e-12)
        value = deviation * (z * norm.cdf(z) + norm.pdf(z))
    value[at] = -np.inf
    return np.argsort(-value)[:count]


def rounds(table: Table, method: str, seed: int) -> list[float]:
    at, y = table.sample(10, seed), table.signed()
    for _ in range(3):
        at = np.r_[at, next_batch(table, at, 5, method, seed)]
    return [(y[at].max() - y.mean()) / (y.max() - y.mean())]


def plate(table: Table, method: str, seed: int) -> list[float]:
    """The one-round protocol of ALDE (Yang et al. 2025), whose best on TrpB is 0.80."""
    at, y = table.sample(384, seed), table.signed()
    return [y[np.r_[at, next_batch(table, at, 96, method, seed)]].max() / y.max()]


JUDGES: dict[Callable, Callable[[Table], bool]] = {  # and the tables that suit each
    improve: lambda table: True,
    limits: lambda table: len(table.outcomes) > 1,
    rounds: lambda table: len(table.full) < 100_000,
    plate: lambda table: len(table.full) > 100_000,
}


def measure(judge: Callable, tables: dict[str, Table], method: str, seeds: int) -> np.ndarray:
    """Prints each table's figures, and returns their means."""
    logging.getLogger("romo_fast").setLevel(logging.ERROR)
    figures = []
    for name, table in tables.items():
        if JUDGES[judge](table):
            figures.append(np.mean([judge(table, method, seed) for seed in range(seeds)], 0))
            print(f"{method:10} {name:12}", figures[-1].round(3), flush=True)
    print(f"{method:10} {'mean':12}", np.mean(figures, 0).round(3), flush=True)
    return np.mean(figures, 0)


def main(tables: dict[str, Table]) -> None:
    judges = {judge.__name__: judge for judge in JUDGES}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("judge", choices=list(judges))
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument(
        "--methods", nargs="+", default=["romo_fast"], choices=["romo_fast", "copy", *PEERS]
    )
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    for method in args.methods:
        measure(
            judges[args.judge], {name: tables[name] for name in args.tables}, method, args.seeds
        )


if __name__ == "__main__":
    main(TABLES)
