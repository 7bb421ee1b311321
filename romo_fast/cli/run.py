"""`romo-fast run`: the paper's comparison."""

import json
import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy import pandas as pd

from romo_fast.cli import shared
from romo_fast.terminal import progress_bars
lazy from romo_fast.methods import METHODS
lazy from romo_fast.report.hartmann import draw_hartmann
lazy from romo_fast.tasks import compare, hartmann, paper, summarize
lazy from romo_fast.tasks.cache import cache_path
lazy from romo_fast.tasks.protocol import attempt


def run(
    tasks: Annotated[
        list[str], Argument(description="hartmann, tfbind8, tfbind8-sample, hopper or cio.")
    ],
    method: Annotated[
        list[str] | None,
        Option(
            description="auto, romo, romo-attention, rem, rem-attention, grad, coms, iom, "
            "random, or all."
        ),
    ] = None,
    preset: shared.Preset = "default",
    protocol: Annotated[
        str, Option(description="paper, or design-bench for 128 new designs with no column fixed.")
    ] = "paper",
    seeds: Annotated[int, Option(ge=1, description="How many seeds to run.")] = 5,
    data: Annotated[
        Path | None, Option(exists=True, description="The tasks' files, if you have them.")
    ] = None,
    setting: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=A,B", description="A setting, or several values to compare."),
    ] = None,
    as_json: Annotated[bool, Option("--json", description="Print a record for each run.")] = False,
    fresh: Annotated[
        bool, Option("--fresh", description="Neither read nor keep finished runs.")
    ] = False,
    plots: Annotated[
        Path | None,
        Option(file_okay=False, description="A folder for the paper's pictures of Hartmann."),
    ] = None,
    device: shared.Device = "cpu",
    scheduler: shared.Scheduler = None,
) -> None:
    """Compare methods on the paper's tasks. An interrupted sweep resumes.

    Example: romo-fast run hartmann --preset paper --method romo,grad --set k=5,10
    """
    for layer in "data", "learners", "model":
        logging.getLogger(f"romo_fast.{layer}").setLevel(logging.ERROR)
    tasks, methods = _items(tasks), _items(method or []) or ["auto"]
    methods = ["auto", *METHODS, "random"] if "all" in methods else methods
    grid, keep = shared.swept_settings(setting), None if fresh else cache_path("runs")
    if plots and any(values[1:] for values in grid.values()):
        raise ValueError("--plots draws one choice of settings: give each --set one value.")
    if plots and ((tasks, preset) != (["hartmann"], "paper") or methods == ["random"]):
        raise ValueError("--plots is for `run hartmann --preset paper`, with a method that fits.")
    with shared.cluster(scheduler) as client, progress_bars() as progress:
        records = compare(
            tasks,
            methods,
            preset,
            seeds,
            data,
            keep,
            client,
            device,
            progress,
            protocol,
            grid,
        )
        if plots:
            settings = shared.settings(setting)
            _draw(dict.fromkeys(record["method"] for record in records), settings, plots, progress)
    for task, note in {record["task"]: record.pop("note") for record in records}.items():
        if note:
            print(f"{task}: {note}", file=sys.stderr)
    print(json.dumps(records, indent=1) if as_json else _aligned(summarize(records)))


def _items(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(item for text in texts for item in shared.items(text)))


def _aligned(table: pd.DataFrame) -> str:
    """Headings such as "fit, s" hold spaces, so two spaces set the columns apart."""
    lines = [table.columns.tolist(), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines
    )


def _draw(methods: Iterable[str], settings: dict[str, Any], folder: Path, progress: Any) -> None:
    task, settings = hartmann.load(0), paper.SETTINGS["hartmann"] | settings
    models = {name: attempt(task, name, "paper", 0, settings, progress).model for name in methods}
    draw_hartmann(task, {name: model for name, model in models.items() if model}, folder)
