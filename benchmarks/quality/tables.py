"""Measured tables that hold nearly every design, so each is its own oracle."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from benchmarks.quality.problems import DATA


@dataclass
class Table:
    read: Callable[[], pd.DataFrame]  # the inputs and the outcomes
    outcomes: dict[str, int]  # +1 to maximise, -1 to minimise; the first is the objective
    given: list[str]
    sizes: tuple[int, int]  # of a small log and a larger one

    @cached_property
    def full(self) -> pd.DataFrame:
        raw = self.read().dropna()
        return raw.groupby([c for c in raw if c not in self.outcomes], as_index=False).mean()

    @cached_property
    def inputs(self) -> list[str]:
        return [c for c in self.full if c not in self.outcomes]

    @cached_property
    def context(self) -> np.ndarray:
        """Numbers each design's combination of the given columns."""
        return self.full.groupby(self.given).ngroup().to_numpy()

    @cached_property
    def _lookup(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(self.full[self.inputs])

    def signed(self, which: int = 0) -> np.ndarray:
        """An outcome of every design, turned so that more is better."""
        name, sign = list(self.outcomes.items())[which]
        return sign * self.full[name].to_numpy()

    def goal(self) -> dict[str, str]:
        name, sign = next(iter(self.outcomes.items()))
        return {"maximize" if sign > 0 else "minimize": name}

    def sample(self, rows: int, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).choice(len(self.full), rows, replace=False)

    def log(self, at: np.ndarray, outcomes: int = 1) -> pd.DataFrame:
        columns = self.inputs + list(self.outcomes)[:outcomes]
        return self.full.loc[at, columns].reset_index(drop=True)

    def levels(self, columns: list[str]) -> dict[str, list]:
        return {c: np.unique(self.full[c]).tolist() for c in columns}

    def numeric_levels(self) -> dict[str, list]:
        numbers = self.full[self.inputs].select_dtypes("number")
        return self.levels([c for c in numbers if c not in self.given])

    def find(self, designs: pd.DataFrame) -> np.ndarray:
        """Each design's row in `full`, or -1 if it was never measured."""
        designs = designs[self.inputs].astype(self.full[self.inputs].dtypes)
        return self._lookup.get_indexer(pd.MultiIndex.from_frame(designs))

    @cached_property
    def features(self) -> np.ndarray:
        """For the peers: numbers scaled to 0..1, and one-hot categories."""
        parts = []
        for _, column in self.full[self.inputs].items():
            if pd.api.types.is_numeric_dtype(column):
                parts.append(((column - column.min()) / np.ptp(column)).to_frame())
            else:
                parts.append(pd.get_dummies(column, drop_first=column.nunique() == 2))
        return np.hstack(parts).astype(float)


def _file(name: str, without: tuple[str, ...] = ()) -> Callable[[], pd.DataFrame]:
    return lambda: pd.read_csv(DATA / "measured" / f"{name}.csv").drop(columns=list(without))


def _amination() -> pd.DataFrame:
    return pd.read_csv(DATA / "edbo_aryl_amination.csv").drop(columns="entry")


STORM, SITES = ["Spouts", "Spout_wait"], ["pos1", "pos2"]
TABLES = {
    "arylation": Table(
        _file("arylation_yield_cost"), {"yield": 1, "cost": -1}, ["solvent"], (30, 120)
    ),
    "amination": Table(_amination, {"yield": 1}, ["Aryl_halide_SMILES"], (90, 360)),
    "fullerenes": Table(_file("fullerenes_flow"), {"product": 1}, ["temperature"], (15, 50)),
    "storm": Table(_file("storm_stream"), {"Throughput": 1, "Latency": -1}, STORM, (40, 200)),
    "llvm": Table(
        _file("llvm_flags", ("Cpu",)), {"Performance": -1}, ["ipsccp", "basicaa"], (24, 100)
    ),
    "red": Table(_file("fluorescence_red_blue"), {"red": 1, "blue": 1}, SITES, (48, 192)),
    "blue": Table(_file("fluorescence_red_blue", ("red",)), {"blue": 1}, SITES, (24, 96)),
    "pard": Table(
        _file("pard_specificity"), {"fitness_ParD3": 1, "fitness_ParD2": -1}, ["pos1"], (96, 384)
    ),
    "trpb": Table(_file("trpb4"), {"fitness": 1}, ["pos1"], (192, 768)),
}
