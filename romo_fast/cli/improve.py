"""`romo-fast improve` and `romo-fast fit`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from romo_fast.cli import shared
from romo_fast.files import refuse_overwrite
lazy import romo_fast as rf
lazy from romo_fast.cli import jobs
lazy from romo_fast.io import csv_text, output_suffix
lazy from romo_fast.model import Model
lazy from romo_fast.report.changes import Changes, decimals


def _text(meta: str, text: str) -> Any:
    return Option(metavar=meta, help=text)


Maximize = Annotated[str | None, _text("COLUMN", "The target to raise.")]
Minimize = Annotated[str | None, _text("COLUMN", "The target to lower.")]
Adjust = Annotated[list[str] | None, _text("A,B", "The columns that you can set.")]
Fix = Annotated[
    list[str] | None, _text("A,B", "The given conditions. With --adjust, the rest is ignored.")
]
Ignore = Annotated[
    list[str] | None, _text("A,B", "Other outcomes, and readings that follow from the settings.")
]
Sequence = Annotated[
    list[str] | None, _text("COLUMN", "DNA or protein, to treat letter by letter.")
]
Sheet = Annotated[str | None, _text("NAME", "A workbook's sheet.")]
Names = Annotated[str | None, _text("A,B", "All column names, for a log that has none.")]
Missing = Annotated[
    list[str] | None, _text("CODE", "A value that means 'not measured', such as -200.")
]
Decimal = Annotated[str | None, _text("MARK", "The decimal mark, where 1,234 is ambiguous.")]
Method = Annotated[str, _text("NAME", "The surrogate: see `romo-fast run --help`.")]


def fit(
    context: Context,
    log: Annotated[Path, Argument(help="CSV, TSV, Excel, Parquet, .npy or .npz.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The model file. It contains the training rows.")
    ],
    maximize: Maximize = None,
    minimize: Minimize = None,
    adjust: Adjust = None,
    fix: Fix = None,
    ignore: Ignore = None,
    sequence: Sequence = None,
    sheet: Sheet = None,
    names: Names = None,
    missing: Missing = None,
    decimal: Decimal = None,
    method: Method = "romo",
    preset: shared.Preset = "default",
    setting: shared.Settings = None,
    seed: shared.Seed = 0,
    device: shared.Device = "cpu",
) -> None:
    """Learn from a log, and save the model for `improve --model`.

    Example: romo-fast fit log.csv --maximize yield --ignore purity -o m.romo
    """
    _check_output(output, log)
    with shared.progress_bars() as progress:
        jobs.fit(jobs.read(log, context.params), context.params, progress).save(output)


def improve(
    context: Context,
    log: Annotated[Path | None, Argument(help="CSV, TSV, Excel, Parquet, .npy or .npz.")] = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    adjust: Adjust = None,
    fix: Fix = None,
    ignore: Ignore = None,
    sequence: Sequence = None,
    rows: Annotated[
        Path | None, _text("FILE", "The rows to improve. They need only the fixed columns.")
    ] = None,
    worst: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Improve the log's N worst rows. The default is 10."),
    ] = None,
    each: Annotated[
        bool, Option("--each", help="One suggestion for each combination of the fixed columns.")
    ] = False,
    where: Annotated[
        list[str] | None, _text("EXPR", "Only rows such as 'age == 28 and cement < 300'.")
    ] = None,
    constraint: Annotated[
        list[str] | None, _text("EXPR", "Such as 'water <= 0.6 * cement' or 'a + b == old(a + b)'.")
    ] = None,
    bounds: Annotated[
        list[str] | None, _text("COLUMN=LOW:HIGH", "In place of the logged range.")
    ] = None,
    levels: Annotated[
        list[str] | None, _text("COLUMN=A,B", "The only values that a column may take.")
    ] = None,
    step: Annotated[
        list[str] | None, _text("COLUMN=SIZE", "Suggest only multiples of this.")
    ] = None,
    max_change: Annotated[
        list[str] | None, _text("COLUMN=SIZE", "How far a column may move.")
    ] = None,
    n: Annotated[int, Option("-n", min=1, help="Distinct alternatives for each row.")] = 1,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help=".csv, .tsv, .xlsx or .parquet. Without it, a pipe gets CSV."
        ),
    ] = None,
    report: Annotated[Path | None, _text("FILE", "Also write an HTML page.")] = None,
    model: Annotated[Path | None, _text("FILE", "A model that `fit` saved.")] = None,
    sheet: Sheet = None,
    names: Names = None,
    missing: Missing = None,
    decimal: Decimal = None,
    method: Method = "romo",
    preset: shared.Preset = "default",
    setting: shared.Settings = None,
    seed: shared.Seed = 0,
    device: shared.Device = "cpu",
    scheduler: shared.Scheduler = None,
) -> None:
    """Suggest how to set the adjustable columns, given the fixed ones.

    \b
    Examples:
      romo-fast improve log.csv --maximize yield --adjust temp,time --fix substrate -o better.csv
      romo-fast improve mix.xlsx --maximize strength --fix age --constraint "cement <= old(cement)"
      romo-fast improve --model m.romo --rows today.csv --fix load,weather --report today.html
    """
    if log is None and not (model and rows):
        raise ValueError("Give a log, or both --model and --rows.")
    if model and (
        maximize
        or minimize
        or ignore
        or sequence
        or setting
        or seed
        or (method, preset) != ("romo", "default")
    ):
        raise ValueError("A saved model has its target, columns and settings: give those to `fit`.")
    if worst and (rows or each):
        raise ValueError("Give --worst or else --rows or --each.")
    if scheduler and not (rows and output and not (report or where or each)):
        raise ValueError(
            "--scheduler needs --rows and -o, and takes no --report, --where or --each."
        )
    if scheduler and model and (missing or names or decimal):
        raise ValueError(
            "--scheduler reads --rows as they are stored, with the model's missing-value codes. "
            "It takes no --missing, --names or --decimal."
        )
    options = context.params
    if output and not scheduler:
        output_suffix(output)
        _check_output(output, log, rows, model)
    if report:
        _check_output(report, log, rows, model, output)
    table = jobs.read(log, options) if log else None
    given = jobs.read(rows, options, beside=table) if rows and not scheduler else None
    if not model:
        jobs.check_spelling(table, options)
    with shared.progress_bars() as progress:
        fitted = rf.load(model, device) if model else jobs.fit(table, options, progress)
        request = jobs.request(fitted.schema.names, options)
        if rows and output and scheduler:
            with shared.cluster(scheduler) as client:
                rf.improve_parquet(fitted, rows, output, client, n=n, **request)
            return
        chosen = jobs.choose_rows(fitted, table, given, options)
        suggestions = fitted.improve(chosen, n=n, progress=progress, **request)
    _deliver(fitted, chosen, suggestions, output, report)


def _deliver(
    model: Model, rows: Any, suggestions: Any, output: Path | None, report: Path | None
) -> None:
    digits = decimals(model.validation.baseline_error) + 1
    tidy = suggestions.round(
        dict.fromkeys(["romo_predicted", "romo_gain", "romo_uncertainty"], digits)
        | {"romo_support": 3}
    )
    piped = output is None and not sys.stdout.isatty()
    if output:
        rf.write_table(tidy, output)
    if report:
        rf.write_report(model, rows, suggestions, report)
    print(Changes(model, rows, suggestions).summary(), file=sys.stderr if piped else sys.stdout)
    if piped:
        sys.stdout.write(csv_text(tidy))


def _check_output(output: Path, *inputs: Path | None) -> None:
    """Before any long work."""
    refuse_overwrite(output, *inputs)
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {output}: name a file in a folder that exists.")
