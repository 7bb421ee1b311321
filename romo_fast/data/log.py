"""Turns a user's log into rows to train on."""

import logging
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from romo_fast.data.columns import FEW_LEVELS, Column, as_numbers, as_text, level_codes
from romo_fast.data.designs import refuse_repeats, to_values
from romo_fast.data.schema import Roles, Schema, listed
from romo_fast.io import as_times, find_column, why_not_numbers

MIN_ROWS, MAX_ROWS = 10, 100_000_000
MAX_FEATURES = 20_000  # a number counts 1, and a categorical column its levels
TRAINING_ROWS, TRAINING_CELLS = 100_000, 50_000_000  # a longer log is sampled
MOST_PENDING = 10_000  # the latest are kept
FEWEST_GROUPS = 3  # to hold some out
GIVEAWAY, GIVEAWAY_ROWS = 0.95, 20  # a rank correlation with an outcome, over at least so many
SUSPECT_CODE, SUSPECT_COLUMNS = -99, 3  # a lowest value this low, that so many columns share

logger = logging.getLogger(__name__)


class TooFewRowsError(ValueError):
    pass


@dataclass(frozen=True)
class TrainingLog:
    """The rows in which some outcome was measured, in order of time if that is known."""

    schema: Schema
    designs: np.ndarray
    measured: np.ndarray  # (rows, schema.predicted): as logged, or 1 and 0 for a label
    row_ids: np.ndarray  # each row's index label, or its position if those are not integers
    timed: bool
    groups: np.ndarray | None
    pending: np.ndarray  # the designs of the rows that await every outcome


