"""Better designs from a log of past ones: retrieval-enhanced offline optimization.

Names load on first use, so that `romo-fast --help` does not wait for torch. This file must
also run on Python 3.12, which has no `lazy import`.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from romo_fast import guided, methods, nn, tasks
    from romo_fast.cluster import improve_parquet
    from romo_fast.io import read_table, write_table
    from romo_fast.model import Model, backtest, design, fit, load
    from romo_fast.neighbors import NeighborsTransformer
    from romo_fast.report import write_report
    from romo_fast.retrieval import Index, ridge_aggregate, ridge_weights

# An idle OpenMP thread spins for milliseconds, on the core that another job's threads wait for, so
# two jobs can stall each other. This is microseconds. It is read when torch is first imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

__all__ = [
    "Index",
    "Model",
    "NeighborsTransformer",
    "backtest",
    "design",
    "fit",
    "guided",
    "improve_parquet",
    "load",
    "methods",
    "nn",
    "read_table",
    "ridge_aggregate",
    "ridge_weights",
    "tasks",
    "write_report",
    "write_table",
]

_HOMES = {
    "retrieval": ("Index", "ridge_aggregate", "ridge_weights"),
    "neighbors": ("NeighborsTransformer",),
    "io": ("read_table", "write_table"),
    "model": ("Model", "backtest", "design", "fit", "load"),
    "report": ("write_report",),
    "cluster": ("improve_parquet",),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'romo_fast' has no attribute {name!r}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"romo_fast.{home}"), name)
            return globals()[name]
    return import_module(f"romo_fast.{name}")


def __dir__() -> list[str]:
    return __all__
