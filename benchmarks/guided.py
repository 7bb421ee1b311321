"""Compare guided search with simple searches, on problems small enough to enumerate.

    python benchmarks/guided.py regret     # the table in docs/guided.md
    python benchmarks/guided.py overhead   # time per evaluation, with a trivial objective

A problem is a table of all 2^n scores, where bit 0 is the leading digit of the index.
"""

import argparse
import itertools
import time
from functools import partial

import numpy as np

from romo_fast.guided import FittedExpert, Prior, maximize

BUDGETS = np.array([25, 50, 100, 200])
SEEDS = 20


def all_rows(n_bits):
    return (np.arange(2**n_bits)[:, None] >> np.arange(n_bits)[::-1] & 1).astype(np.int8)


def tabulate(n_bits, terms):
    """Sum (weight, {position: bit}) terms, each of which counts where all its bits match."""
    patterns = np.full((len(terms), n_bits), -1)
    for pattern, (_, bits) in zip(patterns, terms, strict=True):
        pattern[list(bits)] = list(bits.values())
    high, low = (
        (all_rows(half.shape[1])[:, None] != 1 - half).all(axis=2).astype(np.float32)
        for half in np.array_split(patterns, 2, axis=1)
    )
    return (high * np.float32([weight for weight, _ in terms]) @ low.T).ravel()


def pairs(n_bits, density, rng):
    return [pair for pair in itertools.combinations(range(n_bits), 2) if rng.random() < density]


def max_3sat(n_bits, rng):
    clauses = [rng.choice(n_bits, 3, replace=False) for _ in range(round(4.26 * n_bits))]
    falsified = [(-1, {bit: rng.integers(2) for bit in clause}) for clause in clauses]
    return tabulate(n_bits, [(len(clauses), {}), *falsified])


def max_cut(n_bits, rng):
    edges = [(rng.integers(1, 10), i, j) for i, j in pairs(n_bits, 0.3, rng)]
    return tabulate(n_bits, [(w, {i: side, j: 1 - side}) for w, i, j in edges for side in (0, 1)])


def nk_landscape(n_bits, rng):
    """Each bit's share of the score depends at random on itself and two others."""
    groups = [(i + np.r_[0, 1 + rng.permutation(n_bits - 1)[:2]]) % n_bits for i in range(n_bits)]
    cases = itertools.product(groups, all_rows(3))
    return tabulate(n_bits, [(rng.random(), dict(zip(*case, strict=True))) for case in cases])


def max_clique(n_bits, rng):
    missing_edges = [(-2, {i: 1, j: 1}) for i, j in pairs(n_bits, 0.4, rng)]
    return tabulate(n_bits, [(1, {i: 1}) for i in range(n_bits)] + missing_edges)


def vertex_cover(n_bits, rng):
    uncovered = [(-12, {i: 0, j: 0}) for i, j in pairs(n_bits, 0.2, rng)]
    return tabulate(n_bits, [(-rng.integers(1, 10), {i: 1}) for i in range(n_bits)] + uncovered)


def facility_location(n_bits, rng):
    """Open sites at a cost; each of 40 clients pays its distance to the nearest, at most 1."""
    sites, clients = rng.random((n_bits, 2)), rng.random((40, 1, 2))
    terms = [(-rng.uniform(0.5, 1.5), {i: 1}) for i in range(n_bits)]
    for distances in np.minimum(np.linalg.norm(clients - sites, axis=2), 1):
        order = distances.argsort()
        steps = np.diff(distances[order], prepend=0, append=1)
        terms += [(-step, dict.fromkeys(order[:k], 0)) for k, step in enumerate(steps)]
    return tabulate(n_bits, terms)


def knapsack(n_bits, rng):
    """An overweight load scores nothing."""
    values, weights = rng.integers(1, 100, (2, n_bits))
    value, weight = (
        tabulate(n_bits, [(amount, {i: 1}) for i, amount in enumerate(amounts)])
        for amounts in (values, weights)
    )
    return np.where(weight <= weights.sum() / 2, value, 0)


def low_autocorrelation(n_bits, rng):
    """Golay's merit factor, a rugged landscape, with the bits shuffled and flipped at random."""
    signs = (2 * all_rows(n_bits) - 1)[:, rng.permutation(n_bits)] * rng.choice([-1, 1], n_bits)
    energy = sum((signs[:, k:] * signs[:, :-k]).sum(axis=1) ** 2 for k in range(1, n_bits))
    return n_bits**2 / (2 * energy)


def place_values_of(table):
    return 2 ** np.arange(table.size.bit_length() - 1)[::-1]


def as_objective(table):
    place_values = place_values_of(table)
    return lambda x: float(table[x @ place_values])


def random_search(table, budget, seed):
    return table[np.random.default_rng(seed).choice(table.size, budget, replace=False)]


