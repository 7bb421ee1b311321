"""Tables that are already in memory, and the names that users give their columns."""

import difflib
import math
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

_MOST_DENSE_CELLS = 50_000_000  # 400 MB in float64, from a sparse matrix that may have been tiny

# The last Index searched and its labels by folded name: callers look up thousands of names in one.
_last_lookup: tuple[pd.Index, dict[str, list[Hashable]]] = (pd.Index([]), {})


def as_table(data: Any) -> pd.DataFrame:
    """View a pandas or polars frame, an array or a tensor as a DataFrame.

    An array's columns are named by position, as integers, and share its memory. A sparse matrix is
    filled in.
    """
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame()
    if hasattr(data, "toarray") or "sparse" in str(getattr(data, "layout", "")):
        data = _dense(data)
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        half_precision = data.is_floating_point() and data.element_size() < 4
        data = (data.float() if half_precision else data).numpy()
    array = data if isinstance(data, np.ndarray) else np.asarray(data)
    if array.ndim not in (1, 2):
        found = f"an array of shape {array.shape}" if array.ndim else type(data).__name__
        raise ValueError(f"Expected a DataFrame or an array of rows by columns, not {found}.")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return pd.DataFrame(array, copy=False)


def _dense(matrix: Any) -> Any:
    """A sparse matrix of scipy's or torch's, with its zeros."""
    if math.prod(matrix.shape) > _MOST_DENSE_CELLS:
        raise ValueError(
            f"A sparse matrix of shape {tuple(matrix.shape)} is too large to fill in: the limit is "
            f"{_MOST_DENSE_CELLS:,} cells. Pass fewer rows or columns, or a dense array."
        )
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix.to_dense()


def is_ours(name: Hashable) -> bool:
    """Whether a column is one of those that are added to a suggestion, such as `romo_gain`."""
    return isinstance(name, str) and name.startswith("romo_")


def without_codes(table: pd.DataFrame, codes: list[float]) -> pd.DataFrame:
    """The table with NaN for the numbers that mean "not measured"."""
    table = table.copy(deep=False)
    for code in codes:
        hits = table.select_dtypes("number") == code
        for name in hits.columns[hits.any()]:
            if not is_ours(name):
                table[name] = table[name].mask(hits[name])
    return table


def find_column(name: Hashable, columns: Iterable[Hashable], noun: str = "column") -> Hashable:
    """The label that `name` means: itself, or the one that differs only in case and spaces."""
    global _last_lookup
    index = columns if isinstance(columns, pd.Index) else pd.Index(list(columns), dtype=object)
    if name in index:
        return name
    known, labels = _last_lookup
    if known is not index:
        labels = {}
        for label in index:
            labels.setdefault(fold(label), []).append(label)
        _last_lookup = index, labels
    matches = labels.get(fold(name), [])
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"{name!r} could mean {' or '.join(map(repr, matches))}. Type it exactly.")
    nearest = difflib.get_close_matches(fold(name), labels, n=1)
    nearest = nearest or [folded for folded in labels if fold(name) in folded]
    if nearest:
        raise ValueError(f"There is no {noun} {name!r}. Did you mean {labels[nearest[0]][0]!r}?")
    listed = ", ".join(map(repr, index[:20])) + (", ..." if len(index) > 20 else "")
    raise ValueError(f"There is no {noun} {name!r}. The {noun}s are {listed}.")


def fold(name: Hashable) -> str:
    """The name without regard to letter case, character width, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())
