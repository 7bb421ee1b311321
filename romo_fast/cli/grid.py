"""`--grid`: the conditions that a table of settings is over."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

lazy import numpy as np
lazy import pandas as pd

from romo_fast.cli import shared
from romo_fast.cli.options import Options, column_names
lazy from romo_fast.model import Model
lazy from romo_fast.model.tabulating import MOST_CELLS
lazy from romo_fast.request.constraints import Request, free_inputs


def stated_grid(options: Options, columns: pd.Index) -> dict[Any, Any]:
    """Each condition's values, or None for round ones."""
    over: dict[Any, Any] = {}
    for text in options["grid"] or ():
        name, _, values = (text, "", "") if text in columns else text.partition("=")
        names = column_names([name], columns) or ()
        over |= {name: _values(values)} if values else dict.fromkeys(names)
    return over


def fixed_with_grid(options: Options, columns: pd.Index) -> list[str] | None:
    """A grid's conditions need no --fix. Given --adjust alone, all else is fixed already."""
    if options["adjust"] and not options["fix"]:
        return None
    return [*(options["fix"] or ()), *stated_grid(options, columns)] or None


def implied_grid(options: Options, model: Model, request: Request) -> list[Hashable]:
    """`--each` asks for a table over one or two conditions, if their values hardly repeat."""
    if not options["each"] or options["rows"] or options["where"]:
        return []
    request = model.in_full(request)
    held = np.flatnonzero(~free_inputs(model.schema, request.fixed, request.adjust))
    given = [model.schema.inputs[number] for number in held]
    continuous = len(given) <= 2 and any(column.kind == "real" for column in given)
    return [column.name for column in given if continuous]


def _values(text: str) -> Any:
    if ":" not in text or "," in text:
        return shared.items(text)
    with suppress(ValueError):
        low, high, step = map(float, text.split(":"))
        if step > 0 and 0 <= (high - low) / step < MOST_CELLS:
            steps = np.arange(int((high - low) / step + 1e-9) + 1)
            return [float(f"{value:.12g}") for value in low + step * steps]
    raise ValueError(f"--grid takes LOW:HIGH:STEP with under {MOST_CELLS:,} steps, not {text!r}.")