def hill_climbing(table, budget, seed):
    """Take the first flip that is no worse and leads somewhere new; restart when there is none."""
    rng, n_bits = np.random.default_rng(seed), table.size.bit_length() - 1
    seen = {}
    while len(seen) < budget:
        point = int(rng.integers(table.size))
        seen[point], failures = table[point], 0
        for bit in itertools.cycle(rng.permutation(n_bits).tolist()):
            other = point ^ (1 << bit)
            is_new, seen[other] = other not in seen, table[other]
            if table[other] > table[point] or (is_new and table[other] == table[point]):
                point, failures = other, 0
            elif (failures := failures + 1) == n_bits:
                break
            if len(seen) >= budget:
                break
    return np.array(list(seen.values())[:budget])


def informed_expert(table, seed):
    """Knows the true mean, spread and smoothness of any cell, from 512 scores that cost nothing."""
    rng, place_values = np.random.default_rng(seed), place_values_of(table)

    def expert(cell, evaluations):
        points = cell.sample(256, rng) @ place_values
        flipped = points ^ place_values[rng.choice(cell.free, 256)] if len(cell.free) else points
        scores = table[[points, flipped]].astype(float)
        spread = scores.std() or 1e-3
        smoothness = 1 - np.mean((scores[0] - scores[1]) ** 2) / (2 * spread**2)
        return Prior(scores.mean(), spread, np.clip(smoothness, 0, 0.99))

    return expert


def misleading_expert(table, seed):
    """Too hopeful, mistakes smooth for rugged, and sees most room where scores are lowest."""
    informed = informed_expert(table, seed)
    level, scale = table[::61].mean(dtype=float), table[::61].std(dtype=float)

    def expert(cell, evaluations):
        truth = informed(cell, evaluations)
        spread = truth.spread * np.exp(np.clip(2 * (level - truth.mean) / scale, -5, 5))
        return Prior(2 * level - truth.mean + 3 * scale, spread, 0.99 - truth.smoothness)

    return expert


def guided_search(table, budget, seed, method="bits", expert=lambda table, seed: FittedExpert()):
    n_bits = table.size.bit_length() - 1
    result = maximize(as_objective(table), n_bits, budget, expert(table, seed), seed, method=method)
    return np.array([value for _, value in result.evaluations])


SEARCHES = {
    "Random": random_search,
    "Hill climbing": hill_climbing,
    "Paper, fitted": partial(guided_search, method="paper"),
    "Paper, informed": partial(guided_search, method="paper", expert=informed_expert),
    "Paper, misleading": partial(guided_search, method="paper", expert=misleading_expert),
    "Default": guided_search,
}
PROBLEMS = {
    "MaxSAT": (max_3sat, 24),
    "Maximum cut": (max_cut, 22),
    "NK landscape": (nk_landscape, 18),
    "Maximum clique": (max_clique, 24),
    "Vertex cover": (vertex_cover, 22),
    "Facility location": (facility_location, 20),
    "Knapsack": (knapsack, 20),
    "Low autocorrelation": (low_autocorrelation, 16),
}


def regrets(make, n_bits, seed):
    """By search and budget: 0 is the optimum, and 1 the average assignment."""
    table = make(n_bits, np.random.default_rng([seed, n_bits]))
    runs = [search(table, BUDGETS.max(), seed) for search in SEARCHES.values()]
    bests = np.maximum.accumulate(runs, axis=1)[:, BUDGETS - 1]
    return (table.max() - bests) / (table.max() - table.mean(dtype=float))


def print_table(corner, rows):
    print(f"\n| {corner} | {' | '.join(SEARCHES)} |\n|---{'|--:' * len(SEARCHES)}|")
    for label, by_seed in rows.items():
        errors = by_seed.std(axis=0, ddof=1) / np.sqrt(SEEDS)
        cells = map("{:.3f} ± {:.3f}".format, by_seed.mean(axis=0), errors, strict=True)
        print(f"| {label} | {' | '.join(cells)} |")


def regret():
    results = {
        f"{name}, {n_bits}": np.array([regrets(make, n_bits, seed) for seed in range(SEEDS)])
        for name, (make, n_bits) in PROBLEMS.items()
    }
    overall = np.mean(list(results.values()), axis=0)
    print_table("Budget", {budget: overall[..., i] for i, budget in enumerate(BUDGETS)})
    for i in (1, 3):
        rows = {name: result[..., i] for name, result in results.items()}
        print_table(f"Problem and bits, budget {BUDGETS[i]}", rows)


def overhead():
    print("| Method | Bits | ms per evaluation |\n|---|--:|--:|")
    for method, n_bits in itertools.product(["bits", "paper"], [24, 100]):
        couplings = np.random.default_rng(0).normal(size=(n_bits, n_bits))
        start = time.perf_counter()
        maximize(lambda x, c=couplings: x @ c @ x, n_bits, budget=1000, method=method)
        print(f"| {method} | {n_bits} | {time.perf_counter() - start:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["regret", "overhead"])
    {"regret": regret, "overhead": overhead}[parser.parse_args().measure]()
