"""Further problems for `score`. `VARIED` had a part in shaping the default, and `UNSEEN` had none.

python -m benchmarks.quality.others [PROBLEM ...] [--methods romo_fast trees copy] [--seeds 3]
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import romo_fast as rf
from benchmarks.cases import DATA
from benchmarks.quality.problems import (
    Problem,
    binding,
    designs,
    from_full_table,
    plant,
    reactions,
    sparse_log,
)
from benchmarks.quality.score import main


def _worst(log: pd.DataFrame, count: int) -> pd.DataFrame:
    return designs(log.nsmallest(count, "score"))


def suzuki(seed: int) -> Problem:
    inputs = ["Reactant_1_Name", "Reactant_2_Name", "Ligand_Short_Hand", "Reagent_1_Short_Hand"]
    table = rf.read_table(DATA / "aap9112_Data_File_S1.xlsx")
    solvent = table["Solvent_1_Short_Hand"].str[:3]
    table = table[inputs].assign(solvent=solvent, score=table["Product_Yield_PCT_Area_UV"])
    return from_full_table(table, sparse_log(table, 800, seed), inputs[:2], 64)


def _formula(
    x: np.ndarray,
    conditions: int,
    score: Callable[[Tensor], Tensor],
    noise: float,
    rng: np.random.Generator,
    best: Callable[[np.ndarray], np.ndarray] | None = None,
    hidden_share: float = 0.0,
) -> Problem:
    """The last columns of x are conditions. Without `best`, the ceiling is found by ascending the
    formula within the logged ranges, from many starts."""
    names = [f"x{i}" for i in range(x.shape[1])]
    unit = 10.0 ** rng.uniform(-2, 3, len(names))
    offset = unit * rng.uniform(0, 50, len(names))

    def plain(designs: pd.DataFrame) -> np.ndarray:
        return (designs[names].to_numpy() - offset) / unit

    def truth(designs: pd.DataFrame) -> np.ndarray:
        return score(torch.tensor(plain(designs))).numpy()

    log = pd.DataFrame(x * unit + offset, columns=names)
    log = pd.concat(
        [log, pd.Series(truth(log) + noise * rng.normal(size=len(x)), name="score")], axis=1
    )
    log = log[log["score"] <= log["score"].quantile(1 - hidden_share)]
    starts = (
        _worst(log, len(log) // 4)
        .sample(min(48, len(log) // 4), random_state=0)
        .reset_index(drop=True)
    )
    ceiling = (
        best(plain(starts)) if best else _ascended(score, plain(starts), plain(log), conditions)
    )
    return Problem(log, names[-conditions:], starts, truth, ceiling)


def _ascended(
    score: Callable[[Tensor], Tensor], starts: np.ndarray, log: np.ndarray, conditions: int
) -> np.ndarray:
    given = torch.tensor(starts[:, -conditions:]).repeat_interleave(20, 0)
    low, high = (torch.tensor(end[:-conditions]) for end in (log.min(0), log.max(0)))
    free = torch.tensor(log[:20, :-conditions]).repeat(len(starts), 1).requires_grad_()
    for size in np.geomspace(0.1, 0.001, 200):
        values = score(torch.cat([free, given], 1))
        uphill = torch.autograd.grad(values.sum(), free)[0].sign()
        free = (free + size * (high - low) * uphill).clamp(low, high).detach().requires_grad_()
    return values.detach().view(len(starts), -1).amax(1).numpy()


def sheet(
    seed: int, rows: int = 1500, width: int = 400, rank: int = 6, curved: bool = False
) -> Problem:
    """Many columns that move together. Leaving their sheet is costly, which no row shows."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(width, 2 * rank)))[0].T
    peak, drift = rng.choice([-0.8, 0.8], rank), 0.6 * rng.normal(size=(2, rank))

    def embed(z: Tensor) -> Tensor:
        return torch.cat([z, curved * (z * z.roll(1, 1))], 1) @ torch.tensor(axes)

    def score(x: Tensor) -> Tensor:
        z = x[:, :width] @ torch.tensor(axes[:rank].T)
        missed = z - torch.tensor(peak) - x[:, width:] @ torch.tensor(drift)
        return (-missed.square().sum(1) / 8 - (x[:, :width] - embed(z)).square().sum(1) / 2).exp()

    x = embed(torch.tensor(rng.normal(size=(rows, rank)))).numpy() + 0.005 * rng.normal(
        size=(rows, width)
    )
    return _formula(
        np.hstack([x, rng.uniform(-1, 1, (rows, 2))]),
        2,
        score,
        0,
        rng,
        lambda x: np.ones(len(x)),
        0.1,
    )


