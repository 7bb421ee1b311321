"""Sweeps over tasks, methods and seeds."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from distributed import as_completed

from romo_fast.data.schema import listed
from romo_fast.files import AnyPath, atomic_path
from romo_fast.io import find_column
from romo_fast.methods import METHODS
from romo_fast.model.plan import AUTO, plan_for
from romo_fast.progress import Progress, silent
from romo_fast.tasks import cio, hartmann, hopper, paper, tfbind8
from romo_fast.tasks.protocol import PROTOCOLS, RANDOM, attempt, judge
from romo_fast.tasks.task import Task
from romo_fast.workers import reuse_freed_memory

Loader = Callable[[int, Path | None], Task]  # from a seed and the place of its data

TASKS: dict[str, Loader] = {
    "hartmann": hartmann.load,
    "tfbind8": tfbind8.load,
    "tfbind8-sample": tfbind8.load_sample,
    "hopper": hopper.load,
    "cio": cio.load,
}
STATISTICS = "mean", "max", "p90", "p80", "median"

logger = logging.getLogger(__name__)


class _Run(NamedTuple):
    task: str
    method: str
    preset: str
    seed: int
    settings: dict[str, Any]
    data: Path | None
    protocol: str


def compare(
    tasks: Iterable[str] | Mapping[str, Task | Loader],
    methods: Iterable[str] = (AUTO,),
    preset: str = "default",
    seeds: int = 5,
    data: AnyPath | None = None,
    keep: AnyPath | None = None,
    client: Any = None,
    device: str = "cpu",
    progress: Progress = silent,
    protocol: str = "paper",
    grid: Mapping[str, Iterable[Any]] | None = None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """A record for each run. Tasks are given by name, or in a dict as a `Task` or as a
    `loader(seed, data)`.

    grid: by setting, the values to try. Every combination of them is run.
    protocol: "paper", or "design-bench" for 128 new designs with no column fixed.
    keep: a folder for finished runs, from which a later call resumes.
    client: a Dask client, over whose workers the runs are spread.
    """
    if not isinstance(tasks, Mapping):
        names = (str(find_column(name, TASKS, "task")) for name in listed(tasks))
        tasks = {name: TASKS[name] for name in names}
    methods = [
        str(find_column(name, [AUTO, *METHODS, RANDOM], "method")) for name in listed(methods)
    ]
    protocol = str(find_column(protocol, PROTOCOLS, "protocol"))
    choices = _choices(grid, settings)
    implied = plan_for(preset, **choices[0]).method
    for choice in choices:  # before any run
        plan_for(preset, **choice)
    methods = list(dict.fromkeys(implied if name == AUTO else name for name in methods))
    runs = [
        _Run(
            task,
            method,
            preset,
            seed,
            paper_settings(task, preset) | choice | {"device": device},
            None if data is None else Path(data).resolve(),  # workers have their own folders
            protocol,
        )
        for task, method, choice, seed in product(tasks, methods, choices, range(seeds))
    ]
    paths = [Path(keep, f"{_fingerprint(run)}.json") if keep else None for run in runs]
    records = {i: record for i, path in enumerate(paths) if path and (record := _kept(path))}
    if records:
        logger.info(
            "%d of %d runs were finished before, and are read from %s.",
            len(records),
            len(runs),
            keep,
        )
    progress("Runs", len(records), len(runs))
    waiting = [i for i in range(len(runs)) if i not in records]
    if client is None:
        finished: Iterable = (
            (i, _perform(tasks[runs[i].task], runs[i], progress)) for i in waiting
        )
    else:
        client.run(reuse_freed_memory, on_error="ignore")
        perform = partial(_perform_on_worker, METHODS)
        futures = {
            client.submit(perform, tasks[runs[i].task], runs[i], pure=False): i for i in waiting
        }
        finished = (
            (futures[future], future.result()) for future in as_completed(futures, loop=client.loop)
        )
    for i, record in finished:
        records[i] = record
        progress("Runs", len(records), len(runs))
        if path := paths[i]:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(path) as temporary:
                temporary.write_text(json.dumps(record))
    return [records[i] for i in range(len(runs))]


def _choices(grid: Any, settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The settings with each combination of the grid's values."""
    if not isinstance(grid, Mapping | None):
        raise ValueError("grid must be a dict of settings and values, such as {'k': [5, 10]}.")
    values = {name: listed(each) for name, each in (grid or {}).items()}
    for name in values:
        if name in settings or name in ("method", "preset"):
            raise ValueError(f"{name} has an argument of its own, so it cannot be in the grid too.")
        if not values[name]:
            raise ValueError(f"The grid has no value for {name}.")
    return [settings | dict(zip(values, each, strict=True)) for each in product(*values.values())]


