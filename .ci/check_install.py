"""Checks an installed wheel: what it holds, and that `romo-fast improve` improves a small log.

ROMO_CUDA=ON also requires the CUDA kernels, which must load with or without a driver.
"""

import ctypes
import os
import subprocess
import sysconfig
import tempfile
from importlib.metadata import files
from pathlib import Path

import numpy as np
import pandas as pd

from romo_fast.retrieval import cuda_library, describe_core


def true_yield(rows: pd.DataFrame) -> pd.Series:
    return 90 - 40 * (rows["temp"] - rows["load"]) ** 2 - 30 * (rows["time"] - 0.5) ** 2


print(describe_core())
contents = [str(path) for path in files("romo-fast") or []]
assert {"romo_fast/_core.pyi", "romo_fast/py.typed"} <= set(contents), "the type stubs are missing"
assert not [name for name in contents if ".libs/" in name or ".dylibs/" in name], "bundled library"
if os.environ.get("ROMO_CUDA") == "ON":
    ctypes.CDLL(str(cuda_library.PATH))

with tempfile.TemporaryDirectory() as folder:
    log = pd.DataFrame(np.random.default_rng(0).random((200, 3)), columns=["temp", "time", "load"])
    log = log.round(3).assign(**{"yield": true_yield})
    log.to_csv(Path(folder, "log.csv"), index=False)
    program = Path(sysconfig.get_path("scripts"), "romo-fast")
    job = "improve log.csv --maximize yield --fix load --worst 5 -o better.csv"
    subprocess.run([program, *job.split()], cwd=folder, check=True)
    better = pd.read_csv(Path(folder, "better.csv"))

worst = log.nsmallest(5, "yield")
print(f"true yield: {worst['yield'].mean():.1f} before, {true_yield(better).mean():.1f} after")
assert sorted(better["load"]) == sorted(worst["load"]), "a fixed column changed"
assert true_yield(better).min() > log["yield"].median(), "the suggestions are poor"
