"""A simulated stand-in for the paper's private cell individual offset data (Section 4.4).

Six masts stand on a ring, and each has an area of users around it. A design is one snapshot:

- offset[i, k]: the dB added to cell k's signal when a user in area i picks a cell (adjustable);
- traffic[i, j]: the Mbit/s asked for in area i, on the side that faces mast j;
- distance[i, k]: the metres from the users of area i to mast k;
- five antenna settings for each cell.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from romo_fast.tasks.task import Task, starts_by_bottom, without_extremes

CELLS = 6
LOGGED_ROWS = 100_000
LARGEST_OFFSET_DB = 8.0
RING_RADIUS_METRES = 500.0
FACING_ADVANTAGE_DB = 9.0  # a mast is this much stronger on the side of an area that faces it
FADING_DB = 3.0  # the scale of each user's Gumbel fading
NOISE_DBM = -95.0
ANTENNA_RANGES = {
    "power": (43.0, 46.0),  # dBm
    "tilt": (4.0, 8.0),  # degrees downward
    "height": (25.0, 40.0),  # metres
    "beamwidth": (10.0, 14.0),  # degrees, vertical
    "bandwidth": (15.0, 20.0),  # MHz
}

_PAIRS = [f"{area}_{cell}" for area, cell in product(range(CELLS), repeat=2)]
COLUMNS = [
    *(f"{name}_{pair}" for name in ("offset", "traffic", "distance") for pair in _PAIRS),
    *(f"{name}_{cell}" for name in ANTENNA_RANGES for cell in range(CELLS)),
]


def load(seed: int, data: Path | None = None) -> Task:
    """Random snapshots, less the 1,000 best and the 1,000 worst. It reads no `data`."""
    snapshots = draw_snapshots(np.random.default_rng(seed), LOGGED_ROWS + 2000)
    variances = cell_loads(snapshots).var(axis=1)
    kept = without_extremes(variances, 1000)
    best, worst = variances[kept].min(), variances[kept].max()

    def score(variance: np.ndarray) -> np.ndarray:
        return 100 * ((worst - variance) / (worst - best))

    scores = score(variances[kept])
    return Task(
        designs=pd.DataFrame(snapshots[kept], columns=COLUMNS, copy=False),
        scores=scores,
        fixed=COLUMNS[CELLS**2 :],
        starts=starts_by_bottom(scores, 256),
        truth=lambda designs: score(cell_loads(designs[COLUMNS].to_numpy()).var(axis=1)),
        budget=10,
        note="a simulated stand-in for private data: not comparable with the paper's scores",
    )


def draw_snapshots(random: np.random.Generator, count: int) -> np.ndarray:
    """Rows in the order of COLUMNS. Some areas are busier than others, and their users drift."""
    pairs = (count, CELLS, CELLS)
    areas = (count, CELLS, 1)
    offset = random.normal(0, 3, pairs).clip(-LARGEST_OFFSET_DB, LARGEST_OFFSET_DB)
    traffic = random.lognormal(0, 0.5, areas) * random.uniform(1.0, 4.0, pairs)
    masts = RING_RADIUS_METRES * np.exp(2j * np.pi * np.arange(CELLS) / CELLS)
    drift = random.uniform(200, 300, areas) * np.exp(1j * random.uniform(-0.5, 0.5, areas))
    users = masts[:, None] * (1 - drift / RING_RADIUS_METRES)  # toward the middle of the ring
    distance = np.abs(users - masts)
    antennas = [random.uniform(low, high, (count, CELLS)) for low, high in ANTENNA_RANGES.values()]
    groups = [offset, traffic, distance, *antennas]
    return np.hstack([group.reshape(count, -1) for group in groups], dtype=np.float32)


def cell_loads(snapshots: np.ndarray) -> np.ndarray:
    """The share of each cell's capacity that its users ask for, as rows × cells."""
    grids = snapshots.astype(np.float64).reshape(-1, len(COLUMNS) // CELLS, CELLS)
    offset, traffic, distance, antennas = np.split(grids, [CELLS, 2 * CELLS, 3 * CELLS], axis=1)
    power, tilt, height, beamwidth, bandwidth = np.split(antennas, len(ANTENNA_RANGES), axis=1)
    signal = power + antenna_gain(distance, tilt, height, beamwidth) - path_loss(distance)
    capacity = bandwidth * spectral_efficiency(signal)
    return (attached_traffic(signal + offset, traffic) / capacity).sum(axis=1)


def path_loss(distance: np.ndarray) -> np.ndarray:
    """The dB lost over `distance` metres in a town."""
    return 128.1 + 37.6 * np.log10(distance / 1000)


def antenna_gain(
    distance: np.ndarray, tilt: np.ndarray, height: np.ndarray, beamwidth: np.ndarray
) -> np.ndarray:
    """The gain in dB, which falls as the users lie further from the beam's axis."""
    off_axis = np.degrees(np.arctan2(height, distance)) - tilt
    return 15 - np.minimum(12 * (off_axis / beamwidth) ** 2, 20)


def spectral_efficiency(signal: np.ndarray) -> np.ndarray:
    """Shannon's bit/s/Hz, within a modem's range. The other cells transmit a fifth of the time."""
    received = 10 ** (signal / 10)
    interference = 0.2 * (received.sum(axis=-1, keepdims=True) - received)
    return np.log2(1 + received / (interference + 10 ** (NOISE_DBM / 10))).clip(1, 6)


def attached_traffic(strength: np.ndarray, traffic: np.ndarray) -> np.ndarray:
    """The traffic of area i that cell k serves, when every user picks the strongest cell.

    Under Gumbel fading, the share of users for whom a cell is strongest is exactly a softmax.
    """
    pull = np.exp((strength - strength.max(axis=-1, keepdims=True)) / FADING_DB)
    facing = np.exp(np.eye(CELLS) * FACING_ADVANTAGE_DB / FADING_DB)
    return pull * ((traffic / (pull @ facing)) @ facing)
