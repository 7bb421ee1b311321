"""`fit`: from a log to a model."""

import logging
from collections.abc import Hashable
from dataclasses import replace
from hashlib import md5
from typing import Any

import numpy as np
import pandas as pd
import torch

from romo_fast.data.log import training_log
from romo_fast.data.schema import Names, Roles, Schema, listed
from romo_fast.data.target import TargetScale
from romo_fast.io import as_table, find_column
from romo_fast.methods import fit_surrogate, settings_for
from romo_fast.methods.device import checked_device, working_on
from romo_fast.model.model import Model
from romo_fast.model.validation import validate
from romo_fast.progress import Progress, silent
from romo_fast.request.constraints import free_inputs
from romo_fast.space import Space

logger = logging.getLogger(__name__)


def fit(
    log: Any,
    y: Any = None,
    *,
    maximize: Hashable = None,
    minimize: Hashable = None,
    ignore: Names = None,
    sequences: Names = None,
    adjust: Names = None,
    fixed: Names = None,
    method: str = "romo",
    preset: str = "default",
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Learn how a log's target depends on its other columns.

    log: a pandas or polars DataFrame, or an array or tensor whose columns are named by position.
    maximize, minimize: the target column. With scores given as `y`, pass minimize=True to minimize.
    ignore: other outcomes, and readings that follow from the settings.
    sequences: text columns of equal length, such as DNA, to treat position by position.
    adjust, fixed: defaults for `Model.improve`. Given both, the remaining columns are ignored.
    device: "cpu" or "cuda", for fitting and for the model's searches.
    method, preset, settings: see `romo_fast.methods.Settings`.
    """
    chosen, place = settings_for(preset, method=method, **settings), checked_device(device)
    table, target, minimizing = _with_target(as_table(log), y, maximize, minimize)
    adjust, fixed = (names if names is None else listed(names) for names in (adjust, fixed))
    rows = training_log(table, target, Roles(ignore, sequences, adjust, fixed), seed)
    schema, free = rows.schema, free_inputs(rows.schema, fixed, adjust)
    if logger.isEnabledFor(logging.INFO):
        logger.info("%s", _roles(schema, free, minimizing))

    scale = TargetScale.fit(rows.y, minimizing, chosen.standardize, robust=not chosen.paper)
    labels = scale.to_labels(rows.y)
    with working_on(place, gradients=True):
        space = Space.fit(rows.values, schema.classes, chosen.standardize, logits=chosen.paper)
        x = space.encode(rows.values)
        rows = replace(rows, values=np.empty(0))  # frees the largest array
        groups, first = _distinct(x.numpy(force=True))
        means = np.bincount(groups, labels) / np.bincount(groups)
        features = torch.tensor(space.columns), torch.tensor(free[space.columns])
        x = x if len(first) == len(x) else x[first]
        surrogate, kept, held_out = fit_surrogate(
            x, torch.tensor(means).float(), *features, chosen, seed, rows.dated, progress
        )

    predicted = held_out.double().numpy(force=True)
    validation = validate(
        rows.y, labels, groups, means, scale.to_target(predicted), predicted, rows.dated
    )
    if not validation.learned:
        logger.warning(
            "The model learned nothing about %r that chance could not explain, so it will "
            "suggest no changes. %s",
            target,
            validation,
        )
    return Model(
        schema, space, scale, surrogate, free, rows.labels[first[kept.cpu().numpy()]], validation
    )


def _distinct(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's design, and each design's first row. Copies of one design must be merged, or
    each would give away the others' label."""
    groups = pd.factorize(
        np.array([md5(row + 0.0, usedforsecurity=False).digest() for row in x], object)
    )[0]
    return groups, np.unique(groups, return_index=True)[1]


def _with_target(
    table: pd.DataFrame, y: Any, maximize: Hashable, minimize: Hashable
) -> tuple[pd.DataFrame, Hashable, bool]:
    if y is None:
        if (maximize is None) == (minimize is None):
            raise ValueError("Name the target column with either maximize or minimize.")
        name = maximize if minimize is None else minimize
        return table, find_column(name, table.columns), minimize is not None
    if not all(flag is None or isinstance(flag, bool) for flag in (maximize, minimize)):
        raise ValueError("With scores given as y, maximize and minimize can only be True or False.")
    scores = as_table(y)
    if scores.shape != (len(table), 1):
        raise ValueError(
            f"y must hold one score for each of the {len(table)} rows, not {scores.shape}."
        )
    name = "y"
    while name in table.columns:
        name += "_"
    table = pd.concat([table, scores.iloc[:, 0].set_axis(table.index).rename(name)], axis=1)
    return table, name, bool(minimize) or maximize is False


def _roles(schema: Schema, free: np.ndarray, minimizing: bool, most: int = 60) -> str:
    """A line for each column: its name, role and kind."""
    roles = {c.name: "adjust" if f else "fixed" for c, f in zip(schema.inputs, free, strict=True)}
    lines = [(schema.target, "minimize" if minimizing else "maximize", "")]
    lines += [(c.name, roles.get(c.name, "carried"), str(c)) for c in schema.columns]
    lines += [(name, "ignored", "") for name in schema.ignored]
    width = max(len(str(name)) for name, _, _ in lines[:most])
    shown = [f"  {name!s:{width}}  {role:8}  {kind}".rstrip() for name, role, kind in lines[:most]]
    if hidden := pd.Series([role for _, role, _ in lines[most:]]).value_counts().to_dict():
        shown.append(
            "  and " + ", ".join(f"{count:,} more {role}" for role, count in hidden.items())
        )
    return "\n".join(["Columns:", *shown])
