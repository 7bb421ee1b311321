"""What several commands use: lists, settings, output and a cluster."""

import ast
import csv
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Option
lazy import distributed
lazy import pandas as pd

from romo_fast.files import refuse_overwrite
lazy from romo_fast.io import csv_text, write_table
lazy from romo_fast.model.plan import plan_for

Preset = Annotated[str, Option(description="default, or paper for the published method.")]
Device = Annotated[str, Option(description="cpu or cuda.")]
Seed = Annotated[int, Option(ge=0, description="The same seed gives the same answer.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", description="A setting, such as k=20 or hidden=256,256."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", description="Spread the work over this Dask cluster.")
]


def items(text: str) -> list[str]:
    """A list with commas. An item that holds a comma goes in double quotes."""
    return [
        item.strip() for item in next(csv.reader([text], skipinitialspace=True)) if item.strip()
    ]


def assignments(texts: list[str] | None, option: str, form: str) -> dict[str, str]:
    """Values by name. Those of a repeated name become one list with commas."""
    given: dict[str, list[str]] = {}
    for text in texts or []:
        if "=" not in text:
            raise ValueError(f"{option} takes {form}, not {text!r}.")
        name, value = map(str.strip, text.split("=", 1))
        given.setdefault(name, []).append(value)
    return {name: ",".join(values) for name, values in given.items()}


def settings(texts: list[str] | None) -> dict[str, Any]:
    chosen = {}
    for name, (value, *others) in swept_settings(texts).items():
        if others:
            raise ValueError(f"--set gives {name} several values, which only `run` can compare.")
        chosen[name] = value
    return chosen


def swept_settings(texts: list[str] | None) -> dict[str, list[Any]]:
    """Several values take commas, or a repeated --set. In `hidden`, those part the layers."""

    def parse(text: str) -> Any:
        try:
            return ast.literal_eval(text.capitalize())
        except ValueError, SyntaxError:
            return text

    given: dict[str, list[Any]] = {}
    for text in texts or ():
        ((name, values),) = assignments([text], "--set", "NAME=VALUE").items()
        if name in ("method", "preset", "seed", "seeds", "device"):
            raise ValueError(f"Use --{name}, not --set.")
        for value in map(parse, [values] if name == "hidden" else items(values) or [""]):
            given.setdefault(name, []).append(value)
    plan_for(**{name: values[0] for name, values in given.items()})
    return given


def check_output(output: Path, *inputs: Path | None) -> None:
    """Before any long work."""
    refuse_overwrite(output, *inputs)
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {output}: name a file in a folder that exists.")


def deliver(table: pd.DataFrame, summary: str, output: Path | None) -> None:
    """A terminal gets the summary. The table goes to the file, or else to a pipe."""
    piped = output is None and not sys.stdout.isatty()
    if output:
        write_table(table, output)
    print(printable(summary), file=sys.stderr if piped else sys.stdout)
    if piped:
        sys.stdout.write(csv_text(table))


def printable(text: str) -> str:
    """With the codes that would command a terminal, or reorder a line, spelt out."""
    codes = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(codes, lambda code: ascii(code[0])[1:-1], text)


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """A Dask client, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        connect = distributed.Client
    except ImportError as error:
        raise ImportError("--scheduler needs `pip install distributed`.") from error
    with connect(address) as client:
        yield client
