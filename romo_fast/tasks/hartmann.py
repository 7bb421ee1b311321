"""The three-dimensional Hartmann function (Section 4.3), with its last coordinate fixed."""

from pathlib import Path

import numpy as np
import pandas as pd

from romo_fast.tasks.task import Task, starts_by_bin, without_extremes

COLUMNS = ["x0", "x1", "x2"]

# α, A and P of Appendix B.1.
HEIGHTS = (1.0, 1.2, 3.0, 3.2)
SHARPNESS = ((3.0, 10, 30), (0.1, 10, 35), (3.0, 10, 30), (0.1, 10, 35))
CENTRES = (
    (0.3689, 0.1170, 0.2673),
    (0.4699, 0.4387, 0.7470),
    (0.1091, 0.8732, 0.5547),
    (0.0381, 0.5743, 0.8828),
)


def load(seed: int, data: Path | None = None) -> Task:
    """12,000 uniform points, less the 1,000 best and the 1,000 worst. It reads no `data`."""
    points = pd.DataFrame(np.random.default_rng(seed).random((12_000, 3)), columns=COLUMNS)
    designs = points.iloc[without_extremes(truth(points), 1000)].reset_index(drop=True)
    scores = truth(designs)
    starts = starts_by_bin(scores, designs["x2"].to_numpy(), bins=50, count=2)
    return Task(designs, scores, fixed=["x2"], starts=starts, truth=truth, budget=1)


def truth(designs: pd.DataFrame) -> np.ndarray:
    """f(x) = Σᵢ αᵢ exp(−Σⱼ Aᵢⱼ (xⱼ − Pᵢⱼ)²)."""
    points = designs[COLUMNS].to_numpy(np.float64)
    bumps = zip(HEIGHTS, SHARPNESS, CENTRES, strict=True)
    return np.sum([alpha * np.exp(-np.square(points - p) @ a) for alpha, a, p in bumps], axis=0)
