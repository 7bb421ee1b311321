"""How a search is divided among a GPU's threads. It changes the time, and never the answer."""

import ctypes
import math
from functools import lru_cache
from typing import NamedTuple

from romo_fast.retrieval.cuda_library import Gpu, pack

STRIP_ROWS, STEP_COLUMNS, MAX_THREADS, MAX_PARTS = 32, 32, 1024, 8  # as in csrc/cuda
MAX_SCRATCH = 2**28  # bytes: a batch that would take more is searched in pieces

# Ranking every row saves two launches. In values read, it pays up to these for one query, and for
# one multiprocessor. A row counts as ROW_OVERHEAD more values than it has.
DIRECT_QUERY, DIRECT_MULTIPROCESSOR, ROW_OVERHEAD = 80_000, 150_000, 8
BUSY_WARPS = 12  # per multiprocessor: about as many as the screen's registers allow
LEAST_STEPS = 4  # that a warp takes along the columns, where several share them
MOST_MEMBERS = 1024  # of a group: their number takes ten of a floor's bits


class Shape(NamedTuple):
    rows: int
    width: int
    planes: int
    batch: int
    k: int


class Plan(NamedTuple):
    batch: int  # the most queries to search at once
    scratch_bytes: int
    packed: bytes


def screen_pays(gpu: Gpu, shape: Shape) -> bool:
    values = shape.rows * (shape.width + ROW_OVERHEAD)
    small = values <= min(DIRECT_QUERY, DIRECT_MULTIPROCESSOR * gpu.multiprocessors / shape.batch)
    return not small and 8 * shape.k <= shape.rows


@lru_cache(maxsize=1024)
def plan_for(gpu: Gpu, shape: Shape, screened: bool) -> Plan:
    rows, width, planes, batch, k = shape
    slices, parts = screen_layout(gpu, shape) if screened else (0, 1)
    fair_share = MAX_THREADS * gpu.multiprocessors // batch
    threads = _power_of_two(min(max(fair_share, 4 * k, 128), MAX_THREADS))
    capacity = min(max((2 if screened else 4) * threads, 4 * k), 2 * rows)
    packed, size = pack(slices, parts, threads, capacity), ctypes.c_int64()
    gpu.call("romo_size_scratch", packed + pack(batch, width, planes, ctypes.addressof(size)))
    if size.value > MAX_SCRATCH and batch > 1:
        return plan_for(gpu, shape._replace(batch=(batch + 1) // 2), screened)
    return Plan(batch, size.value, packed)


def screen_layout(gpu: Gpu, shape: Shape) -> tuple[int, int]:
    """The slices, each of 8 groups, and the warps that share one."""
    rows, width, _, batch, k = shape
    # Each group costs two floors, and two of about 3 k doubtful rows in one cost all its rows.
    groups = ((3 * k + 10) ** 2 * rows * (width + ROW_OVERHEAD) / 6) ** (1 / 3)
    groups = max(groups, 8 * k, rows / MOST_MEMBERS)
    wanted = BUSY_WARPS * gpu.multiprocessors / math.ceil(batch / 32)
    strips = math.ceil(rows / STRIP_ROWS)
    slices = math.ceil(strips / math.ceil(strips / max(groups / 8, wanted)))  # of even lengths
    parts = min(wanted / slices, width / STEP_COLUMNS / LEAST_STEPS, MAX_PARTS)
    return slices, _power_of_two(parts)


def _power_of_two(most: float) -> int:
    """The largest up to this, or 1."""
    return 1 << max(int(most), 1).bit_length() - 1
