"""Faults of single rows, which need not stop the other rows."""

from collections.abc import Callable

import numpy as np


class RowError(ValueError):
    """Its message is that of the first row at fault."""

    def __init__(self, faulty: np.ndarray, reason: Callable[[int], str]) -> None:
        self.rows, self.reason = np.flatnonzero(faulty).tolist(), reason
        super().__init__(reason(self.rows[0]))

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return ValueError, self.args  # positions mean nothing to another process


def refuse_rows(faulty: np.ndarray, reason: Callable[[int], str]) -> None:
    """Raises if the mask marks any row. `reason` takes a row's position."""
    if faulty.any():
        raise RowError(faulty, reason)
