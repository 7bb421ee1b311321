"""`romo-fast propose`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy import pandas as pd

from romo_fast.cli import options as cli
from romo_fast.cli import shared
from romo_fast.cli.fit import learn, problem_of, refuse_goals_beside_a_model
from romo_fast.cli.options import (
    FITTING,
    LOG_HELP,
    Options,
    answer_options,
    taking,
    text,
)
from romo_fast.cli.report import Report, check_report
from romo_fast.terminal import progress_bars
lazy import romo_fast as rf
lazy from romo_fast.checks import check_count
lazy from romo_fast.data.log import TooFewRowsError
lazy from romo_fast.io import output_suffix
lazy from romo_fast.model import first_trials, proposing
lazy from romo_fast.report.page import write_proposals
lazy from romo_fast.report.summary import rounded, sheet_summary
lazy from romo_fast.request.constraints import check_spelling

logger = logging.getLogger(__name__)


@taking(*FITTING, answer_options)
def propose(
    log: Annotated[list[Path] | None, Argument(description=LOG_HELP)] = None,
    n: Annotated[int, Option("-n", ge=1, description="How many trials to propose.")] = 8,
    given: Annotated[list[str] | None, text("COLUMN=VALUE", "A condition's value.")] = None,
    pending: Annotated[
        Path | None, text("FILE", "Trials under way. By default, the log's rows with no score.")
    ] = None,
    report: Report = None,
    **options: Any,
) -> None:
    """Propose the next trials, as a sheet to fill in and append to the log.

    With no log, or fewer than 10 scores, they are spread evenly over --bounds and --levels.

    \b
    Examples:
      romo-fast propose -n 12 --bounds temp=60:120 --levels ligand=XPhos,SPhos --maximize yield
      romo-fast propose log.csv -n 96 --maximize yield --given solvent=DMF -o plate.xlsx
    """
    refuse_goals_beside_a_model(options)
    check_count(n, first_trials.MAX_TRIALS)
    if output := options["output"]:
        output_suffix(output)
        shared.check_output(output, *(log or ()), pending, options["model"])
    if report:
        check_report(report, *(log or ()), pending, options["model"], output)
    table = cli.read(log, options) if log else None
    running = cli.read(pending, options, is_log=False) if pending else None
    conditions = shared.assignments(given, "--given", "COLUMN=VALUE")
    with progress_bars() as progress:
        if options["model"]:
            model = rf.load(options["model"], options["device"])
        elif (problem := _problem(table, options)) is None:
            if report:
                logger.warning("No page is written, since there is no model to report on yet.")
            taken = [rows for rows in (table, running) if rows is not None]
            return _first_trials(n, conditions, pd.concat(taken) if taken else None, options)
        else:
            model = learn(problem, options, progress)
        request = cli.request(options, model.schema.names)
        found = proposing.propose(model, n, conditions, running, request, progress)
    sheet = rounded(found, found.sheet())
    shared.deliver(sheet, sheet_summary(sheet), output)
    if report and len(sheet):
        write_proposals(found, report, [*model.brief.limits.constraints, *request.constraints])


def _problem(log: pd.DataFrame | None, options: Options) -> Any:
    """None if there is too little to learn from, and the columns' values are given instead."""
    if log is None:
        return None
    try:
        problem = problem_of(log, options, options["constraint"] or ())
    except TooFewRowsError as error:
        if not (options["bounds"] or options["levels"]):
            raise ValueError(
                f"{error} Until then, give --bounds or --levels to spread trials."
            ) from None
        logger.warning("%s These trials are spread evenly.", error)
        return None
    if not options["levels"]:  # which may bring labels that the log lacks
        check_spelling(cli.request(options, log.columns), log)
    return problem


def _first_trials(
    n: int, given: dict[str, str], taken: pd.DataFrame | None, options: Options
) -> None:
    request = cli.request(options, ())
    levels = {name: [value] for name, value in given.items()} | dict(request.by_column("levels"))
    limits: dict[str, Any] = {
        "bounds": request.bounds,
        "steps": request.steps,
        "constraints": request.constraints,
    }
    sheet = rf.design(n, levels=levels, pending=taken, seed=options["seed"], **limits)
    goals = [
        *(options["maximize"] or ()),
        *(options["minimize"] or ()),
        *cli.matches(options["match"]),
    ]
    blanks = [
        name
        for name in goals + (cli.column_names(options["outcome"], ()) or [])
        if name not in sheet
    ]
    sheet = sheet.reindex(columns=[*sheet, *blanks])
    shared.deliver(sheet, sheet_summary(sheet), options["output"])
