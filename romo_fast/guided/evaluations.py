"""What has been evaluated so far, as the search and the experts see it."""

from typing import NamedTuple

import numpy as np

from romo_fast.guided.kernels import hamming_distances
from romo_fast.guided.reduction import Cell


class Evaluation(NamedTuple):
    x: np.ndarray
    value: float


def as_text(row: np.ndarray) -> str:
    return "".join(map(str, row.tolist()))


def penalty_floor(scores: np.ndarray) -> float:
    """The mirror image of the best score in the median of the distinct ones.

    Lower scores are raised to it, or a large penalty would be all that a Gaussian process sees.
    """
    distinct = np.unique(scores)
    return 2 * np.median(distinct) - distinct[-1] if len(distinct) > 2 else -np.inf


class Evaluations:
    """Every assignment evaluated so far (`rows`) and its score (`scores`), oldest first."""

    def __init__(self, n_bits: int) -> None:
        self.n_bits = n_bits
        self._scores: dict[bytes, float] = {}

    def __len__(self) -> int:
        return len(self._scores)

    def __contains__(self, row: np.ndarray) -> bool:
        return row.astype(np.int8).tobytes() in self._scores

    def __getitem__(self, row: np.ndarray) -> float:
        return self._scores[row.astype(np.int8).tobytes()]

    def __setitem__(self, row: np.ndarray, score: float) -> None:
        self._scores[row.astype(np.int8).tobytes()] = score

    @property
    def rows(self) -> np.ndarray:
        return np.frombuffer(b"".join(self._scores), np.int8).reshape(-1, self.n_bits)

    @property
    def scores(self) -> np.ndarray:
        return np.fromiter(self._scores.values(), float, len(self))

    def to_list(self) -> list[Evaluation]:
        return list(map(Evaluation, self.rows.astype(int), self._scores.values(), strict=True))

    def exhaust(self, cell: Cell) -> bool:
        """Whether the cell has no assignment left to evaluate."""
        size = 2 ** len(cell.free)
        return len(self) >= size and cell.contains(self.rows).sum() == size

    def inside(self, cell: Cell) -> tuple[np.ndarray, np.ndarray]:
        """The rows and scores in a cell, best first. The newest wins ties, to cross plateaus."""
        rows, scores = self.rows, self.scores
        chosen = np.flatnonzero(cell.contains(rows))
        chosen = chosen[np.argsort(scores[chosen], kind="stable")[::-1]]
        return rows[chosen], scores[chosen]

    def near(self, cell: Cell, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and scores to learn a cell from: those nearest to its best, inside it or not."""
        rows, scores = self.rows, self.scores
        if len(rows) > limit:
            centre = rows[np.lexsort((scores, cell.contains(rows)))[-1]]
            chosen = np.argsort(hamming_distances(centre[None], rows)[0], kind="stable")[:limit]
            rows, scores = rows[chosen], scores[chosen]
        return rows, scores
