"""Time and peak memory of the main job on long and wide logs, and the overhead of a cluster.

python -m benchmarks.scale [sizes] [cluster] [--rows 256]
"""

import argparse
import logging
import re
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

SIZES = (30, 5), (1000, 30), (10_000, 50), (100_000, 50), (1_000_000, 50), (2000, 5000)
IMPROVED = 100


def make_log(rows: int, width: int) -> pd.DataFrame:
    """Independent columns, which give a search no short cut. The last is the score."""
    values = np.random.default_rng(0).standard_normal((width + 1, rows))
    values[-1] = values[2] - (values[0] - values[1]) ** 2 + 0.1 * values[-1]
    return pd.DataFrame(values.T, copy=False).add_prefix("c")


def peak_megabytes() -> float:
    """Of this program. `ru_maxrss` would start at the peak of the process that launched it."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6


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


def cluster(rows: int) -> None:
    """The same rows on one thread, here and on warm workers with Dask's default settings."""
    from distributed import LocalCluster

    logging.disable(logging.WARNING)
    log, fixed = make_log(4096, 10), ["c1", "c2"]
    model, log = rf.fit(log, maximize="c10"), log.sample(rows, replace=True, random_state=0)
    title = f"{rows:,} rows of 10 columns"
    print_header(title, "Where", "Start-up, s", "Improve, s", "Overhead")
    torch.set_num_threads(1)
    model.improve(log[:1], fixed=fixed)
    began = time.perf_counter()
    model.improve(log, fixed=fixed)
    alone = time.perf_counter() - began
    print_row("One process", "", f"{alone:.1f}", "")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    for workers in (1, 2):
        began = time.perf_counter()
        with (
            LocalCluster(n_workers=workers, **settings) as local,
            local.get_client() as client,
            tempfile.TemporaryDirectory() as folder,
        ):
            client.run(logging.disable, logging.WARNING)
            client.run(model.improve, log[:1], fixed=fixed)
            log.to_parquet(source := Path(folder, "rows.parquet"))
            warm = time.perf_counter()
            rf.improve_parquet(model, source, Path(folder, "out"), client, fixed=fixed)
            seconds = time.perf_counter() - warm
        overhead = f"{workers * seconds / alone - 1:.0%}"
        print_row(f"Workers: {workers}", f"{warm - began:.1f}", f"{seconds:.1f}", overhead)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["sizes", "cluster"])
    parser.add_argument("--rows", type=int, default=256, help="for the cluster to improve")
    arguments = parser.parse_args()
    for name in arguments.parts:
        {"sizes": sizes, "cluster": lambda: cluster(arguments.rows)}[name]()