def training_log(
    log: pd.DataFrame, roles: Roles, labels: Mapping[Hashable, pd.Series], seed: int
) -> TrainingLog:
    """`labels` are further levels of some categories, which the log need not have."""
    if len(log) > MAX_ROWS or log.shape[1] > MAX_FEATURES:
        raise ValueError(
            f"The log has {len(log):,} rows and {log.shape[1]:,} columns, "
            f"and the limits are {MAX_ROWS:,} and {MAX_FEATURES:,}."
        )
    refuse_repeats(log)
    outcomes, columns = zip(*(_outcome(log[name]) for name in listed(roles.outcomes)), strict=True)
    measured = np.column_stack([values for column in columns for values in column])
    scored = (measured == measured).any(1)
    waiting = log.iloc[np.flatnonzero(~scored)[-MOST_PENDING:]]
    schema = _schema(log, scored, list(outcomes), roles).with_levels(labels)
    schema = schema.with_levels({name: waiting[name] for name in schema.learned})

    kept, features = np.flatnonzero(scored), int(np.maximum(schema.classes, 1).sum())
    if features > MAX_FEATURES:
        raise ValueError(
            f"The numeric columns and the categories' levels add up to {features:,}, "
            f"and the limit is {MAX_FEATURES:,}. Ignore some columns."
        )
    if len(kept) > (most := min(TRAINING_ROWS, TRAINING_CELLS // features)):
        logger.warning("Training on a random %s of the %s rows.", f"{most:,}", f"{len(kept):,}")
        kept = np.sort(np.random.default_rng(seed).choice(kept, most, replace=False))
    rows = log if len(kept) == len(log) else log.iloc[kept]
    designs, groups = to_values(schema, rows), _groups(rows, roles.group)
    if (order := _time_order(rows, schema, roles.order)) is not None:
        kept, designs, groups = (
            kept[order],
            designs[order],
            groups if groups is None else groups[order],
        )
    _point_out_codes(schema)
    _point_out_giveaways(schema, designs, measured[kept, 0])
    ids = (log.index.to_numpy()[kept] if log.index.dtype.kind in "iu" else kept).astype(np.int64)
    pending = to_values(schema, waiting)
    return TrainingLog(schema, designs, measured[kept], ids, order is not None, groups, pending)


def _outcome(series: pd.Series) -> tuple[Column, list[np.ndarray]]:
    """Its kind, and the values of what is predicted of it."""
    name = series.name
    if series.dtype.kind == "b" or (values := as_numbers(series, infinities=True)) is None:
        levels = sorted(set(as_text(series).dropna()) - {""})
        _refuse_words(series, levels)
        values = level_codes(series, levels)
        values[values < 0] = np.nan
        column = Column(name, "boolean" if levels == ["False", "True"] else "category", levels)
        codes = range(len(levels) == 2, len(levels))
        parts = [np.where(values == values, values == code, np.nan) for code in codes]
    else:
        column, parts = Column(name, "real"), [values]
    if len(known := values[values == values]) < MIN_ROWS:
        raise TooFewRowsError(
            f"Only {len(known)} rows have a value for {name!r}, and at least {MIN_ROWS} are needed."
        )
    if known.min() == known.max():
        same = column.levels[0] if column.levels else f"{known[0]:g}"
        raise ValueError(f"{name!r} is {same} in every row, so there is nothing to learn.")
    if len(known) < len(values):
        counts = f"{len(values) - len(known):,} of {len(values):,}"
        logger.warning("%s rows have no %r, and do not teach it.", counts, name)
    return column, parts


def _refuse_words(series: pd.Series, levels: list[str]) -> None:
    """Unless they are plainly a few labels."""
    is_number = pd.to_numeric(pd.Series(levels, dtype="str"), errors="coerce").notna()
    if len(levels) > FEW_LEVELS or (is_number.any() and not is_number.all()):
        raise ValueError(why_not_numbers(series))


def _schema(log: pd.DataFrame, scored: np.ndarray, outcomes: list[Column], roles: Roles) -> Schema:
    schema = Schema.of(log, None if scored.all() else scored, outcomes, roles)
    if not schema.inputs:
        raise ValueError(
            "No column is left to learn from: all are constant, ignored, dates, IDs or free text. "
            "For DNA or proteins, declare the column a sequence."
        )
    return schema


def _groups(rows: pd.DataFrame, name: Hashable) -> np.ndarray | None:
    """A row with no group is one of its own."""
    if name is None:
        return None
    codes, known = pd.factorize(rows[find_column(name, rows.columns)])
    codes = np.where(codes < 0, len(known) + np.cumsum(codes < 0) - 1, codes)
    if codes.max() + 1 < FEWEST_GROUPS:
        raise ValueError(
            f"{name!r} has {len(known)} groups, and {FEWEST_GROUPS} are needed. Fix it instead."
        )
    return codes


def _time_order(rows: pd.DataFrame, schema: Schema, name: Hashable) -> np.ndarray | None:
    """By the column named, or the index if it holds dates, or the dates that span the most time."""
    if name is False:
        return None
    if name is not None:
        column = rows[find_column(name, rows.columns)]
        if (keys := as_times(column)) is None and (keys := as_numbers(column)) is None:
            raise ValueError(f"{name!r} gives the rows' order, so it must hold dates or numbers.")
        return np.argsort(keys, kind="stable")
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
        if low <= SUSPECT_CODE and count >= SUSPECT_COLUMNS:
            advice = "If it means 'not measured', name it with the `missing` option."
            logger.warning("%g is the lowest value of %d columns. %s", low, count, advice)


def _point_out_giveaways(schema: Schema, designs: np.ndarray, values: np.ndarray) -> None:
    step = 1 + designs.size // 2**20
    if len(schema.inputs) < 2 or len(values[::step]) < GIVEAWAY_ROWS:
        return
    ranks = pd.DataFrame(np.column_stack([designs[::step], values[::step]])).rank()
    ranks = (ranks - ranks.mean()).fillna(0).to_numpy()
    ranks = ranks / (np.linalg.norm(ranks, axis=0) + 1e-300)
    agreement = np.einsum("i,ij", ranks[:, -1], ranks[:, :-1])
    for number in np.flatnonzero(abs(agreement) > GIVEAWAY)[:5]:
        logger.warning(
            "%r all but gives away %r (rank correlation %.3f). If it is an outcome too, say so.",
            schema.inputs[number].name,
            schema.outcomes[0].source,
            agreement[number],
        )
