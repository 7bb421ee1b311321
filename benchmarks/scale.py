"""Time and peak memory of the main job on long and wide logs, and the overhead of a cluster.

python -m benchmarks.scale [sizes] [cluster]
"""

import logging
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import romo_fast as rf
from benchmarks.timing import machine, print_header, print_row

SIZES = (1000, 10), (10_000, 50), (100_000, 50), (1_000_000, 50), (2000, 5000)
IMPROVED = 100


def make_log(rows: int, width: int) -> pd.DataFrame:
    """Independent columns, which give a search no short cut. The last is the score."""
    values = np.random.default_rng(0).standard_normal((width + 1, rows))
    values[-1] = values[2] - (values[0] - values[1]) ** 2 + 0.1 * values[-1]
    return pd.DataFrame(values.T, copy=False).add_prefix("c")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3  # Linux counts kilobytes


def measure(rows: int, width: int) -> None:
    logging.disable(logging.WARNING)
    small = make_log(200, 3)
    rf.fit(small, maximize="c3").improve(small[:1])  # loads the libraries
    base, log = peak_megabytes(), make_log(rows, width)
    began = time.perf_counter()
    model = rf.fit(log, maximize=f"c{width}")
    fitted = time.perf_counter()
    model.improve(log[:IMPROVED], fixed=log.columns[1 : width // 2])
    seconds = fitted - began, time.perf_counter() - fitted
    memory = log.to_numpy().nbytes / 1e6, peak_megabytes() - base
    print_row(
        f"{rows:,} × {width:,}", *(f"{s:.1f}" for s in seconds), *(f"{m:,.0f}" for m in memory)
    )


def sizes() -> None:
    columns = "Fit, s", f"Improve {IMPROVED} rows, s", "Table, MB", "Peak above the libraries, MB"
    print_header(machine(), "Log", *columns)
    for size in SIZES:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            fresh.submit(measure, *size).result()


def cluster(rows: int = 4096, group: int = 512) -> None:
    from distributed import LocalCluster

    logging.disable(logging.WARNING)
    log, fixed = make_log(rows, 10), ["c1", "c2"]
    model = rf.fit(log, maximize="c10")
    print_header(f"{rows:,} rows of 10 columns, in groups of {group}", "Where", "Seconds")
    torch.set_num_threads(1)
    began = time.perf_counter()
    model.improve(log, fixed=fixed)
    print_row("one process, one thread", f"{time.perf_counter() - began:.1f}")
    for workers in (1, 2):
        settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with (
            LocalCluster(n_workers=workers, **settings) as local,
            tempfile.TemporaryDirectory() as folder,
        ):
            log.to_parquet(source := Path(folder, "rows.parquet"), row_group_size=group)
            began = time.perf_counter()
            rf.improve_parquet(model, source, Path(folder, "out"), local.get_client(), fixed=fixed)
            print_row(f"{workers} new workers", f"{time.perf_counter() - began:.1f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["sizes", "cluster"]:
        {"sizes": sizes, "cluster": cluster}[name]()
