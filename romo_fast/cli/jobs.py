"""From the options of `improve` and `fit` to the library's calls."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import romo_fast as rf
from romo_fast.cli import shared
from romo_fast.data.designs import to_table, to_values
from romo_fast.data.schema import resolve
from romo_fast.io.frames import fold, without_codes
from romo_fast.model import Model
from romo_fast.progress import Progress
from romo_fast.request.constraints import free_inputs
from romo_fast.request.filters import labels_of, numbers_of, where
from romo_fast.request.grammar import parse_condition

Options = dict[str, Any]
DEFAULT_WORST = 10

logger = logging.getLogger(__name__)


def read(path: Path, options: Options, beside: pd.DataFrame | None = None) -> pd.DataFrame:
    """--sheet and --names describe the log. They apply to --rows only if there is no log."""
    layout = {
        "sheet": options["sheet"],
        "names": shared.items(options["names"]) if options["names"] else None,
    }
    return rf.read_table(
        path,
        missing=options["missing"],
        decimal=options["decimal"],
        **(layout if beside is None else {}),
    )


def fit(log: Any, options: Options, progress: Progress) -> Model:
    if (options["maximize"] is None) == (options["minimize"] is None):
        raise ValueError("Name the target column with either --maximize or --minimize.")
    model = rf.fit(
        log,
        ignore=_columns(options["ignore"], log.columns),
        sequences=_columns(options["sequence"], log.columns),
        **_roles(options, log.columns),
        **{
            name: options[name]
            for name in ("maximize", "minimize", "method", "preset", "seed", "device")
        },
        **shared.settings(options["setting"]),
        progress=progress,
    )
    if model.validation.learned:
        logger.info("%s", model.validation)
    return model


def request(columns: pd.Index, options: Options) -> dict[str, Any]:
    """The arguments of `Model.improve` that limit its suggestions."""

    def number(text: str, option: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise ValueError(f"{option} needs a number, not {text!r}.") from None

    def sizes(name: str) -> dict[str, float]:
        option = "--" + name.replace("_", "-")
        given = shared.assignments(options[name], option, "COLUMN=SIZE")
        return {column: number(text, option) for column, text in given.items()}

    bounds = shared.assignments(options["bounds"], "--bounds", "COLUMN=LOW:HIGH")
    if wrong := [text for text in bounds.values() if text.count(":") != 1]:
        raise ValueError(f"--bounds takes COLUMN=LOW:HIGH, not {wrong[0]!r}.")
    levels = shared.assignments(options["levels"], "--levels", "COLUMN=A,B")
    return _roles(options, columns) | {
        "bounds": {
            name: [number(end, "--bounds") if end else None for end in text.split(":")]
            for name, text in bounds.items()
        },
        "levels": {name: shared.items(text) for name, text in levels.items()},
        "steps": sizes("step"),
        "max_change": sizes("max_change"),
        "constraints": options["constraint"] or (),
    }


def check_spelling(log: Any, options: Options) -> None:
    """Raises for the mistakes that need no model, which a user should not wait a fit for."""
    asked = request(log.columns, options)
    for limit in "bounds", "levels", "steps", "max_change":
        for name in asked[limit]:
            resolve(name, log.columns)
    if not options["rows"]:  # whose own columns an expression could name
        for text in asked["constraints"]:
            parse_condition(text, log.columns, lambda name: labels_of(log, name))
        for text in options["where"] or ():
            where(log, text)


def choose_rows(
    model: Model, log: Any, given: pd.DataFrame | None, options: Options
) -> pd.DataFrame:
    if given is not None and Path(options["rows"]).suffix.lower() == ".npy":
        positions = [str(place) for place in range(len(model.schema.parts))]
        given = to_table(model.schema, given.to_numpy()) if list(given) == positions else given
    rows = to_table(model.schema, log if given is None else given)
    for text in options["where"] or ():
        rows = rows[where(without_codes(rows, model.schema.missing), text)]
        if rows.empty:
            raise ValueError(f"No row meets {' and '.join(options['where'])!r}.")
    if options["each"]:
        return _each_condition(model, rows, _roles(options, rows.columns))
    if given is not None:
        return rows
    if model.schema.target not in rows:
        raise ValueError(
            f"The log has no {model.schema.target!r} to find its worst rows by: use --rows."
        )
    measured = without_codes(rows, model.schema.missing)
    scores = numbers_of(measured, model.schema.target) * model.scale.sign
    return rows.iloc[np.argsort(scores, kind="stable")[: options["worst"] or DEFAULT_WORST]]


def _each_condition(model: Model, rows: pd.DataFrame, roles: dict[str, Any]) -> pd.DataFrame:
    """The first row with each combination of fixed values, less its adjustable columns."""
    schema = model.schema
    free = free_inputs(schema, model.held(**roles), roles["adjust"])
    conditions = pd.DataFrame(to_values(schema, rows, free)).loc[:, ~free]
    given = {schema.inputs[number].source for number in conditions.columns}
    first = ~conditions.duplicated().to_numpy() if given else np.arange(len(rows)) == 0
    return rows.loc[first, [name for name in rows.columns if name in given]]


def _roles(options: Options, columns: Iterable[Any]) -> dict[str, Any]:
    return {
        "adjust": _columns(options["adjust"], columns),
        "fixed": _columns(options["fix"], columns),
    }


def _columns(texts: list[str] | None, columns: Iterable[Any]) -> list[str] | None:
    """Each text is a list with commas, unless it is one column's whole name."""
    whole = set(map(fold, columns))
    return (
        [name for text in texts for name in ([text] if fold(text) in whole else shared.items(text))]
        if texts
        else None
    )
