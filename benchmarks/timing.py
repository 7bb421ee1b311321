"""How every benchmark times a call, and describes its machine."""

import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

OUT = Path(__file__).parent / "out"
SETTLE = 0.08  # seconds for the last library's idle threads to stop spinning


def median_seconds(
    call: Callable[[], object], hopeless: float = float("inf"), brief: bool = False
) -> float:
    """The median of at least 3 warm calls and 0.1 s. One slower than `hopeless` is timed once.

    A GPU's is `brief`: 0.03 s, with no pause in which its clock would drop.
    """
    time.sleep(0 if brief else SETTLE)
    first = _seconds(call)
    if first > max(hopeless, 0.1):
        return first
    times: list[float] = []
    while len(times) < 3 or sum(times) < (0.03 if brief else 0.1):
        times.append(_seconds(call))
    return statistics.median(times)


def _seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def machine() -> str:
    from romo_fast.retrieval import describe_core

    core = describe_core()
    return (
        f"{platform.machine()}, {core['instruction set']}, {torch.get_num_threads()} threads, "
        f"torch {core['torch']}"
    )


def print_row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_summary(ratios: list[float]) -> None:
    print(f"\nLowest {min(ratios):.1f}x, geometric mean {statistics.geometric_mean(ratios):.1f}x.")