def paper_settings(task: str, preset: str) -> dict[str, Any]:
    return paper.SETTINGS.get(task, {}) if preset == "paper" else {}


def summarize(records: list[dict[str, Any]]) -> pd.DataFrame:
    """The mean ± deviation over seeds, beside the paper's figures.

    There is a line for each task, method, preset and choice of settings. The last two are shown
    where they tell a task's lines apart.
    """
    groups, by_task = defaultdict(list), defaultdict(list)
    for record in records:
        by_task[record["task"]].append(record.get("settings", {}))
    varying = {task: _varying(settings) for task, settings in by_task.items()}
    for record in records:
        chosen = sorted(record.get("settings", {}).items())
        shown = (f"{name}={value}" for name, value in chosen if name in varying[record["task"]])
        groups[record["task"], record["method"], record["preset"], " ".join(shown)].append(record)
    lines = pd.DataFrame(
        dict(zip(("task", "method", "preset", "settings"), key, strict=True))
        | _figures(pd.DataFrame(runs), _published(runs[0]))
        for key, runs in groups.items()
    )
    same = [name for name in ("preset", "settings") if name in lines and lines[name].nunique() < 2]
    return lines.drop(columns=same)


def _published(record: dict[str, Any]) -> tuple[float, ...]:
    """The default is set beside the paper's own best method."""
    if "protocol" in record.get("settings", {}):
        return ()
    return paper.RESULTS.get(record["task"], {}).get(record["method"].replace(AUTO, "romo"), ())


def _varying(settings: list[dict[str, Any]]) -> set[str]:
    first = settings[0]
    return {
        name
        for other in settings
        for name in first | other
        if first.get(name, ...) != other.get(name, ...)
    }


def _figures(runs: pd.DataFrame, published: Iterable[float]) -> dict[str, str]:
    digits = 3 if runs["max"].abs().max() < 10 else 1
    return (
        {"starts": f"{runs['start_mean'].mean():.{digits}f}"}
        | {s: f"{runs[s].mean():.{digits}f} ± {runs[s].std(ddof=0):.{digits}f}" for s in STATISTICS}
        | {"paper's mean, max, median": ", ".join(f"{v:.{digits}f}" for v in published)}
        | {f"{stage}, s": f"{runs[f'{stage}_seconds'].mean():.1f}" for stage in ("fit", "search")}
    )


def _kept(path: Path) -> dict[str, Any] | None:
    """A finished run's record; None if its file is missing or damaged, so that it is run again."""
    with suppress(FileNotFoundError, ValueError):
        if isinstance(record := json.loads(path.read_bytes()), dict):
            return record
    return None


def _perform(load: Task | Loader, run: _Run, progress: Progress = silent) -> dict[str, Any]:
    task = load if isinstance(load, Task) else load(run.seed, run.data)
    made = attempt(task, run.method, run.preset, run.seed, run.settings, progress, run.protocol)
    asked = dict(zip(run._fields[:5], run, strict=False))
    if run.protocol != PROTOCOLS[0]:
        asked["settings"] = run.settings | {"protocol": run.protocol}
    record = asked | judge(task, made) | {"note": task.note}
    return json.loads(json.dumps(record, default=_plain))  # as it will be when it is read back


def _plain(setting: Any) -> Any:
    return setting.tolist() if isinstance(setting, np.generic | np.ndarray) else str(setting)


def _perform_on_worker(methods: dict[str, Any], load: Task | Loader, run: _Run) -> dict[str, Any]:
    METHODS.update(methods)  # with those that the user added
    return _perform(load, run)


def _fingerprint(run: _Run) -> str:
    """Differs with the run's settings, its data files' sizes and dates, and this package's code."""
    files = [] if run.data is None else [run.data, *sorted(run.data.glob("*"))]
    stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    asked = json.dumps([run, stamps, _code_digest()], sort_keys=True, default=_plain)
    return hashlib.sha256(asked.encode()).hexdigest()[:24]


@cache
def _code_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
