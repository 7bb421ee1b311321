"""`romo-fast fit`, and the fit that other commands make when they are given no model."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument
lazy import pandas as pd

from romo_fast.cli import options as cli
from romo_fast.cli import shared
from romo_fast.cli.options import Options, file_options, goal_options, role_options, taking, text
from romo_fast.progress import Progress
lazy from romo_fast.methods.device import checked_device
lazy from romo_fast.model import Model
lazy from romo_fast.model.fitting import Problem
lazy from romo_fast.model.plan import plan_for
lazy from romo_fast.request.goals import goals_of

LOG_HELP = "CSV, TSV, Excel, Parquet, JSON lines, .npy or .npz."

logger = logging.getLogger(__name__)


@taking(goal_options, role_options, file_options)
def fit(
    log: Annotated[Path, Argument(description=LOG_HELP)],
    output: Annotated[
        Path, text("FILE", "The model file. It contains the training rows.", "--output", "-o")
    ],
    **options: Any,
) -> None:
    """Learn from a log, and save the model for `improve --model` and `propose --model`.

    Example: romo-fast fit log.csv --maximize yield --outcome purity -o m.romo
    """
    shared.check_output(output, log)
    with shared.progress_bars() as progress:
        learn(problem_of(cli.read(log, options), options), options, progress).save(output)


def problem_of(log: pd.DataFrame, options: Options, constraints: Iterable[str] = ()) -> Problem:
    if not (options["maximize"] or options["minimize"] or options["match"]):
        raise ValueError("Name the goal with --maximize or --minimize, or with --match.")
    goals = goals_of(log, options["maximize"], options["minimize"], cli.matches(options["match"]))
    files = shared.assignments(options["descriptors"], "--descriptors", "COLUMN=FILE")
    tables = {name: cli.read(Path(file), options, is_log=False) for name, file in files.items()}
    roles, ranges = cli.roles(options, log.columns), cli.spans(options["ranges"], "--range")
    return Problem.of(log, goals, roles, ranges, tables, options["seed"], constraints)


def learn(problem: Problem, options: Options, progress: Progress) -> Model:
    plan = plan_for(options["preset"], options["method"], **shared.settings(options["setting"]))
    model = problem.learn(plan, checked_device(options["device"]), progress)
    for (name, _), outcome in zip(model.schema.predicted, model.outcomes, strict=True):
        if outcome.validation.learned:
            logger.info("%s%s", f"{name}: " * (len(model.outcomes) > 1), outcome.validation)
    return model


def refuse_goals_beside_a_model(options: Options) -> None:
    if options["model"] and cli.given(options, goal_options):
        raise ValueError("A saved model has its goal, columns and settings: give those to `fit`.")