def needles(seed: int, rows: int = 800, width: int = 80) -> Problem:
    """Five of many independent columns matter."""
    rng = np.random.default_rng(seed)
    peak = torch.tensor(rng.uniform(-0.6, 0.6, 4))

    def score(x: Tensor) -> Tensor:
        return -(x[:, :4] - peak - 0.4 * x[:, -1:]).square().sum(1)

    return _formula(rng.uniform(-1, 1, (rows, width)), 3, score, 0.2, rng)


def bumps(seed: int, rows: int = 600, width: int = 5, noise: float = 0.05) -> Problem:
    """Several local optima, with the best twentieth of the log withheld."""
    rng = np.random.default_rng(seed)
    centres, heights = (
        torch.tensor(rng.uniform(0.1, 0.9, (6, width))),
        torch.tensor(rng.uniform(0.5, 1.5, 6)),
    )
    sharpness = torch.tensor(rng.uniform(5, 60, (6, width)) / width)

    def score(x: Tensor) -> Tensor:
        return (-((x[:, None] - centres).square() * sharpness).sum(2)).exp() @ heights

    return _formula(rng.random((rows, width)), 1, score, noise, rng, hidden_share=0.05)


def dirty(seed: int) -> Problem:
    """A heavy-tailed target with gross errors, and inputs with gaps and spikes."""
    problem, rng = plant(seed, 1500, 4, 4), np.random.default_rng(seed + 1)
    log = problem.log.assign(score=np.exp(1.5 * problem.log["score"]))
    log.loc[rng.random(len(log)) < 0.01, "score"] *= 1000
    for name in log.columns[:-1]:
        log.loc[rng.random(len(log)) < 0.03, name] = np.nan
        log.loc[rng.random(len(log)) < 0.002, name] *= 100

    def truth(designs: pd.DataFrame) -> np.ndarray:
        return np.exp(1.5 * problem.truth(designs))

    return Problem(log, problem.fixed, problem.starts, truth, np.exp(1.5 * problem.ceiling))


def recipe(seed: int, rows: int = 700) -> Problem:
    """Mixed kinds: the best temperature and time depend on the catalyst and the substrate."""
    rng = np.random.default_rng(seed)
    fit = rng.normal(size=(1, 6)) * 0.5 + rng.normal(size=(4, 6)) * 0.4
    warmest, longest = rng.uniform(50, 110, 6), rng.integers(5, 20, 4)

    def truth(d: pd.DataFrame) -> np.ndarray:
        s, c = (d[name].str[1].astype(int).to_numpy() for name in ("substrate", "catalyst"))
        missed = ((d["temp"] - warmest[c]) / 30) ** 2 + ((d["hours"] - longest[s]) / 10) ** 2
        return (fit[s, c] - missed + 0.4 * (d["stirred"] == (s % 2 == 0))).to_numpy()

    log = pd.DataFrame(
        {
            "substrate": [f"s{i}" for i in rng.integers(4, size=rows)],
            "catalyst": [f"c{i}" for i in rng.integers(6, size=rows)],
            "temp": rng.uniform(40, 120, rows),
            "hours": rng.integers(1, 25, rows),
            "stirred": rng.random(rows) < 0.5,
        }
    )
    log["score"] = truth(log) + 0.2 * rng.normal(size=rows)
    starts = _worst(log, 48)
    return Problem(
        log, ["substrate"], starts, truth, fit.max(1)[starts["substrate"].str[1].astype(int)] + 0.4
    )


