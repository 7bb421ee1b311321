"""`design`: a first spread of trials, for when there is no log to learn from."""

import logging
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.checks import check_count, check_seed
from romo_fast.data.columns import Column, describe_labels
from romo_fast.data.designs import to_frame, to_table, to_values
from romo_fast.data.schema import Schema, listed
from romo_fast.methods.device import CPU, working_on
from romo_fast.optimize.scatter import distinct_rows, enumerated, scattered
from romo_fast.request.constraints import Request, region_for
from romo_fast.space import Habits, Space

MAX_TRIALS = 10_000
SPARE = 4  # times as many are drawn, since some repeat others
LISTED = 100_000  # the most designs that are listed, when the drawn ones are too few
LOG_SCALE = 1000  # positive bounds this many times apart are spread evenly in their logarithm

logger = logging.getLogger(__name__)


def design(
    n: int,
    *,
    bounds: Mapping[Any, tuple[float, float]] | None = None,
    levels: Mapping[Any, Iterable[Any]] | None = None,
    steps: Mapping[Any, float] | None = None,
    constraints: Iterable[str] = (),
    pending: Any = None,
    seed: int = 0,
) -> pd.DataFrame:
    """`n` distinct trials, spread evenly over the columns that `bounds` and `levels` name.

    The limits are those of `Model.improve`. No trial repeats one of the `pending` rows.
    """
    trials = spread_trials(
        n, Request(None, None, bounds, levels, steps, None, constraints), pending, seed
    )
    point_out_shortfall(len(trials), n)
    return trials


def spread_trials(n: int, request: Request, pending: Any, seed: int) -> pd.DataFrame:
    check_count(n, MAX_TRIALS)
    check_seed(seed)
    levels = {name: listed(values) for name, values in request.by_column("levels").items()}
    columns = {name: _bounded(name, ends) for name, ends in request.by_column("bounds").items()}
    columns |= {name: _leveled(name, values) for name, values in levels.items()}
    if not columns:
        raise ValueError("With no log to learn from, give each column its bounds or its levels.")
    schema, row = Schema([], [], list(columns.values()), []), pd.DataFrame(index=[0])
    ends = np.array([(column.low, column.high) for column in schema.inputs]).T
    bend = np.where((ends[0] > 0) & (ends[1] >= LOG_SCALE * ends[0]), ends[0] / 2, 0)
    taken = (
        ends[:0]
        if pending is None or not len(pending)
        else to_values(schema, to_table(schema, pending))
    )
    with working_on(CPU):
        space = replace(Space.fit(ends, schema.classes), bend=bend).scaled_to(ends)
        request = replace(request, levels=levels).under(schema, np.ones(len(columns), bool))
        region = region_for(schema, space, Habits([], []), row, request)
        designs = unlike(scattered(region, space, SPARE * (n + len(taken)), seed), taken)
        if len(designs) < n and (every := enumerated(region, LISTED)) is not None:
            designs = unlike(
                np.vstack([designs, np.random.default_rng(seed).permutation(every)]), taken
            )
    rows = row.iloc[[0] * len(designs[:n])]
    return to_frame(schema, rows, region.own.repeat(len(rows), 0), designs[:n])


def unlike(designs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distinct designs that are none of the others, in order."""
    first = distinct_rows(np.vstack([others, designs])) - len(others)
    return designs[first[first >= 0]]


def point_out_shortfall(found: int, wanted: int) -> None:
    if found < wanted:
        logger.warning(
            "Only %s new designs were found, of the %s asked for. For more, widen the limits, or "
            "give a column steps or further levels.",
            f"{found:,}",
            f"{wanted:,}",
        )


def _bounded(name: Hashable, ends: Any) -> Column:
    try:
        low, high = map(float, ends)
    except TypeError, ValueError:
        low = high = np.nan
    if not -np.inf < low <= high < np.inf:
        raise ValueError(f"The bounds of {name!r} must be finite (low, high), not {ends!r}.")
    return Column(name, "real", [], low, high)


def _leveled(name: Hashable, values: list[Any]) -> Column:
    if not values:
        raise ValueError(f"{name!r} needs at least one level.")
    series = pd.Series(values, name=name, dtype=object)
    numbers = pd.to_numeric(series.astype("str"), errors="coerce").astype(float)
    if np.isfinite(numbers).all():
        return Column(name, "levels", sorted(set(numbers)), numbers.min(), numbers.max())
    column = describe_labels(series.repeat(3), may_identify=False)
    return replace(column, kind="category") if column.kind == "constant" else column
