"""A table of settings over a grid of one or two conditions, for operators to follow."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from romo_fast.data.columns import FEW_LEVELS, Column, as_numbers, level_codes
from romo_fast.data.designs import to_frame
from romo_fast.data.schema import listed
from romo_fast.methods.device import CPU, working_on
from romo_fast.model import improving
from romo_fast.model.serving import try_request
from romo_fast.model.smoothing import smoothed
from romo_fast.model.suggestions import Suggestions, assess
from romo_fast.progress import Progress, silent
from romo_fast.request.constraints import Request
from romo_fast.space.space import quantiles
lazy from romo_fast.model.model import Model

MOST_CELLS = 1000  # nobody reads more
GRID_VALUES = 8  # about so many round values are picked for a condition
TAILS = 0.01  # of a condition's logged values, which those need not reach
USUAL_ROWS, USUAL_SHARE = 15, 0.02  # the nearest logged rows, whose median is a cell's usual row

type Grid = dict[int, np.ndarray]  # each condition's values, by its place in a design


class Layout(NamedTuple):
    axes: list[int]  # the inputs that the table is over: the last varies fastest
    free: np.ndarray  # per input: whether it is a setting


def tabulate(
    model: Model, over: Any, request: Request, progress: Progress = silent
) -> tuple[Suggestions, Layout]:
    """A suggestion for each cell's usual row."""
    grid, schema = _grid(model, over), model.schema
    fixed = [*listed(request.fixed), *(schema.inputs[number].name for number in grid)]
    request = replace(request, fixed=fixed)
    usual = _usual(model, grid)
    blank = pd.DataFrame(index=range(len(usual)))
    rows = to_frame(schema, blank, np.full_like(usual, np.nan), usual)
    region, _ = try_request(model, rows, request, 1, "raise")
    alone = improving.improve(model, rows, region, 1, progress)
    with working_on(CPU):
        objective = improving.objectives_for(model, region, 1)(torch.empty(len(rows), 0, 0))
        cells = np.arange(len(rows)).reshape([*map(len, grid.values()), 1][:2])
        designs = smoothed(objective, region, model.space, alone.after, cells)
        return assess(model, schema, rows, region, designs), Layout(list(grid), region.free)


def _grid(model: Model, over: Any) -> Grid:
    """From names, or from a dict of names and values. None stands for a condition's own."""
    stated: Mapping[Hashable, Any] = (
        over if isinstance(over, Mapping) else dict.fromkeys(listed(over))
    )
    grid = {}
    for name, values in stated.items():
        if len(numbers := model.schema.find([name], to_change=True)) != 1:
            raise ValueError(f"{name!r} cannot head a table: it must be one column that varies.")
        column, logged = model.schema.inputs[numbers[0]], model.logged.designs[:, numbers]
        grid[numbers[0]] = _own_values(column, logged) if values is None else _read(column, values)
    if not 1 <= len(stated) == len(grid) <= 2:
        raise ValueError("A table of settings is over one condition, or two different ones.")
    if (cells := int(np.prod([len(values) for values in grid.values()]))) > MOST_CELLS:
        raise ValueError(f"The table would have {cells:,} cells, and the limit is {MOST_CELLS:,}.")
    return grid


def round_values(low: float, high: float, count: int) -> np.ndarray:
    """At most about `count` multiples of 1, 2 or 5 times a power of ten, from low to high."""
    if not low < high:
        return np.array([low])
    power = int(np.floor(np.log10((high - low) / count)))
    step = next(s for s in (1, 2, 5, 10) if s * 10.0**power * (count + 0.5) >= high - low)
    first, last = (end / (step * 10.0**power) for end in (low, high))
    multiples = range(int(np.ceil(first - 1e-9)), int(np.floor(last + 1e-9)) + 1)
    return np.array([float(f"{multiple * step}e{power}") for multiple in multiples])


def _own_values(column: Column, logged: np.ndarray) -> np.ndarray:
    distinct = np.unique(logged[logged == logged])
    if column.categorical or len(distinct) <= FEW_LEVELS:
        return distinct
    low, high = quantiles(logged, np.array([TAILS, 1 - TAILS]))[:, 0]
    room = (high - low) / GRID_VALUES / 2
    return round_values(max(low - room, column.low), min(high + room, column.high), GRID_VALUES)


def _read(column: Column, values: Any) -> np.ndarray:
    cells = pd.Series(listed(values))
    if column.categorical:
        codes = level_codes(cells, column.levels)
        if len(codes) and (codes >= 0).all():
            return pd.unique(codes)
        raise ValueError(f"The grid of {column.name!r} takes some of {column.levels}.")
    if (numbers := as_numbers(cells)) is None or not len(numbers) or np.isnan(numbers).any():
        raise ValueError(f"The grid of {column.name!r} takes numbers, not {values!r}.")
    return np.unique(numbers)


def _usual(model: Model, grid: Grid) -> np.ndarray:
    """(cells, inputs): the usual settings in each cell, and its usual other conditions."""
    logged, space, axes = model.logged.designs, model.space, list(grid)
    places = np.stack(np.meshgrid(*grid.values(), indexing="ij"), -1).reshape(-1, len(axes))
    overall = _typical(logged, space.categorical, None)
    cells, features = np.tile(overall, (len(places), 1)), np.isin(space.columns, axes)
    cells[:, axes] = places
    with working_on(CPU):
        seen, wanted = (space.encode(d).numpy()[:, features] for d in (logged, cells))
    count = min(len(logged), max(USUAL_ROWS, int(USUAL_SHARE * len(logged))))
    for cell, place in zip(cells, wanted, strict=True):
        distances = np.square(seen - place).sum(1)
        near = logged[distances <= np.partition(distances, count - 1)[count - 1]]
        cell[:] = _typical(near, space.categorical, overall)
    cells[:, axes] = places
    return cells


def _typical(
    designs: np.ndarray, categorical: np.ndarray, overall: np.ndarray | None
) -> np.ndarray:
    """Medians and commonest labels. They leave `overall` only by more than chance explains, which
    is two standard errors, so that they do not flicker from cell to cell."""
    doubt = 0 if overall is None else min(len(designs) ** -0.5, 0.5)
    low, high = quantiles(designs, np.array([0.5 - doubt, 0.5 + doubt]))
    typical = low if overall is None else np.fmax(low, np.fmin(overall, high))
    for column in categorical:
        labels, counts = np.unique(designs[:, column], return_counts=True)
        held = 0 if overall is None else counts[labels == overall[column]].sum()
        stays = held and counts.max() - held <= 2 * (counts.max() + held) ** 0.5
        typical[column] = overall[column] if stays else labels[counts.argmax()]  # type: ignore[index]
    return typical
