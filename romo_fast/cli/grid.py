"""`--grid`: the conditions that a table of settings is over."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

lazy import numpy as np

from romo_fast.cli import shared
from romo_fast.cli.options import Options, column_names
lazy from romo_fast.data.schema import Schema
lazy from romo_fast.model.tabulating import MOST_CELLS
lazy from romo_fast.request.constraints import Request, free_inputs


def grid_over(
    options: Options, schema: Schema, free: np.ndarray, request: Request
) -> dict[Hashable, Any]:
    """Empty if no table is asked for. `--each` asks for one where the log's own combinations of
    one or two conditions would be as many as its rows."""
    over: dict[Hashable, Any] = {}
    for text in options["grid"] or ():
        name, _, values = (text, "", "") if text in schema.names else text.partition("=")
        over |= (
            {name: _values(values)}
            if values
            else dict.fromkeys(column_names([name], schema.names) or ())
        )
    if options["each"] and not (over or options["rows"] or options["where"]):
        request = request.under(schema, free)
        held = np.flatnonzero(~free_inputs(schema, request.fixed, request.adjust))
        given = [schema.inputs[number] for number in held]
        if len(given) <= 2 and any(column.kind == "real" for column in given):
            return dict.fromkeys(column.name for column in given)
    return over


def _values(text: str) -> Any:
    if ":" not in text or "," in text:
        return shared.items(text)
    with suppress(ValueError):
        low, high, step = map(float, text.split(":"))
        if step > 0 and 0 <= (high - low) / step < MOST_CELLS:
            steps = np.arange(int((high - low) / step + 1e-9) + 1)
            return [float(f"{value:.12g}") for value in low + step * steps]
    raise ValueError(f"--grid takes LOW:HIGH:STEP with under {MOST_CELLS:,} steps, not {text!r}.")
