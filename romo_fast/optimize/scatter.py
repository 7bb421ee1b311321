"""Feasible designs, spread evenly over a region."""

import math
from dataclasses import replace

import numpy as np
import torch

from romo_fast.optimize.pieces import draw_pieces
from romo_fast.optimize.polytope import Polytope
from romo_fast.optimize.repair import settle
from romo_fast.space import Region, Space
from romo_fast.space.space import fingerprints

FARTHEST = 1e15  # stands in for an open bound
MOST_PIECES = 200  # of a region with rules, over which designs are shared out
NEAR_AND_FAR = 0.02, 0.6  # the least and greatest share of the way from a centre
REJECTION = 8  # times as many are drawn where a constraint may refuse some


def scattered(row: Region, space: Space, count: int, seed: int = 0) -> np.ndarray:
    """Up to `count` distinct designs for a region of one row, from a Sobol sequence."""
    if row.rules:
        return _by_pieces(row, space, count, seed)
    drawn = _drawn(row, space, count * (REJECTION if len(row.matrix) else 1), seed)
    many = row[[0] * len(drawn)]
    if len(row.matrix):  # those that fit come first, and the others move to the nearest that do
        drawn = drawn[np.argsort(~many.meets_linear(many.snap(drawn)), kind="stable")[:count]]
        many = row[[0] * len(drawn)]
        drawn = _projected(many, space.straightened(), drawn)
    return _distinct(row, settle(many, many.leave_gaps(drawn)))


def around(
    row: Region, centres: np.ndarray, spread: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Both kinds of design, and as many again that lie some way from a centre to a spread one."""
    near = centres[rng.integers(len(centres), size=len(spread))]
    shares = np.geomspace(*NEAR_AND_FAR, len(spread))[:, None]
    jumping = np.isin(np.arange(len(row.free)), list(row.levels)) & ~row.coupled
    jumps = rng.random(spread.shape) < np.maximum(shares, 1 / max(jumping.sum(), 2))
    between = np.where(jumping, np.where(jumps, spread, near), near + shares * (spread - near))
    rows = row[[0] * len(spread)]
    between = settle(rows, rows.leave_gaps(np.where(between == between, between, spread)))
    return _distinct(row, np.vstack([centres, between, spread]))


def enumerated(row: Region, most: int) -> np.ndarray | None:
    """Every design of a region of one row; None if there may be more than `most`."""
    options = [_options(row, column, most) for column in range(len(row.free))]
    if math.prod(len(values) if len(values) else math.inf for values in options) > most:
        return None
    designs = np.empty((math.prod(map(len, options)), len(options)))
    places = np.arange(len(designs))
    for column, values in enumerate(options):
        places, digits = np.divmod(places, len(values))
        designs[:, column] = values[digits]
    return _distinct(row, designs)


def distinct_rows(designs: np.ndarray) -> np.ndarray:
    """The position of each distinct design's first copy, in order."""
    return np.sort(np.unique(fingerprints(designs), return_index=True)[1])


def _options(row: Region, column: int, most: int) -> np.ndarray:
    """A column's values, or none if there are more than `most`."""
    low, high = row.low[0, column], row.high[0, column]
    if not row.free[column] or row.pinned[0, column]:
        return row.own[0, [column]]
    if column in row.levels:
        return row.levels[column][row.allowed(column)[0]]
    if not row.stepped[column] or (high - low) / row.grid[column] > most:
        return np.array([low] if low == high else [])
    designs = row.own.repeat(int((high - low) / row.grid[column]) + 2, 0)
    designs[:, column] = low + row.grid[column] * (np.arange(len(designs)) - 0.25)
    return np.unique(row[[0] * len(designs)].snap(designs)[:, column])


def _drawn(rows: Region, space: Space, count: int, seed: int) -> np.ndarray:
    """Uniform within the bounds, on each column's own scale. There is one row, or `count`."""
    from scipy.stats import qmc  # slow to load, and seldom needed

    shares = np.zeros((count, len(rows.free)))
    sequence = qmc.Sobol(int(rows.free.sum()), rng=seed).random_base2((count - 1).bit_length())
    shares[:, rows.free] = sequence[:count]
    half, bend = rows.stepped * rows.grid / 2, np.where(space.bend > 0, space.bend, 1)
    ends = np.stack([rows.low - half, rows.high + half]).clip(-FARTHEST, FARTHEST)
    low, high = np.where(space.bend > 0, np.arcsinh(ends / bend), ends)
    designs = low + (high - low) * shares
    bent = space.bend > 0
    designs[:, bent] = np.sinh(designs[:, bent]) * bend[bent]
    for column, levels in rows.levels.items():
        ranks = rows.allowed(column).cumsum(1)
        designs[:, column] = levels[(ranks > shares[:, [column]] * ranks[:, -1:]).argmax(1)]
    return np.where(rows.free, designs.clip(rows.low, rows.high), rows.own)


def _projected(rows: Region, space: Space, designs: np.ndarray) -> np.ndarray:
    space = space.scaled_to(
        np.vstack([designs, rows.low[:1], rows.high[:1]]).clip(-FARTHEST, FARTHEST)
    )
    x = Polytope.of(rows, space).project(space.standardize(torch.from_numpy(designs)).nan_to_num())
    moved = designs.copy()
    moved[:, space.numeric] = space.restore(x).numpy()
    return np.where(rows.coupled, moved, designs)


def _by_pieces(row: Region, space: Space, count: int, seed: int) -> np.ndarray:
    """Those that keep the rules by chance, if they are enough; or else some from each piece."""
    free = scattered(replace(row, rules=()), space, REJECTION * count, seed)
    if len(lucky := _distinct(row, free)) >= count:
        return lucky[:count]
    pieces = draw_pieces(row, free[None], np.zeros_like(row.own), min(MOST_PIECES, count))[0]
    rows = pieces[np.arange(2 * count) % len(pieces.own)]
    drawn = _drawn(rows, space, 2 * count, seed)
    drawn = _projected(rows, space.straightened(), drawn) if len(rows.matrix) else drawn
    return _distinct(row, np.vstack([settle(rows, drawn), lucky]))[:count]


def _distinct(row: Region, designs: np.ndarray) -> np.ndarray:
    """Those that are feasible, each once."""
    switched, conflicts = (part.numpy() for part in row.switched(torch.from_numpy(designs)))
    many = row[[0] * len(designs)]
    feasible = many.meets_linear(designs) & many.meets_rules(switched) & (conflicts == 0)
    return switched[feasible][distinct_rows(switched[feasible])]
