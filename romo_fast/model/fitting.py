"""`fit`: from a log to a model."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from romo_fast.checks import check_seed
from romo_fast.data.descriptors import descriptor_tables, rows_by_level
from romo_fast.data.log import TrainingLog, training_log
from romo_fast.data.patterns import with_keys_spelt_out
from romo_fast.data.schema import Names, Roles, Schema, listed
from romo_fast.io import as_table, find_column
from romo_fast.learners import Observations
from romo_fast.learners.descriptors import Descriptors
from romo_fast.learners.outcome import Context, Measurements, fit_outcome
from romo_fast.learners.projection import fit_projection
from romo_fast.methods.device import CPU, checked_device, working_on
from romo_fast.model.logged import Logged
from romo_fast.model.model import Model
from romo_fast.model.plan import AUTO, Plan, plan_for
from romo_fast.model.roles import refuse_unstated_outcomes
from romo_fast.progress import Progress, Steps, silent
from romo_fast.request.brief import Brief, with_lists, without_patterns
from romo_fast.request.constraints import Request, free_inputs, region_for
from romo_fast.request.goals import Goal, expression_of, goals_of, with_outcomes
from romo_fast.space import Habits, Space
from romo_fast.space.rules import Predicted

SHOWN_COLUMNS, NAME_WIDTH = 60, 40
CHECKED_ROWS = 30  # on which a request is tried before the fit

logger = logging.getLogger(__name__)


def fit(
    log: Any,
    y: Any = None,
    *,
    maximize: Names = None,
    minimize: Names = None,
    match: Mapping[Any, Any] | None = None,
    outcomes: Names = None,
    ranges: Mapping[Any, tuple[float | None, float | None]] | None = None,
    ignore: Names = None,
    sequences: Names = None,
    adjust: Names = None,
    fixed: Names = None,
    group: Hashable = None,
    order: Hashable = None,
    descriptors: Mapping[Any, Any] | None = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    levels: Mapping[Any, Iterable[Any]] | None = None,
    steps: Mapping[Any, float] | int | None = None,
    max_change: Mapping[Any, float] | None = None,
    constraints: Iterable[str] = (),
    method: str = AUTO,
    preset: str = "default",
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Learn how a log's outcomes depend on its other columns.

    log: a pandas or polars DataFrame, or an array or tensor whose columns are named by position.
    maximize, minimize: a column or a formula, or a list of them for a trade-off. With scores given
        as `y`, pass minimize=True to minimize.
    match: by column, a value, a range (low, high) or a label to come near.
    outcomes: further measured columns, which are predicted, can be limited, and are never inputs.
    ranges: by outcome, the (low, high) that it can possibly be. None leaves an end open.
    ignore: columns that play no part.
    sequences: text columns of equal length, such as DNA, to treat position by position.
    adjust, fixed: defaults for `Model.improve`. Given both, the remaining columns are ignored.
    group: a column whose rows share an unlogged offset, such as the batch.
    order: a column of dates or numbers that gives the rows' order; False if nothing drifts.
    descriptors: by category, a table with a row of numbers for each label, logged or not.
    bounds, levels, steps, max_change, constraints: limits as in `Model.improve`, which the model
        keeps as its defaults. A number for `steps` is the search's setting of that name.
    device: "cpu" or "cuda", for the networks.
    method, preset, settings: see docs/methods.md.

    A pattern such as "cio_*" can stand wherever columns are named.
    """
    if not isinstance(steps, Mapping | None):
        settings["steps"], steps = steps, None
    plan, place, table = plan_for(preset, method, **settings), checked_device(device), as_table(log)
    if y is not None:
        table, maximize, minimize, match = _scored(table, y, maximize, minimize, match)
    roles = Roles(outcomes, ignore, sequences, adjust, fixed, group, order)
    limits = Request(None, None, bounds, levels, steps, max_change, constraints)
    goals, brief = (
        goals_of(table, maximize, minimize, match),
        Brief(roles, ranges, descriptors, limits),
    )
    return Problem.of(table, goals, brief, seed).learn(plan, place, progress)


