"""Why a model says what it says: each change's part in a gain, and each column's effect."""

from collections.abc import Callable
from functools import cache
from math import comb
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from romo_fast.data.designs import to_table
from romo_fast.methods.device import CPU, working_on
from romo_fast.model.quantities import Quantity, quantities_of
from romo_fast.model.suggestions import REACH, Suggestions, reassess, were_served
from romo_fast.optimize.objective import evaluate
from romo_fast.space.rules import differ
lazy from romo_fast.model.model import Model

MIXTURES = 256  # predicted for one suggestion: every subset of up to 8 changes
BLOCK_CELLS = 2**22  # of the mixtures that are held at once
SWAPS, SWAPPED_ROWS = 4000, 300  # predictions that rank the columns, and the most for each

type Scheme = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


def explain(model: Model, rows: Any, suggestions: pd.DataFrame) -> pd.DataFrame:
    found = reassess(model, rows, suggestions)
    names = pd.Index([column.name for column in model.schema.inputs], tupleize_cols=False)
    served = were_served(to_table(model.schema, suggestions))
    parts = np.full((len(served), len(names)), np.nan)
    parts[served] = parts_of(found)
    return pd.DataFrame(parts, getattr(suggestions, "index", None), names)


def parts_of(found: Suggestions, number: int = 0) -> np.ndarray:
    """(suggestions, inputs): Shapley values, which add up to the gain in the quantity of that
    number. NaN for a row that is incomplete."""
    goal = quantities_of(found.model)[number]
    moved = differ(found.before, found.after) & ~np.isnan(found.gain)[:, None]
    parts, counts = np.where(np.isnan(found.gain)[:, None], np.nan, 0 * moved), moved.sum(1)
    for count in np.unique(counts[counts > 0]).tolist():
        subsets, shared = _scheme(count)
        alike = np.flatnonzero(counts == count)
        blocks = min(len(alike), 1 + len(alike) * len(subsets) * moved.shape[1] // BLOCK_CELLS)
        for block in np.array_split(alike, blocks):
            columns = np.nonzero(moved[block])[1].reshape(len(block), count)
            made = np.zeros((len(block), len(subsets), moved.shape[1]), bool)
            np.put_along_axis(made, columns[:, None], subsets, 2)
            mixtures = np.where(made, found.after[block, None], found.before[block, None])
            with working_on(CPU):
                worth = goal.worth(goal.predict(mixtures.reshape(-1, moved.shape[1])))
            gains = worth.reshape(len(block), -1) - worth[:: len(subsets), None]
            gains = np.nan_to_num(gains, posinf=0, neginf=0)  # a formula may have no value half way
            if not number:  # rounding depends on the batch, and the sum must be the gain as shown
                gains[:, subsets.all(1)] = found.gain[block, None]
            parts[block[:, None], columns] = shared(gains)
    return parts


@cache
def _scheme(count: int) -> Scheme:
    """Subsets of so many changes, the empty one first, and a map from their gains to the parts."""
    return _every_subset(count) if 2**count <= MIXTURES else _some_orders(count)


def _every_subset(count: int) -> Scheme:
    subsets = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    weights = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    others = subsets.sum(1, keepdims=True) - subsets
    matrix = np.where(subsets, 1, -1) * weights[others]
    return subsets, lambda gains: gains @ matrix


def _some_orders(count: int) -> Scheme:
    """Each order of making the changes comes with its reverse, which shares out what any two
    columns do together exactly."""
    pairs = max(1, MIXTURES // (2 * count))
    turns = np.random.default_rng(0).random((pairs, count)).argsort(1)
    turns = np.vstack([turns, count - 1 - turns])  # (orders, changes): when each is made
    subsets = turns[:, None] < np.arange(count + 1)[:, None]

    def shared(gains: np.ndarray) -> np.ndarray:
        steps = np.diff(gains.reshape(len(gains), len(turns), count + 1))
        return np.take_along_axis(steps, turns[None], 2).mean(1)

    return subsets.reshape(-1, count), shared


def influence(quantity: Quantity) -> np.ndarray:
    """Per input: by how much the prediction for a logged row moves, on average, when that column
    takes another logged row's value."""
    designs = quantity.model.logged.designs  # which are in random order
    relevant, sizes = np.flatnonzero(quantity.aim.quantity.relevant()), np.zeros(designs.shape[1])
    sample = designs[: np.clip(SWAPS // max(len(relevant), 1), 4, SWAPPED_ROWS)]
    own, others = quantity.predict(sample), np.roll(sample, 1, 0)
    for columns in np.array_split(relevant, 1 + len(relevant) * sample.size // BLOCK_CELLS):
        swapped = columns[:, None, None] == np.arange(len(sizes))
        moved = quantity.predict(np.where(swapped, others, sample).reshape(-1, len(sizes)))
        sizes[columns] = pd.DataFrame(abs(moved.reshape(-1, len(sample)) - own)).mean(axis=1)
    return np.nan_to_num(sizes)


def effect(quantity: Quantity, design: np.ndarray, column: int, values: np.ndarray) -> np.ndarray:
    """(3, values): a design's prediction as one column varies, and a 90% band for its truth."""
    designs, aim = np.tile(design, (len(values), 1)), quantity.aim
    designs[:, column] = values

    def band(designs: Tensor) -> Tensor:
        deviation = aim.quantity.deviation(aim.quantity.belief(designs))
        steps = REACH * aim.scale.sign * torch.stack([-deviation, deviation], 1)
        return aim.scale.to_values(aim.quantity.mean(designs)[:, None] + steps)

    return np.vstack([quantity.predict(designs), evaluate(band, designs).T])
