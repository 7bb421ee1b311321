"""Write network/: a week of a made-up mobile network's logs, and the rows of this moment.

Four sites have twelve cells each. A row is one site at one time: 132 offsets (`cio_i_j` sends
cell i's users toward cell j), 48 readings, and the `imbalance` of the cells' loads.
"""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

SITES, CELLS = ["north", "east", "south", "west"], np.arange(12)
SOURCES, TARGETS = np.array(list(permutations(CELLS, 2))).T
OFFSETS = [f"cio_{i}_{j}" for i, j in zip(SOURCES, TARGETS, strict=True)]
APART = np.minimum((SOURCES - TARGETS) % 12, (TARGETS - SOURCES) % 12)  # cells stand in a ring
OVERLAP = 0.3 / APART**3  # the share of a cell's users whom another can reach
BUSY = 1 + 0.6 * np.cos(np.pi / 2 * CELLS + np.arange(len(SITES))[:, None] / 2)


def snapshots(times: pd.DatetimeIndex, rng: np.random.Generator) -> pd.DataFrame:
    """Each site at each time, with random offsets."""
    rows = pd.MultiIndex.from_product([times, SITES], names=["time", "site"]).to_frame(index=False)
    daytime = 1 - 0.15 * np.cos(rows["time"].dt.hour.to_numpy()[:, None] * np.pi / 12)
    shape = len(rows), len(CELLS)
    traffic = 40 * daytime * np.tile(BUSY, (len(times), 1)) * rng.lognormal(0, 0.04, shape)
    readings = {
        "traffic": traffic,
        "users": 3 * traffic + rng.normal(0, 5, shape),
        "noise": rng.normal(-100, 2, shape),
        "power": rng.normal(43, 0.5, shape),
    }
    parts = [pd.DataFrame(v.round(1)).add_prefix(f"{name}_") for name, v in readings.items()]
    offsets = pd.DataFrame(rng.integers(-4, 5, (len(rows), len(OFFSETS))), columns=OFFSETS)
    return pd.concat([rows, offsets, *parts], axis=1)


def imbalance(rows: pd.DataFrame) -> np.ndarray:
    """The truth: the deviation of the cells' loads, in Mbit/s."""
    traffic = rows[[f"traffic_{cell}" for cell in CELLS]].to_numpy(float)
    moved = traffic[:, SOURCES] * OVERLAP / (1 + np.exp(-rows[OFFSETS].to_numpy(float) / 2))
    return (traffic + moved @ (np.eye(12)[TARGETS] - np.eye(12)[SOURCES])).std(axis=1)


def measured(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return rows.assign(imbalance=(imbalance(rows) + rng.normal(0, 0.2, len(rows))).round(2))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    Path("network/logs").mkdir(parents=True, exist_ok=True)
    for day in pd.date_range("2026-03-01", periods=7):
        log = measured(snapshots(pd.date_range(day, periods=96, freq="15min"), rng), rng)
        log.to_csv(f"network/logs/{day:%Y-%m-%d}.csv", index=False)
    now = snapshots(pd.date_range("2026-03-08", periods=4, freq="15min"), rng)
    now.to_csv("network/now.csv", index=False)
