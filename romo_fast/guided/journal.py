"""The file that keeps evaluations: one JSON object per line."""

import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from romo_fast.guided.evaluations import Evaluation, Evaluations, as_text

LINE_START = b'{"x": "'


def read_journal(path: str | Path) -> list[Evaluation]:
    """The evaluations in a journal, less a last line that a crash cut short."""
    evaluations = []
    for number, line in enumerate(Path(path).read_bytes().splitlines(keepends=True), 1):
        if not line.strip() or _is_cut_short(line):
            continue
        try:
            entry = json.loads(line)
            if not (re.fullmatch("[01]+", entry["x"]) and math.isfinite(entry["value"])):
                raise ValueError
        except ValueError, KeyError, TypeError:
            raise ValueError(
                f"{path} is not a journal: line {number} should read like "
                '{"x": "0110", "value": 1.5}. Mend it, or name a new file'
            ) from None
        evaluations.append(Evaluation(np.array(list(entry["x"]), int), float(entry["value"])))
    return evaluations


def resume_journal(path: Path, evaluations: Evaluations) -> None:
    """Load a journal, or create it, and leave it ready for appending."""
    with path.open("a+b") as file:
        for x, value in read_journal(path):
            if len(x) != evaluations.n_bits:
                raise ValueError(
                    f"{path} holds assignments of {len(x)} bits, not {evaluations.n_bits}: "
                    "give each problem its own journal"
                )
            evaluations[x] = value
        file.seek(0)
        if tail := file.read().rpartition(b"\n")[2]:
            if _is_cut_short(tail):
                file.truncate(file.tell() - len(tail))
            else:
                file.write(b"\n")


def append_to_journal(path: Path, evaluations: Iterable[Evaluation]) -> None:
    with path.open("a") as file:
        for x, value in evaluations:
            print(json.dumps({"x": as_text(x), "value": value}), file=file)
        file.flush()
        os.fsync(file.fileno())


def _is_cut_short(line: bytes) -> bool:
    return LINE_START.startswith(line[: len(LINE_START)]) and not line.endswith((b"}", b"\n"))