def protein(seed: int, rows: int = 2000, length: int = 12) -> Problem:
    """Mutants of one sequence, with additive effects that saturate. The first letter is fixed."""
    rng = np.random.default_rng(seed)
    alphabet, effects = pd.Index(list("ACDEFGHIKL")), rng.normal(-0.3, 0.6, (length, 10))
    effects[:, 0] = 0
    codes = rng.integers(1, 10, (rows, length)) * (rng.random((rows, length)) < 0.3)

    def truth(d: pd.DataFrame) -> np.ndarray:
        return np.tanh(sum(effects[i, alphabet.get_indexer(d[f"p{i}"])] for i in range(length)) / 4)

    log = pd.DataFrame(alphabet.to_numpy()[codes]).add_prefix("p")
    log["score"] = truth(log) + 0.1 * rng.normal(size=rows)
    starts = _worst(log, 32)
    best = effects[0, alphabet.get_indexer(starts["p0"])] + effects[1:].max(1).sum()
    return Problem(log, ["p0"], starts, truth, np.tanh(best / 4))


def valley(seed: int, rows: int = 1000) -> Problem:
    """Rosenbrock's curved valley, as a cost that spans orders of magnitude."""
    rng = np.random.default_rng(seed)

    def score(x: Tensor) -> Tensor:
        return -(10 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1).log1p()

    return _formula(rng.uniform(-1.5, 1.5, (rows, 6)), 1, score, 0.1, rng)


def regimes(seed: int, rows: int = 2000) -> Problem:
    """A plant that runs in a few modes, and fails between them."""
    rng = np.random.default_rng(seed)
    modes, slopes = (
        torch.tensor(2 * rng.normal(size=(5, 10))),
        torch.tensor(0.3 * rng.normal(size=(5, 10))),
    )
    levels = torch.tensor(rng.normal(size=5))

    def score(x: Tensor) -> Tensor:
        away = x[:, None, :10] - modes
        local = (
            levels
            + (away * slopes).sum(2) * (1 + 0.5 * x[:, 10:11])
            - (away.square().sum(2) / 4) ** 2
        )
        return local.amax(1) + x[:, 11]

    x = modes.numpy()[rng.integers(5, size=rows)] + 0.3 * rng.normal(size=(rows, 10))
    return _formula(np.hstack([x, rng.uniform(-1, 1, (rows, 2))]), 2, score, 0.1, rng)


Maker = Callable[[int], Problem]
VARIED: dict[str, Maker] = {
    "sparse_binding": lambda seed: binding(
        DATA / "SIX6_REF_R1_8mers.txt", ["p0", "p7"], 5000, seed
    ),
    "small_plant": lambda seed: plant(seed, 500, 5, 5),
    "curved_sheet": lambda seed: sheet(seed, 2000, 30, 3, curved=True),
    "needles": needles,
    "bumps": bumps,
    "sixty_rows": lambda seed: bumps(seed, 60, 3),
    "dirty": dirty,
    "recipe": recipe,
    "protein": protein,
}
UNSEEN: dict[str, Maker] = {
    "suzuki": suzuki,
    "valley": valley,
    "regimes": regimes,
    "wider_plant": lambda seed: plant(seed, 10_000, 16, 24),
    "noisy_bumps": lambda seed: bumps(seed, 3000, 8, 0.2),
    "by_solvent": lambda seed: reactions(
        DATA / "edbo_direct_arylation.csv", ["Solvent_SMILES"], 150, seed
    ),
}


if __name__ == "__main__":
    main(VARIED | UNSEEN)
