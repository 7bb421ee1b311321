"""`romo-fast fit`, and the fit that other commands make when they are given no model."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument
lazy import pandas as pd

from romo_fast.cli import options as cli
from romo_fast.cli import shared
from romo_fast.cli.options import (
    FITTING,
    LOG_HELP,
    Options,
    change_options,
    goal_options,
    limit_options,
    role_options,
    taking,
    text,
)
from romo_fast.progress import Progress
from romo_fast.terminal import progress_bars
lazy import romo_fast as rf
lazy from romo_fast.methods.device import checked_device
lazy from romo_fast.model import Model
lazy from romo_fast.model.fitting import Problem
lazy from romo_fast.model.plan import plan_for
lazy from romo_fast.request.brief import Brief
lazy from romo_fast.request.constraints import Request
lazy from romo_fast.request.goals import goals_of

logger = logging.getLogger(__name__)


@taking(*FITTING, change_options)
def fit(
    log: Annotated[list[Path], Argument(description=LOG_HELP)],
    output: Annotated[
        Path, text("FILE", "The model file. It contains the training rows.", "--output", "-o")
    ],
    like: Annotated[
        Path | None, text("FILE", "A saved model, whose goal, roles and limits are used again.")
    ] = None,
    **options: Any,
) -> None:
    """Learn from a log, and save the model for `improve --model` and `propose --model`.

    The model keeps the limits as its defaults. A fit that has gone bad replaces no good model.

    \b
    Examples:
      romo-fast fit log.csv --maximize yield --outcome purity -o m.romo
      romo-fast fit logs/*.csv --like m.romo -o m.romo
    """
    shared.check_output(output, *log)
    if like and cli.given(options, goal_options, role_options, limit_options, change_options):
        raise ValueError(
            "--like brings its own goal, roles and limits. To change them, leave it out."
        )
    with progress_bars() as progress:
        if like:
            old = rf.load(like, options["device"])
            model = old.refit(cli.read(log, options), progress=progress)
            _say_how_good(model)
        else:
            table = cli.read(log, options)
            limits = replace(cli.request(options, table.columns), fixed=None, adjust=None)
            model = learn(problem_of(table, options, limits=limits), options, progress)
    model.save(output)
    if model.comparison:
        print(model.comparison)


def problem_of(
    log: pd.DataFrame,
    options: Options,
    constraints: Iterable[str] = (),
    limits: Request | None = None,
) -> Problem:
    """The model keeps the `limits`, and will be asked for the `constraints`."""
    if not (options["maximize"] or options["minimize"] or options["match"]):
        raise ValueError("Name the goal with --maximize or --minimize, or with --match.")
    goals = goals_of(log, options["maximize"], options["minimize"], cli.matches(options["match"]))
    files = shared.assignments(options["descriptors"], "--descriptors", "COLUMN=FILE")
    tables = {name: cli.read(Path(file), options, is_log=False) for name, file in files.items()}
    roles, ranges = cli.roles(options, log.columns), cli.spans(options["ranges"], "--range")
    brief = Brief(roles, ranges, tables, limits or Request())
    return Problem.of(log, goals, brief, options["seed"], constraints)


def learn(problem: Problem, options: Options, progress: Progress) -> Model:
    plan = plan_for(options["preset"], options["method"], **shared.settings(options["setting"]))
    model = problem.learn(plan, checked_device(options["device"]), progress)
    _say_how_good(model)
    return model


def _say_how_good(model: Model) -> None:
    for (name, _), outcome in zip(model.schema.predicted, model.outcomes, strict=True):
        if outcome.validation.learned:
            logger.info("%s%s", f"{name}: " * (len(model.outcomes) > 1), outcome.validation)


def refuse_goals_beside_a_model(options: Options) -> None:
    if options["model"] and cli.given(options, goal_options):
        raise ValueError("A saved model has its goal, columns and settings: give those to `fit`.")
