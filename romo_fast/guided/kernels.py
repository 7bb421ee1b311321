"""The two notions of nearness. Each gives covariances in units of the prior's spread squared,
and says where to look for the next assignment, since a cell is far too large to list."""

import math

import numpy as np

from romo_fast.guided.reduction import Cell, Reduction

MOST_FLIPS = 48


def hamming_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    def words(bits: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(bits), (bits.shape[1] + 63) // 64 * 64), np.int8)
        padded[:, : bits.shape[1]] = bits
        return np.packbits(padded, axis=1).view(np.uint64).T

    pairs = zip(words(rows), words(others), strict=True)
    return np.asarray(sum(np.bitwise_count(a[:, None] ^ b).astype(np.intp) for a, b in pairs))


class BitKernel:
    """Each bit in which two assignments differ multiplies their covariance by `smoothness`."""

    def __init__(self, cell: Cell, smoothness: float, rng: np.random.Generator) -> None:
        self.cell, self.rng = cell, rng
        self.by_distance = covariance_by_distance(cell, smoothness)
        self.variance = self.by_distance[0]

    def __call__(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self.by_distance[hamming_distances(rows, others)]

    def neighbours(self, row: np.ndarray) -> np.ndarray:
        flips = self.rng.permutation(self.cell.free)[:MOST_FLIPS]
        rows = np.tile(row, (len(flips), 1))
        rows[np.arange(len(flips)), flips] ^= 1
        return rows


def covariance_by_distance(cell: Cell, smoothness: float) -> np.ndarray:
    """Scaled so that scores vary by 1 within the cell, apart from the level that they all share."""
    shared = ((1 + smoothness) / 2) ** max(len(cell.free), 1)
    return smoothness ** np.arange(cell.n_bits + 1.0) / (1 - shared)


class IntervalKernel:
    """The paper's form: exp(-|s - t| / length) between the points of a fresh shuffle.

    Points 2^j apart differ in about j random bits, which leaves them a correlation of
    ((1 + smoothness) / 2)^j. The length is the distance at which that falls to 1/e.
    """

    variance = 1.0

    def __init__(self, cell: Cell, smoothness: float, rng: np.random.Generator) -> None:
        self.reduction, self.rng = Reduction(cell, rng), rng
        digits = round(-1 / math.log((1 + smoothness) / 2))
        self.length = 2 ** min(digits, len(cell.free))

    def __call__(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        gaps = abs(self.reduction.points(rows)[:, None] - self.reduction.points(others))
        return np.exp(-(np.minimum(gaps, 700 * self.length) / self.length).astype(float))

    def neighbours(self, row: np.ndarray) -> np.ndarray:
        """Points on both sides, at distances from 1 up to twice the length."""
        (point,) = self.reduction.points(row[None])
        shifts = self.rng.integers(self.length.bit_length(), size=6).tolist()
        multiples = self.rng.integers(-1024, 1024, size=6).tolist()
        points = [point + (k << shift) // 512 for k, shift in zip(multiples, shifts, strict=True)]
        return np.array([self.reduction.assignment(p % self.reduction.size) for p in points])


Kernel = BitKernel | IntervalKernel
