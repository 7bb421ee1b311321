"""`romo-fast improve`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option
lazy import pandas as pd

from romo_fast.cli import options as cli
from romo_fast.cli import shared
from romo_fast.cli.backtest import backtest_for_page
from romo_fast.cli.fit import learn, problem_of, refuse_goals_beside_a_model
from romo_fast.cli.grid import fixed_with_grid, implied_grid, stated_grid
from romo_fast.cli.options import (
    FITTING,
    LOG_HELP,
    Options,
    answer_options,
    change_options,
    taking,
    text,
)
from romo_fast.cli.report import Report, check_report
from romo_fast.terminal import progress_bars
lazy import romo_fast as rf
lazy from romo_fast.checks import check_count
lazy from romo_fast.cluster import count_served
lazy from romo_fast.data.designs import to_table
lazy from romo_fast.data.schema import Schema
lazy from romo_fast.io import output_suffix
lazy from romo_fast.model import Model, improving, selection, serving, tabulating
lazy from romo_fast.report.page import write_page
lazy from romo_fast.report.summary import rounded, served_summary, table_summary
lazy from romo_fast.request.constraints import free_inputs

DEFAULT_WORST = 10
SOME_SERVED = 3  # an exit code: 1 is a failure, and 2 a wrong command line


@taking(*FITTING, change_options, answer_options)
def improve(
    log: Annotated[list[Path] | None, Argument(description=LOG_HELP)] = None,
    rows: Annotated[
        Path | None, text("FILE", "The rows to improve. They need only the fixed columns.")
    ] = None,
    worst: Annotated[
        int | None,
        Option(ge=1, metavar="N", description="Improve the log's N worst rows. The default is 10."),
    ] = None,
    each: Annotated[
        bool,
        Option("--each", description="One suggestion for each combination of the fixed columns."),
    ] = False,
    grid: Annotated[
        list[str] | None,
        text("COLUMN[=LOW:HIGH:STEP]", "A smooth table of settings over one or two conditions."),
    ] = None,
    where: Annotated[
        list[str] | None, text("EXPR", "Only rows such as 'age == 28 and cement < 300'.")
    ] = None,
    n: Annotated[int, Option("-n", ge=1, description="Distinct alternatives for each row.")] = 1,
    errors: Annotated[
        Literal["raise", "keep"],
        Option(description="With keep, a row that cannot be served comes back unchanged."),
    ] = "raise",
    report: Report = None,
    backtest: Annotated[bool, Option(description="In the page. It takes three more fits.")] = True,
    scheduler: shared.Scheduler = None,
    **options: Any,
) -> None:
    """Suggest how to set the adjustable columns, given the fixed ones.

    The exit code is 0 if all rows were served, 3 if only some were, and 1 on failure.

    \b
    Examples:
      romo-fast improve log.csv --maximize yield --adjust temp,time --fix substrate -o better.csv
      romo-fast improve mix.xlsx --maximize strength --fix age --constraint "cement <= old(cement)"
      romo-fast improve plant.csv --minimize NOx --outcome CO --fix load --constraint "CO <= 3"
      romo-fast improve --model m.romo --rows today.csv --fix load,weather --report today.html
    """
    options |= {"log": log, "rows": rows, "worst": worst, "each": each, "where": where}
    options |= {"report": report, "grid": grid, "scheduler": scheduler}
    _check(options)
    check_count(n, improving.MAX_ALTERNATIVES)
    table = cli.read(log, options) if log else None
    given = cli.read(rows, options, not log, errors) if rows and not scheduler else table
    with progress_bars() as progress:
        if options["model"]:
            model = rf.load(options["model"], options["device"])
        else:
            assert table is not None
            options["fix"] = fixed_with_grid(options, table.columns)
            problem = problem_of(table, options, options["constraint"] or ())
            request = cli.request(options, problem.log.schema.names)
            if not scheduler:
                problem.check(_matching(problem.log.schema, given, options), request)
            model = learn(problem, options, progress)
        request = cli.request(options, model.schema.names)
        if rows and scheduler:
            with shared.cluster(scheduler) as client:
                asked: Any = vars(request) | {"n": n, "errors": errors, "progress": progress}
                parts = rf.improve_parquet(model, rows, options["output"], client, **asked)
            return _exit_by(*count_served(parts))
        over = stated_grid(options, model.schema.names) or implied_grid(options, model, request)
        layout = None
        if over:
            if n > 1:
                raise ValueError("A table of settings has one suggestion in each cell: drop -n.")
            found, layout = tabulating.tabulate(model, over, request, progress)
            frame = found.frame()
        else:
            served = serving.serve(
                model, _chosen(model, given, options), request, n, errors, progress
            )
            found, frame = served.found, served.frame()
    said = table_summary(found, layout) if layout else served_summary(served)
    shared.deliver(rounded(found, frame), said, options["output"])
    if report and len(found.rows):
        wanted = backtest and not options["model"]
        tested = backtest_for_page(problem, table, options) if wanted else None
        write_page(found, report, tested, model.in_full(request).constraints, layout)
    _exit_by(len(found.rows), len(frame))


def _exit_by(served: int, total: int) -> None:
    if not served:
        raise ValueError("No row could be served. They are all written as they were.")
    if served < total:
        raise Exit(SOME_SERVED)


def _check(options: Options) -> None:
    """Before any long work."""
    log, rows, model, output, report = (
        options[n] for n in ("log", "rows", "model", "output", "report")
    )
    if not log and not (model and (rows or options["grid"])):
        raise ValueError("Give a log, or both --model and --rows.")
    refuse_goals_beside_a_model(options)
    if options["worst"] and (rows or options["each"]):
        raise ValueError("Give --worst or else --rows or --each.")
    if options["grid"] and (rows or options["worst"] or options["where"]):
        raise ValueError("--grid makes its own rows, and takes no --rows, --worst or --where.")
    if options["scheduler"]:
        if not (rows and output) or report or options["where"] or options["each"]:
            raise ValueError(
                "--scheduler needs --rows and -o, and takes no --report, --where or --each."
            )
        if model and (options["missing"] or options["names"] or options["decimal"]):
            raise ValueError(
                "--scheduler reads --rows as they are stored, with the model's missing-value "
                "codes. It takes no --missing, --names or --decimal."
            )
    elif output:
        output_suffix(output)
        shared.check_output(output, *(log or ()), rows, model)
    if report:
        check_report(report, *(log or ()), rows, model, output)


def _matching(schema: Schema, table: pd.DataFrame, options: Options) -> pd.DataFrame:
    unnamed = options["rows"] and options["rows"].suffix.lower() == ".npy"
    if unnamed and list(table) == [str(place) for place in range(len(schema.parts))]:
        table = to_table(schema, table.to_numpy())
    return selection.matching(schema, table, options["where"])


def _chosen(model: Model, table: pd.DataFrame, options: Options) -> pd.DataFrame:
    table = _matching(model.schema, table, options)
    if options["each"]:
        request = model.in_full(cli.request(options, model.schema.names))
        free = free_inputs(model.schema, request.fixed, request.adjust)
        return selection.each_condition(model.schema, table, free)
    return (
        table if options["rows"] else model.select(table, worst=options["worst"] or DEFAULT_WORST)
    )