@dataclass(frozen=True)
class Problem:
    """A log that has been read and checked, and not yet learned from."""

    log: TrainingLog
    goals: list[Goal]
    brief: Brief
    roles: Roles  # in full, and with no patterns
    ranges: dict[Hashable, tuple[float | None, float | None]]
    descriptors: Descriptors
    space: Space
    habits: Habits
    free: np.ndarray
    seed: int

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        goals: list[Goal],
        brief: Brief,
        seed: int = 0,
        constraints: Iterable[str] = (),
    ) -> Problem:
        """Like the brief's own, `constraints` that will be asked for may imply further outcomes."""
        check_seed(seed)
        tables, limits = descriptor_tables(brief.descriptors, table.columns), brief.limits.plain()
        brief = Brief(with_lists(brief.roles), brief.ranges, tables, limits)
        roles = without_patterns(brief.roles, goals, table.columns)._replace(mentioned=list(tables))
        roles = with_outcomes(table, goals, roles, [*limits.constraints, *listed(constraints)])
        labels = {name: described.index.to_series() for name, described in tables.items()}
        log = training_log(table, roles, labels, seed)
        schema = log.schema
        for goal in goals:
            expression_of(goal, schema)
        free = free_inputs(schema, roles.fixed, roles.adjust)
        with working_on(CPU):
            space = Space.fit(log.designs, schema.classes)
            described = Descriptors.of(rows_by_level(schema, tables))
        habits = Habits.of(space, log.designs, schema.blank_codes)
        ends = _ranges(brief.ranges, schema)
        brief = brief._replace(ranges=ends)
        problem = cls(log, goals, brief, roles, ends, described, space, habits, free, int(seed))
        if limits != Request().plain():
            problem.check(table, limits)
        return problem

    def check(self, rows: pd.DataFrame, request: Request) -> None:
        """Raises, before any fit, for a request that is misspelt, or that none of some rows spread
        over the table can meet."""
        schema, errors = self.log.schema, []
        request = request.under(schema, self.free, self.brief.limits)
        for row in range(0, len(rows), 1 + len(rows) // CHECKED_ROWS):
            try:
                with working_on(CPU):
                    region_for(schema, self.space, self.habits, rows.iloc[[row]], request)
            except ValueError as error:
                errors.append(error)
            else:
                return
        if errors:
            raise errors[0]

    def learn(self, plan: Plan, device: torch.device, progress: Progress = silent) -> Model:
        log, schema = self.log, self.log.schema
        if logger.isEnabledFor(logging.INFO):
            logger.info("%s", self._roles())
        logged, design_of_row, pool = Logged.of(log, len(self.space.columns), self.seed)
        with working_on(CPU):
            rows, outcomes = self._observations(plan, device, progress), []
            allowed = self.roles.order is not False and not plan.as_published, not plan.as_published
            learners = Steps(plan.learners, "Learners", progress)
            context = Context(
                self.space, self.descriptors, rows, design_of_row, pool, learners, *allowed
            )
            for measured in Steps(self.measurements(plan), "Fitting", progress):
                outcomes.append(fit_outcome(context, measured))
                if not (validation := outcomes[-1].validation).learned:
                    message = "The model learned nothing about %s that chance could not explain. %s"
                    logger.warning(message, measured.name, validation)
            scores = np.nan_to_num(
                outcomes[0].scale.to_scores(logged.values[:, 0].clip(-1e300, 1e300))
            )
            x, y = self.space.encode(logged.designs), torch.from_numpy(scores.clip(-10, 10)).float()
            projection = fit_projection(x, y, self.space, rows.generator())
        stated = self.roles.adjust is not None
        parts = self.space, self.habits, logged, projection, outcomes
        defaults = self.free, stated, self.seed, self.brief
        model = Model(schema, self.goals, *parts, plan, *defaults, device)
        with working_on(CPU):  # now, and not in each later call
            refuse_unstated_outcomes(model, pd.DataFrame(), model.in_full(Request()))
        return model

    def _observations(self, plan: Plan, device: torch.device, progress: Progress) -> Observations:
        log, described = self.log, self.descriptors
        designs, space = described(torch.from_numpy(log.designs)), self.space
        if described.tables:
            added = designs.shape[1] - len(space.classes)
            space = Space.fit(designs.numpy(), np.pad(space.classes, (0, added)))
        times = torch.linspace(0, 1, len(designs), dtype=torch.float64) if log.timed else None
        groups = None if log.groups is None else torch.from_numpy(log.groups)
        blank, free = designs.new_zeros(len(designs)), described.extend(self.free)
        return Observations(
            space,
            designs,
            blank,
            blank,
            times,
            groups,
            free,
            self.seed,
            plan.networks,
            device,
            progress,
        )

    def measurements(self, plan: Plan) -> Iterable[Measurements]:
        signs = {expression_of(goal, self.log.schema): goal.sign for goal in self.goals}
        for number, (name, label) in enumerate(self.log.schema.predicted):
            yield Measurements(
                repr(name) if label is None else f"{name!r} being {label}",
                self.log.measured[:, number],
                signs.get(Predicted(number), 0),
                self.ranges.get(name) if label is None else (0, 1),
                plan.scale_of,
            )

    def _roles(self) -> str:
        """A line for each column: its name, role and kind."""
        schema = self.log.schema
        roles = {
            c.name: "adjust" if f else "fixed"
            for c, f in zip(schema.inputs, self.free, strict=True)
        }
        lines = [(goal.name, goal.direction, "") for goal in self.goals]
        lines += [
            (name, "outcome", "")
            for name in schema.measured
            if name not in next(zip(*lines, strict=True))
        ]
        lines += [(c.name, roles.get(c.name, "carried"), str(c)) for c in schema.columns]
        lines += [(name, "ignored", "") for name in schema.ignored]
        shown, rest = lines[:SHOWN_COLUMNS], lines[SHOWN_COLUMNS:]
        width = min(max(len(str(name)) for name, _, _ in shown), NAME_WIDTH)
        text = [f"  {name!s:{width}}  {role:8}  {kind}".rstrip() for name, role, kind in shown]
        if hidden := Counter(role for _, role, _ in rest):
            text.append("  and " + ", ".join(f"{n:,} more {role}" for role, n in hidden.items()))
        return "\n".join(["Columns:", *text])


def _ranges(given: Any, schema: Schema) -> dict[Hashable, tuple[float | None, float | None]]:
    if not isinstance(given, Mapping | None):
        raise ValueError("ranges must be a dict with outcomes' names as its keys.")
    ranges = {}
    for name, ends in with_keys_spelt_out(given or {}, schema.names, schema.measured).items():
        try:
            low, high = (None if end is None else float(end) for end in ends)
        except TypeError, ValueError:
            low = high = np.nan
        if not (-np.inf if low is None else low) < (np.inf if high is None else high):
            raise ValueError(f"The range of {name!r} must be (low, high), not {ends!r}.")
        ranges[find_column(name, schema.measured, "outcome")] = low, high
    return ranges


def with_scores(table: pd.DataFrame, y: Any, name: Hashable) -> pd.DataFrame:
    scores = as_table(y)
    if scores.shape != (len(table), 1):
        raise ValueError(
            f"y must hold one score for each of the {len(table)} rows, not {scores.shape}."
        )
    joined = pd.concat([table, scores.iloc[:, 0].set_axis(table.index).rename(name)], axis=1)
    joined.attrs = scores.attrs | table.attrs
    return joined


def _scored(
    table: pd.DataFrame, y: Any, maximize: Any, minimize: Any, match: Any
) -> tuple[pd.DataFrame, Hashable, Hashable, Any]:
    """The table with `y` as a column, and the goal that names it."""
    if match or not all(flag is None or isinstance(flag, bool) for flag in (maximize, minimize)):
        raise ValueError("With scores given as y, maximize and minimize can only be True or False.")
    name = "y"
    while name in table.columns:
        name += "_"
    joined = with_scores(table, y, name)
    return (
        (joined, None, name, None) if minimize or maximize is False else (joined, name, None, None)
    )
