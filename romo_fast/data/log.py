"""Turns a user's log into rows to train on."""

import logging
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from romo_fast.data.columns import as_numbers
from romo_fast.data.designs import refuse_repeats, to_values
from romo_fast.data.schema import Roles, Schema
from romo_fast.io.times import as_times

MIN_ROWS, MAX_ROWS = 10, 100_000_000
MAX_FEATURES = 20_000  # a number counts 1, and a categorical column its levels
TRAINING_ROWS, TRAINING_CELLS = 100_000, 50_000_000  # a longer log is sampled
GIVEAWAY = 0.95  # a rank correlation with the target

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingLog:
    schema: Schema
    values: np.ndarray
    y: np.ndarray
    labels: np.ndarray  # each row's index label, or its position if those are not integers
    dated: bool  # the rows are in order of time


def training_log(log: pd.DataFrame, target: Hashable, roles: Roles, seed: int) -> TrainingLog:
    if len(log) > MAX_ROWS or log.shape[1] > MAX_FEATURES:
        raise ValueError(
            f"The log has {len(log):,} rows and {log.shape[1]:,} columns, "
            f"and the limits are {MAX_ROWS:,} and {MAX_FEATURES:,}."
        )
    refuse_repeats(log)
    if (y := as_numbers(log[target])) is None:
        raise ValueError(f"The target {target!r} must hold numbers.")
    kept = np.flatnonzero(y == y)
    if len(kept) < MIN_ROWS:
        raise ValueError(
            f"Only {len(kept)} rows have a value for {target!r}, "
            f"and at least {MIN_ROWS} are needed."
        )
    if y[kept].min() == y[kept].max():
        raise ValueError(
            f"The target {target!r} is {y[kept[0]]:g} in every row, so there is nothing to learn."
        )
    if len(kept) < len(log):
        logger.warning(
            "%s of %s rows have no %r, and are left out of training.",
            f"{len(log) - len(kept):,}",
            f"{len(log):,}",
            target,
        )
    schema = Schema.of(log, target, roles)
    if not schema.inputs:
        raise ValueError(
            "No column is left to learn from: all are constant, ignored, dates, IDs or free text. "
            "For DNA or proteins, declare the column a sequence."
        )
    if (features := int(np.maximum(schema.classes, 1).sum())) > MAX_FEATURES:
        raise ValueError(
            f"The numeric columns and the categories' levels add up to {features:,}, "
            f"and the limit is {MAX_FEATURES:,}. Ignore some columns."
        )
    if len(kept) > (most := min(TRAINING_ROWS, TRAINING_CELLS // features)):
        logger.warning("Training on a random %s of the %s rows.", f"{most:,}", f"{len(kept):,}")
        kept = np.sort(np.random.default_rng(seed).choice(kept, most, replace=False))
    rows = log if len(kept) == len(log) else log.iloc[kept]
    order = _time_order(rows, schema)
    values = to_values(schema, rows)
    if order is not None:
        kept, values = kept[order], values[order]
    _point_out_codes(schema)
    _point_out_giveaways(schema, values, y[kept])
    labels = log.index.to_numpy()[kept] if log.index.dtype.kind in "iu" else kept
    return TrainingLog(schema, values, y[kept], labels.astype(np.int64), order is not None)


def _time_order(rows: pd.DataFrame, schema: Schema) -> np.ndarray | None:
    """By the index if it holds dates, or else by the date column that spans the longest time."""
    series = [rows[column.source] for column in schema.columns if column.kind == "date"]
    if isinstance(rows.index, pd.DatetimeIndex):
        series = [rows.index.to_series()]
    times = [pd.Series(found) for column in series if (found := as_times(column)) is not None]
    times = [column for column in times if column.max() - column.min() > pd.Timedelta(0)]
    if not times:
        return None
    return np.argsort(
        max(times, key=lambda column: column.max() - column.min()).to_numpy(), kind="stable"
    )


def _point_out_codes(schema: Schema) -> None:
    for low, count in Counter(column.low for column in schema.inputs).items():
        if low <= -99 and count >= 3:
            advice = "If it means 'not measured', name it with the `missing` option."
            logger.warning("%g is the lowest value of %d columns. %s", low, count, advice)


def _point_out_giveaways(schema: Schema, values: np.ndarray, y: np.ndarray) -> None:
    step = 1 + values.size // 2**20
    if len(schema.inputs) < 2 or len(y[::step]) < 20:
        return
    ranks = pd.DataFrame(np.column_stack([values[::step], y[::step]])).rank().to_numpy()
    ranks = np.nan_to_num(ranks - np.nansum(ranks, 0) / np.maximum((ranks == ranks).sum(0), 1))
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-300
    agreement = ranks[:, -1] @ ranks[:, :-1]
    for number in np.flatnonzero(abs(agreement) > GIVEAWAY)[:5]:
        logger.warning(
            "%r all but gives away %r (rank correlation %.3f). If it is an outcome too, ignore it.",
            schema.inputs[number].name,
            schema.target,
            agreement[number],
        )
