"""Time what surrounds the fit and the search: files, saved models, reports and start-up.

python -m benchmarks.interfaces [files] [models] [commands]
"""

import logging
import runpy
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import romo_fast as rf
from benchmarks.scale import make_log
from benchmarks.timing import machine, median_seconds, print_header, print_row

DEMO = Path(__file__).parents[1] / "examples" / "demo.py"
QUICK = {"epochs": 20, "gaussian_process": False, "steps": 5}  # the fit and search are not timed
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


def models() -> None:
    columns = "Predict a row, ms", "Save, ms", "Load, ms", "Report on 20 rows, ms"
    print_header(machine(), "Log", *columns)
    for length, width in (1000, 10), (1000, 5000):
        log = make_log(length, width)
        model = rf.fit(log, maximize=f"c{width}", **QUICK)
        calls = [
            partial(model.predict, log[:1]),
            partial(model.save, "m.romo"),
            partial(rf.load, "m.romo"),
            partial(rf.write_report, model, log[:20], model.improve(log[:20]), "report.html"),
        ]
        print_row(f"{length:,} × {width:,}", *(f"{1e3 * median_seconds(c):.0f}" for c in calls))


def commands() -> None:
    runpy.run_path(str(DEMO))
    print_header(machine(), "Command, on the demo's log", "Seconds")
    for line in [
        "--help",
        "info",
        "fit demo/log.csv --maximize yield --fix substrate -o m.romo",
        "improve demo/log.csv --model m.romo",
        "improve demo/log.csv --model m.romo --report report.html",
    ]:
        command = [sys.executable, "-m", "romo_fast", *line.split()]
        call = partial(subprocess.run, command, capture_output=True, check=True)
        print_row(f"`{line}`", f"{median_seconds(call, hopeless=1):.1f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {"files": files, "models": models, "commands": commands}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in sys.argv[1:] or parts:
            parts[name]()
