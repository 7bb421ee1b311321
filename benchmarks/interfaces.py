"""Time each way in: files, the library's calls, the commands, and two of those at once.

python -m benchmarks.interfaces [files] [calls] [commands] [sharing]
"""

import logging
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import romo_fast as rf
from benchmarks.scale import make_log
from benchmarks.timing import machine, median_seconds, print_header, print_row

EXAMPLES = Path(__file__).parents[1] / "examples"
FIT = "fit demo/log.csv --maximize yield --fix substrate -o m.romo"
PANDAS_READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "xlsx": partial(pd.read_excel, engine="calamine"),
}


def files() -> None:
    def as_words(table: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(np.where(table > 0, "XPhos", "dppf")).add_prefix("c")

    long, wide = make_log(100_000, 49).round(4), make_log(500, 4999).round(4)
    columns = "`read_table`, s", "pandas, s", "`write_table`, s", "pyarrow, s"
    print_header(machine(), "Table", "File", *columns)
    for kind, suffix, table in [
        ("floats", "csv", long),
        ("integers", "csv", (100 * long).astype(int)),
        ("words", "csv", as_words(long.iloc[:, :10])),
        ("floats", "csv", wide),
        ("integers", "csv", (100 * wide).astype(int)),
        ("floats", "parquet", long),
        ("floats", "xlsx", long[:2000]),
    ]:
        path, size = f"table.{suffix}", "{:,} × {:,}".format(*table.shape)
        writing = median_seconds(partial(rf.write_table, table, path), hopeless=0)
        readers = rf.read_table, PANDAS_READERS[suffix]
        seconds = *(median_seconds(partial(read, path), hopeless=1) for read in readers), writing
        arrow = partial(pyarrow.csv.write_csv, pa.table(table), "arrow.csv")
        peer = f"{median_seconds(arrow, hopeless=0):.2f}" if suffix == "csv" else ""
        print_row(f"{size} {kind}", f"`.{suffix}`", *(f"{s:.2f}" for s in seconds), peer)


def calls() -> None:
    """Each once, in the processor's time, which other programs on the machine hardly change."""

    def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        began = time.process_time()
        result = call(*arguments, **options)
        seconds.append(time.process_time() - began)
        return result

    rf.fit(make_log(40, 3), maximize="c3")  # loads the libraries
    of_ten = "`improve` 10", "`explain` 10", "Report on 10", "`propose` 8"
    print_header(machine(), "Log", "`fit`", "`predict` 1,000", *of_ten, "`load`", "`backtest`")
    for length, width in (100, 5), (1000, 10), (10_000, 10):
        seconds: list[float] = []
        log, goal = make_log(length, width), {"maximize": f"c{width}", "fixed": "c1"}
        model, rows = timed(rf.fit, log, **goal), log[:10]
        timed(model.predict, make_log(1000, width))
        better = timed(model.improve, rows)
        timed(model.explain, rows, better)
        timed(rf.write_report, model, rows, better, "report.html")
        timed(model.propose, 8, given={"c1": 0})
        model.save("m.romo")
        timed(rf.load, "m.romo")
        timed(rf.backtest, log, **goal)
        print_row(f"{length:,} × {width}", *(f"{s:.2f}" for s in seconds))


def commands() -> None:
    runpy.run_path(str(EXAMPLES / "demo.py"))
    print_header(machine(), "Command, on the demo's log", "Seconds")
    for line in [
        "--help",
        FIT,
        "improve demo/log.csv --model m.romo",
        "improve demo/log.csv --model m.romo --report report.html",
        "propose --model m.romo --given substrate=bromide",
    ]:
        print_row(f"`{line}`", f"{median_seconds(partial(_run, line), hopeless=1):.1f}")


def sharing() -> None:
    """Two commands at once, each with a thread for every core."""
    runpy.run_path(str(EXAMPLES / "demo.py"))
    print_header(machine(), "GOMP_SPINCOUNT", "One fit, s", "Two at once, s")
    for spins in "1000", "300000":  # ours, and OpenMP's own
        os.environ["GOMP_SPINCOUNT"] = spins
        seconds = (median_seconds(partial(_run, *[FIT] * n), hopeless=1) for n in (1, 2))
        print_row(spins, *(f"{s:.1f}" for s in seconds))


def _run(*lines: str) -> None:
    commands = [[sys.executable, "-m", "romo_fast", *line.split()] for line in lines]
    with ThreadPoolExecutor() as threads:
        list(threads.map(partial(subprocess.run, capture_output=True, check=True), commands))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {"files": files, "calls": calls, "commands": commands, "sharing": sharing}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in sys.argv[1:] or parts:
            parts[name]()
