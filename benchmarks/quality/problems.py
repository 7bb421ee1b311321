"""Problems with a known true score, for judging suggested designs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cases import DATA


@dataclass
class Problem:
    log: pd.DataFrame  # all that a method may see; the column "score" is maximised
    fixed: list[str]
    starts: pd.DataFrame  # the poor designs to improve, without "score"
    truth: Callable[[pd.DataFrame], np.ndarray]
    ceiling: np.ndarray  # the best true score that each start's fixed columns allow

    def share_of_gain(self, suggested: pd.DataFrame) -> float:
        """0 for no better than the starts, 1 for the true optimum of every start."""
        suggested = suggested[list(self.starts)].reset_index(drop=True)
        if not suggested[self.fixed].equals(self.starts[self.fixed]):
            raise AssertionError("a fixed column changed, in value or in dtype")
        numbers = suggested.select_dtypes("number")
        logged = self.log[numbers.columns]
        if not ((numbers >= logged.min()) & (numbers <= logged.max())).all(axis=None):
            raise AssertionError("a value is missing, or outside the logged range")
        start = self.truth(self.starts).mean()
        return float((self.truth(suggested).mean() - start) / (self.ceiling.mean() - start))


def designs(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns="score").reset_index(drop=True)


def from_full_table(full: pd.DataFrame, log: pd.DataFrame, fixed: list[str], n: int) -> Problem:
    """A measured grid is its own oracle; an unmeasured design scores the minimum."""
    columns = list(designs(full))
    scores = full.groupby(columns, as_index=False)["score"].mean()
    levels = {c: np.unique(full[c]) for c in columns if pd.api.types.is_numeric_dtype(full[c])}

    def truth(rows: pd.DataFrame) -> np.ndarray:
        nearest = {c: v[np.abs(rows[[c]].to_numpy() - v).argmin(1)] for c, v in levels.items()}
        found = rows[columns].assign(**nearest).merge(scores, how="left", on=columns)
        return found["score"].fillna(full["score"].min()).to_numpy()

    starts = designs(log.nsmallest(n, "score"))
    best = scores.groupby(fixed, as_index=False)["score"].max()
    ceiling = starts.merge(best, how="left", on=fixed)["score"].to_numpy()
    return Problem(log.reset_index(drop=True), fixed, starts, truth, ceiling)


def sparse_log(full: pd.DataFrame, rows: int, seed: int) -> pd.DataFrame:
    """A random sample from which the best tenth is absent."""
    return full[full["score"] <= full["score"].quantile(0.9)].sample(rows, random_state=seed)


def binding(path: Path, fixed: list[str], sample: int | None = None, seed: int = 0) -> Problem:
    """The log is the lower half of all sequences, as in Design-Bench, or a sparse sample."""
    raw = pd.read_csv(path, sep="\t")
    full = pd.DataFrame(map(list, [*raw.iloc[:, 0], *raw.iloc[:, 1]])).add_prefix("p")
    e = np.tile(raw["E-score"], 2)
    full["score"] = (e - e.min()) / np.ptp(e)
    lower_half = full[full["score"] <= full["score"].median()]
    log = sparse_log(full, sample, seed) if sample else lower_half
    return from_full_table(full, log, fixed, 128)


def reactions(path: Path, fixed: list[str], rows: int, seed: int) -> Problem:
    full = pd.read_csv(path).drop(columns="entry").rename(columns={"yield": "score"})
    return from_full_table(full, sparse_log(full, rows, seed), fixed, 64)


def hartmann3(seed: int) -> Problem:
    alpha = np.array([1.0, 1.2, 3.0, 3.2])
    a = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    p = 1e-4 * np.array(
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    )

    def truth(rows: pd.DataFrame) -> np.ndarray:
        x = rows[["x0", "x1", "x2"]].to_numpy()
        return np.exp(-(a * (x[:, None] - p) ** 2).sum(-1)) @ alpha

    log = pd.DataFrame(np.random.default_rng(seed).random((12_000, 3))).add_prefix("x")
    log = log.assign(score=truth(log)).sort_values("score").iloc[1000:-1000]
    starts = designs(log.groupby((log["x2"] * 50).astype(int)).head(2))
    axis = np.linspace(0, 1, 101)
    grid = pd.DataFrame({"x0": np.repeat(axis, 101), "x1": np.tile(axis, 101)})
    ceiling = np.array([truth(grid.assign(x2=z)).max() for z in starts["x2"]])
    return Problem(log.sample(frac=1, random_state=seed), ["x2"], starts, truth, ceiling)


def plant(seed: int, rows: int = 4000, knobs: int = 8, conditions: int = 12) -> Problem:
    """A noisy process log in mixed units. The best settings depend on the conditions,
    and the logged settings follow a biased rule, so they cover only a thin band."""
    rng = np.random.default_rng(seed)
    tilt = rng.normal(size=(conditions, knobs)) / np.sqrt(conditions)
    mix = rng.normal(size=(knobs, knobs)) / np.sqrt(knobs)
    unit = 10.0 ** rng.uniform(-2, 3, knobs + conditions)
    offset = unit * rng.uniform(0, 50, knobs + conditions)
    names = [f"knob{i}" for i in range(knobs)] + [f"cond{i}" for i in range(conditions)]

    def unavoidable(c: np.ndarray) -> np.ndarray:
        return np.sin(c[:, 0]) + 0.3 * c[:, 1] * c[:, 2]

    def split(table: pd.DataFrame) -> list[np.ndarray]:
        return np.hsplit((table[names].to_numpy() - offset) / unit, [knobs])

    def truth(table: pd.DataFrame) -> np.ndarray:
        u, c = split(table)
        return unavoidable(c) - np.log1p(((u - 2 * np.tanh(c @ tilt)) @ mix) ** 2).sum(1)

    c = rng.normal(size=(rows, conditions))
    u = c @ tilt + 0.4 * rng.normal(size=knobs) + 0.5 * rng.normal(size=(rows, knobs))
    log = pd.DataFrame(np.hstack([u, c]) * unit + offset, columns=names)
    log["score"] = truth(log) + 0.2 * rng.normal(size=rows)
    starts = designs(log.nsmallest(rows // 4, "score").sample(64, random_state=seed))
    return Problem(log, names[knobs:], starts, truth, unavoidable(split(starts)[1]))


def thin_sheet(seed: int, rows: int = 1500, width: int = 400, rank: int = 6) -> Problem:
    """Many columns that move together, and two conditions that shift the peak. Designs
    that leave the sheet score badly, and nothing in the log shows it."""
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=(width, rank)))[0].T
    centre = rng.choice([-0.8, 0.8], rank)
    shift = rng.normal(size=(2, rank)) * 0.6
    names, conditions = [f"w{i}" for i in range(width)], ["load", "wear"]

    def truth(table: pd.DataFrame) -> np.ndarray:
        x = table[names].to_numpy()
        z = x @ basis.T
        peak = centre + table[conditions].to_numpy() @ shift
        return np.exp(-((z - peak) ** 2).sum(1) / 8 - ((x - z @ basis) ** 2).sum(1) / 2)

    x = rng.normal(size=(rows, rank)) @ basis + 0.005 * rng.normal(size=(rows, width))
    log = pd.DataFrame(np.hstack([x, rng.uniform(-1, 1, (rows, 2))]), columns=names + conditions)
    log = pd.concat([log, pd.Series(truth(log), name="score")], axis=1)
    log = log.nsmallest(int(rows * 0.9), "score").sample(frac=1, random_state=seed)
    return Problem(log, conditions, designs(log.nsmallest(32, "score")), truth, np.ones(32))


PROBLEMS: dict[str, Callable[[int], Problem]] = {
    "hartmann3": hartmann3,
    "tfbind8": lambda seed: binding(DATA / "SIX6_REF_R1_8mers.txt", ["p7"]),
    "arylation": lambda seed: reactions(
        DATA / "edbo_direct_arylation.csv", ["Base_SMILES", "Temp_C"], 300, seed
    ),
    "amination": lambda seed: reactions(
        DATA / "edbo_aryl_amination.csv", ["Aryl_halide_SMILES"], 600, seed
    ),
    "plant": plant,
    "thin_sheet": thin_sheet,
}
