"""Read the formats that record their values' types: Parquet, NumPy and JSON lines."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.io.frames import as_table
from romo_fast.io.numerals import cell_text
from romo_fast.io.text import find_encoding, read_lines
from romo_fast.io.tidying import Options


def _read_parquet(path: Path, _: Options) -> pd.DataFrame:
    return pd.read_parquet(path)


def _read_arrays(path: Path, _: Options) -> pd.DataFrame:
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("It is not a NumPy file.")
        file.seek(0)
        stored = np.load(file, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return as_table(stored)
        parts = {key: as_table(stored[key]) for key in stored}
    if len({len(part) for part in parts.values()}) != 1:
        lengths = {key: len(part) for key, part in parts.items()}
        raise ValueError(f"Its arrays must have the same number of rows, but have {lengths}.")
    named = [
        part.add_prefix(f"{key}_") if part.shape[1] > 1 else part.set_axis([key], axis=1)
        for key, part in parts.items()
    ]
    return pd.concat(named, axis=1)


def _read_json(path: Path, options: Options) -> pd.DataFrame:
    """An object on each line, or a list of objects. Nested keys are joined with points."""
    lines = list(read_lines(path, find_encoding(path, options.encoding)))
    if next(filter(None, map(str.strip, lines)), "").startswith("["):
        records = _decode("".join(lines), 1)
    else:
        records = [_decode(line, at) for at, line in enumerate(lines, start=1) if line.strip()]
        if path.suffix.lower() == ".json" and len(records) == 1:
            records = [None]  # One object is a whole table in some other arrangement.
    if not all(isinstance(record, dict) for record in records):
        raise ValueError("It must hold one JSON object for each row, in a list or one to a line.")
    table = pd.json_normalize(records)
    for name in table.columns[table.dtypes == np.dtype(object)]:  # mixed, so typed as in a CSV
        table[name] = table[name].map(cell_text, na_action="ignore").astype("str")
    return table


def _decode(text: str, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Line {first_line + error.lineno - 1} is not whole JSON ({error.msg}). "
            "It must hold one object for each row, in a list or one to a line."
        ) from error


READERS: dict[str, Callable[[Path, Options], pd.DataFrame]] = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".npy", ".npz"), _read_arrays),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json),
}
