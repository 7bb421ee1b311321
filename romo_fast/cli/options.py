"""The options that several commands share, in groups, and what they mean to the library."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option
lazy import pandas as pd

from romo_fast.cli import shared
lazy from romo_fast.data.schema import Roles
lazy from romo_fast.io import read_table
lazy from romo_fast.io.frames import fold
lazy from romo_fast.request.constraints import Request

type Options = dict[str, Any]

LOG_HELP = "CSV, TSV, Excel, Parquet, JSON lines, .npy or .npz. Several files are read as one."


def text(meta: str, about: str, *flags: str) -> Any:
    return Option(*flags, metavar=meta, description=about)


def goal_options(
    maximize: Annotated[
        list[str] | None, text("COLUMN", "A column or formula to raise. Repeat it for a trade-off.")
    ] = None,
    minimize: Annotated[list[str] | None, text("COLUMN", "A column or formula to lower.")] = None,
    match: Annotated[
        list[str] | None, text("COLUMN=VALUE", "A number, LOW:HIGH or a label to come near.")
    ] = None,
    outcome: Annotated[
        list[str] | None, text("A,B", "Other measured columns, to predict and limit.")
    ] = None,
    ranges: Annotated[
        list[str] | None, text("COLUMN=LOW:HIGH", "What an outcome can possibly be.", "--range")
    ] = None,
    ignore: Annotated[list[str] | None, text("A,B", "Columns that play no part.")] = None,
    sequence: Annotated[
        list[str] | None, text("COLUMN", "DNA or protein, to treat letter by letter.")
    ] = None,
    group: Annotated[str | None, text("COLUMN", "The batch or run that rows share.")] = None,
    order: Annotated[
        str | None, text("COLUMN", "The rows' order in time, or 'none' if nothing drifts.")
    ] = None,
    descriptors: Annotated[
        list[str] | None, text("COLUMN=FILE", "A row of numbers for each of a column's labels.")
    ] = None,
    method: Annotated[
        str, text("NAME", "auto, or one of the paper's: see `romo-fast run --help`.")
    ] = "auto",
    preset: shared.Preset = "default",
    setting: shared.Settings = None,
    seed: shared.Seed = 0,
) -> None:
    """What a saved model already knows."""


def role_options(
    adjust: Annotated[
        list[str] | None, text("A,B", "The columns that you can set. 'cio_*' is a pattern.")
    ] = None,
    fix: Annotated[
        list[str] | None, text("A,B", "The given conditions. With --adjust, the rest is ignored.")
    ] = None,
) -> None: ...


def device_options(device: shared.Device = "cpu") -> None: ...


def file_options(
    sheet: Annotated[str | None, text("NAME", "A workbook's sheet.")] = None,
    names: Annotated[str | None, text("A,B", "All column names, for a log that has none.")] = None,
    missing: Annotated[
        list[str] | None, text("CODE", "A value that means 'not measured', such as -200.")
    ] = None,
    decimal: Annotated[
        str | None, text("MARK", "The decimal mark, where 1,234 is ambiguous.")
    ] = None,
    encoding: Annotated[
        str | None, text("NAME", "Of a text file that is not Unicode, such as gbk.")
    ] = None,
) -> None: ...


def limit_options(
    constraint: Annotated[
        list[str] | None,
        text("EXPR", "Such as 'water <= 0.6 * cement', 'CO <= 3' or 'changed() <= 2'."),
    ] = None,
    bounds: Annotated[
        list[str] | None, text("COLUMN=LOW:HIGH", "In place of the logged range.")
    ] = None,
    levels: Annotated[
        list[str] | None, text("COLUMN=A,B", "The only values that a column may take.")
    ] = None,
    step: Annotated[
        list[str] | None, text("COLUMN=SIZE", "Suggest only multiples of this.")
    ] = None,
) -> None:
    """`fit` saves these with the model."""


def change_options(
    max_change: Annotated[
        list[str] | None, text("COLUMN=SIZE", "How far a column may move.")
    ] = None,
) -> None: ...


def answer_options(
    model: Annotated[Path | None, text("FILE", "A model that `fit` saved.")] = None,
    output: Annotated[
        Path | None,
        text(
            "FILE", ".csv, .tsv, .xlsx or .parquet. Without it, a pipe gets CSV.", "--output", "-o"
        ),
    ] = None,
) -> None: ...


FITTING = goal_options, role_options, limit_options, file_options, device_options


def taking[F: Callable[..., None]](*groups: Callable[..., None]) -> Callable[[F], F]:
    """Gives a command the parameters of these groups, which reach it as **options."""

    def extend(command: F) -> F:
        functions: list[Callable[..., None]] = [command, *groups]
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for function in functions
            for parameter in inspect.signature(function).parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return extend


def given(options: Options, *groups: Callable[..., None]) -> bool:
    """Whether any option of these groups is not at its default."""
    parameters = (p for group in groups for p in inspect.signature(group).parameters.values())
    return any((options[p.name] or None) != (p.default or None) for p in parameters)


def read(
    path: Path | list[Path], options: Options, is_log: bool = True, errors: str = "raise"
) -> pd.DataFrame:
    """--sheet and --names describe the log."""
    names = shared.items(options["names"]) if options["names"] else None
    layout = {"sheet": options["sheet"], "names": names} if is_log else {}
    return read_table(
        path,
        errors=errors,
        **layout | {name: options[name] for name in ("missing", "decimal", "encoding")},
    )


def roles(options: Options, columns: pd.Index) -> Roles:
    unordered = fold(options["order"] or "") == "none" and "none" not in map(fold, columns)
    lists: Any = (
        column_names(options[name], columns)
        for name in ("outcome", "ignore", "sequence", "adjust", "fix")
    )
    return Roles(*lists)._replace(
        group=options["group"], order=False if unordered else options["order"]
    )


def request(options: Options, columns: Iterable[Any]) -> Request:
    def sizes(name: str) -> dict[str, float]:
        option = "--" + name.replace("_", "-")
        stated = shared.assignments(options.get(name), option, "COLUMN=SIZE")
        return {column: _number(size, option) for column, size in stated.items()}

    levels = shared.assignments(options["levels"], "--levels", "COLUMN=A,B")
    return Request(
        fixed=column_names(options["fix"], columns),
        adjust=column_names(options["adjust"], columns),
        bounds=spans(options["bounds"], "--bounds"),
        levels={name: shared.items(values) for name, values in levels.items()},
        steps=sizes("step"),
        max_change=sizes("max_change"),
        constraints=options["constraint"] or (),
    )


def spans(texts: list[str] | None, option: str) -> dict[str, Any]:
    stated = shared.assignments(texts, option, "COLUMN=LOW:HIGH")
    return {name: _span(ends, option) for name, ends in stated.items()}


def matches(texts: list[str] | None) -> dict[str, Any]:
    stated = shared.assignments(texts, "--match", "COLUMN=VALUE")
    return {
        name: _span(value, "--match") if ":" in value else value for name, value in stated.items()
    }


def column_names(texts: list[str] | None, columns: Iterable[Any]) -> list[str] | None:
    """Each text is a list with commas, unless it is one column's whole name."""
    whole = set(map(fold, columns))
    names = [
        name for one in texts or () for name in ([one] if fold(one) in whole else shared.items(one))
    ]
    return names if texts else None


def _span(ends: str, option: str) -> list[float | None]:
    if ends.count(":") != 1:
        raise ValueError(f"{option} takes COLUMN=LOW:HIGH once for each column, not {ends!r}.")
    return [_number(end, option) if end else None for end in ends.split(":")]


def _number(value: str, option: str) -> float:
    try:
        return float(value)
    except ValueError:
        raise ValueError(f"{option} needs a number, not {value!r}.") from None
