"""`romo-fast backtest`, and the backtest that a report leads with."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument
lazy import pandas as pd

from romo_fast.cli import options as cli
from romo_fast.cli import shared
from romo_fast.cli.fit import problem_of
from romo_fast.cli.options import (
    FITTING,
    LOG_HELP,
    Options,
    answer_options,
    change_options,
    taking,
)
from romo_fast.terminal import progress_bars
lazy from romo_fast.io import output_suffix, write_table
lazy from romo_fast.methods.device import checked_device
lazy from romo_fast.model.backtesting import Backtest, run
lazy from romo_fast.model.fitting import Problem
lazy from romo_fast.model.plan import plan_for
lazy from romo_fast.report.verdict import backtest_sentences

logger = logging.getLogger(__name__)


@taking(*FITTING, change_options, answer_options)
def backtest(
    log: Annotated[list[Path], Argument(description=LOG_HELP)],
    **options: Any,
) -> None:
    """Say what the advice would have gained, by the measurements of rows that it never saw.

    With -o, also write each of those rows' measured and predicted values.

    Example: romo-fast backtest plant.csv --minimize NOx --adjust air,tilt --fix load
    """
    if options["model"]:
        raise ValueError("A backtest fits its own models, to the log's past. Leave out --model.")
    if output := options["output"]:
        output_suffix(output)
        shared.check_output(output, *log)
    table = cli.read(log, options)
    result = _run(problem_of(table, options, options["constraint"] or ()), table, options)
    if output:
        write_table(result.rows.reset_index(names="romo_row"), output)
    print(shared.printable("\n".join(backtest_sentences(result))))


def backtest_for_page(problem: Problem, log: pd.DataFrame, options: Options) -> Backtest | None:
    """None if the log's own rows cannot meet a request that was made for other rows."""
    try:
        return _run(problem, log, options)
    except ValueError as error:
        logger.warning("The page has no backtest. %s", error)
        return None


def _run(problem: Problem, log: pd.DataFrame, options: Options) -> Backtest:
    plan = plan_for(options["preset"], options["method"], **shared.settings(options["setting"]))
    request, device = cli.request(options, problem.log.schema.names), options["device"]
    with progress_bars() as progress:
        return run(problem, log, request, plan, checked_device(device), progress)
