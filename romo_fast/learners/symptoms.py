"""What an outcome's values give away: failed runs, the ends of its range, and drift."""

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners.learner import Observations
from romo_fast.learners.quirks import GRID_LEVELS

PENALTY_GAP = 10  # times the range of the better values: what lies beyond is no measurement
BLUNDER_GAP = 1000  # the same, on the good side, where a rare hit may lie far out
FEWEST_MEASURED = 5  # distinct values, to have a range at all
NEAR_END, PILED = 0.05, 0.07  # within this share of the range lies this share of the rows
FEWEST_PILED, TIED = 3, 0.02  # rows; and the share that must have exactly the last value
WHOLES, NEARLY_WHOLE = (1.0, 100.0), 0.8  # a share or a percentage, and how near it must come
DRIFT_CORRELATION, DRIFT_EVIDENCE = 0.1, 3.5  # of adjacent residuals; in standard errors
REGRESSED_ROWS, REGRESSED_WIDTH = 20_000, 256
LEAP = 0.5  # of the usual distance between two rows: a longer step begins another path
FEWEST_LEAPS, PATH_SAMPLE = 4, 256  # to judge what happens at them; and rows, to judge the paths
BREAK = 10.0  # times the usual squared step of the score, and so no continuation of it


def failures(values: np.ndarray, sign: int) -> np.ndarray:
    """Which values are infinitely bad, or penalties far beyond all the others."""
    return _beyond_a_gap(-sign * values, PENALTY_GAP)


def blunders(values: np.ndarray, sign: int) -> np.ndarray:
    """Which values are too good to have been measured."""
    return _beyond_a_gap(sign * values, BLUNDER_GAP)


def _beyond_a_gap(values: np.ndarray, gap: float) -> np.ndarray:
    """Upwards. Those beyond must be the fewer, or all alike."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    halves, below = distinct / 2, np.arange(1, len(distinct))  # halves, so that nothing overflows
    wide = np.diff(halves) / gap > halves[:-1] - halves[:1]
    wide &= (2 * counts.cumsum()[:-1] >= counts.sum()) | (below == len(distinct) - 1)
    ends = distinct[:-1][wide & (below >= FEWEST_MEASURED)]
    return (values > ends[0]) if len(ends) else values == np.inf


def possible_range(values: np.ndarray) -> tuple[float, float]:
    """The ends at which the values pile up; infinite where they do not.

    What piles up at 0 and comes near 1 or 100 is taken for a share or a percentage.
    """
    floor, ceiling = _end(values, (0.0,)), -_end(-values, (0.0, *(-w for w in WHOLES))) + 0.0
    wholes = [whole for whole in WHOLES if NEARLY_WHOLE * whole < values.max() <= whole]
    return floor, wholes[0] if floor == 0 and wholes and ceiling == np.inf else ceiling


def _end(values: np.ndarray, round_ends: tuple[float, ...]) -> float:
    """The lower one: a round number just below a pile, or a value that is logged repeatedly."""
    distinct, counts = np.unique(values, return_counts=True)
    enough, near = max(FEWEST_PILED, PILED * len(values)), NEAR_END * float(np.ptp(values))
    for end in round_ends:
        if end <= distinct[0] and (values <= end + near).sum() >= enough:
            return end
    piled = counts[0] >= max(
        FEWEST_PILED, TIED * len(values), 2 * np.median(counts), 2 * counts[1:2].sum()
    )
    return float(distinct[0]) if piled else -np.inf


def drifts(rows: Observations) -> bool:
    """Whether what a regression leaves of one row's score tells of the next row's.

    It also does in a table that was sorted, written out as a grid, or made of separate paths, and
    that is no drift.
    """
    x, y = rows.projection(rows.features[:REGRESSED_ROWS]), rows.scores[:REGRESSED_ROWS]
    if x.shape[1] <= REGRESSED_WIDTH and _separate_paths(x, y):
        return False
    if x.shape[1] <= min(REGRESSED_WIDTH, len(x) / 2):
        x = torch.nn.functional.pad(x.double(), (0, 1), value=1)
        gram = x.T @ x
        gram.diagonal().add_(1e-3)
        y = y - x @ torch.linalg.solve(gram, x.T @ y)
    if not _persists(y):
        return False
    table = np.column_stack([rows.designs[:REGRESSED_ROWS], rows.scores[:REGRESSED_ROWS]])
    steps = np.diff(table, axis=0)
    monotone, runs = ~((steps > 0).any(0) & (steps < 0).any(0)), 1 + (steps != 0).sum(0)
    if monotone[-1] or (monotone & (runs > GRID_LEVELS)).any():
        return False
    levels = 1 + (np.diff(np.sort(table[:, :-1], 0), axis=0) != 0).sum(0)
    return not (levels.max() <= GRID_LEVELS and ((levels == runs[:-1]) & (levels > 1)).any())


def _persists(y: Tensor) -> bool:
    correlation = float(y[1:] @ y[:-1] / (y @ y + 1e-12 * len(y)))
    return correlation >= max(DRIFT_CORRELATION, DRIFT_EVIDENCE / len(y) ** 0.5)


def _separate_paths(x: Tensor, y: Tensor) -> bool:
    """As several runs of an optimizer leave: the score moves along each path, and breaks off where
    the design leaps to the next. Drift would carry over a leap.

    Paths that meet are not separate: they can be checked against each other, which is safer.
    """
    far = LEAP * (2 * x.var(0).sum()).sqrt()
    leaps, steps = x.diff(dim=0).norm(dim=1) > far, y.diff().square()
    if leaps.sum() < FEWEST_LEAPS or not steps[leaps].median() > BREAK * steps[~leaps].median():
        return False
    path = torch.nn.functional.pad(leaps.cumsum(0), (1, 0))
    some = slice(None, None, 1 + len(x) // PATH_SAMPLE)
    to_others = torch.cdist(x[some], x).masked_fill_(path[some, None] == path, torch.inf).amin(1)
    along = y - (path.bincount(y) / path.bincount())[path]
    return bool(to_others.median() > far) and _persists(along)
