"""What a model keeps of its log, as it was logged."""

from dataclasses import dataclass

import numpy as np

from romo_fast.data.log import TrainingLog
from romo_fast.methods.batches import pool_size
from romo_fast.space.space import fingerprints


@dataclass(frozen=True)
class Logged:
    # The pool that evidence and starts come from: distinct designs, in random order.
    designs: np.ndarray
    row_ids: np.ndarray  # of the first row with each
    values: np.ndarray  # (designs, outcomes): in that row
    # Every design that was trained on.
    fingerprints: np.ndarray  # sorted
    means: np.ndarray  # (fingerprints, outcomes): over its replicates
    pending: np.ndarray  # designs that await a score

    @classmethod
    def of(cls, log: TrainingLog, width: int, seed: int) -> tuple[Logged, np.ndarray, np.ndarray]:
        """Also each row's design, by number, and the rows that make up the pool."""
        prints, first, design_of_row = np.unique(
            fingerprints(log.designs), return_index=True, return_inverse=True
        )
        known = log.measured == log.measured
        with np.errstate(all="ignore"):
            means = [
                np.bincount(design_of_row, np.where(has, values, 0))
                / np.bincount(design_of_row, has)
                for values, has in zip(log.measured.T, known.T, strict=True)
            ]
        pool = np.random.default_rng(seed).permutation(np.sort(first))[: pool_size(width)]
        kept = np.ascontiguousarray(log.designs[pool]), log.row_ids[pool], log.measured[pool]
        return cls(*kept, prints, np.column_stack(means), log.pending), design_of_row, pool

    def measured(self, designs: np.ndarray) -> np.ndarray:
        """(designs, outcomes): the mean of what was logged for exactly these, or NaN."""
        places, found = self._find(designs)
        means = np.full((len(designs), self.means.shape[1]), np.nan)
        means[found] = self.means[places[found]]
        return means

    def has(self, designs: np.ndarray) -> np.ndarray:
        return self._find(designs)[1]

    def _find(self, designs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        prints = fingerprints(designs)
        places, ends = (
            np.searchsorted(self.fingerprints, prints, side) for side in ("left", "right")
        )
        return places, places < ends
