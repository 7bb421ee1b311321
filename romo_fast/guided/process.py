"""A Gaussian process over assignments, and the rules that choose what to evaluate next."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.linalg.blas import dtpsv
from scipy.linalg.lapack import dpptrf
from scipy.special import erfcx

from romo_fast.guided.kernels import Kernel

NOISE = 1e-4  # of the spread squared: keeps the covariance matrix positive definite


@dataclass(frozen=True)
class Prior:
    """What an expert expects of the scores in a cell.

    `mean` is the typical score, or a function from a 2-D array of assignments to a guess for each.
    `spread` is the standard deviation around it. `smoothness` is how alike two assignments score
    when they differ in one bit, from 0 (unrelated) to just under 1 (nearly the same).
    """

    mean: float | Callable[[np.ndarray], np.ndarray]
    spread: float
    smoothness: float = 0.9

    def __post_init__(self) -> None:
        if not (callable(self.mean) or (isinstance(self.mean, Real) and math.isfinite(self.mean))):
            raise ValueError(f"the mean must be a finite number or a function, not {self.mean!r}")
        if not (isinstance(self.spread, Real) and 0 < self.spread < math.inf):
            raise ValueError(f"the spread must be a positive finite number, not {self.spread!r}")
        if not (isinstance(self.smoothness, Real) and 0 <= self.smoothness <= 0.9999):
            raise ValueError(f"the smoothness must be from 0 to 0.9999, not {self.smoothness!r}")

    def guesses(self, rows: np.ndarray) -> np.ndarray:
        if not callable(self.mean) or not len(rows):
            return np.full(len(rows), 0.0 if callable(self.mean) else self.mean, float)
        guesses = np.asarray(self.mean(rows.astype(int)), float)
        if guesses.shape != (len(rows),) or not np.isfinite(guesses).all():
            raise ValueError("the prior's mean must give one finite number for each row")
        return guesses


class Cholesky:
    """The lower factor of a covariance matrix plus noise, packed row after row.

    The packed routines run on one thread. At these sizes the threaded ones gain nothing, and are
    several times slower when another program holds a core.
    """

    def __init__(self, covariance: np.ndarray) -> None:
        self.size = len(covariance)
        triangle = covariance[np.tri(self.size, dtype=bool)]
        triangle[self._diagonal()] += NOISE
        self.packed = dpptrf(self.size, triangle, overwrite_ap=True)[0] if self.size else triangle

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Solve L z = v for each row v."""
        if not vectors.size:
            return vectors
        return np.array([dtpsv(self.size, self.packed, vector, trans=1) for vector in vectors])

    def append(self, row: np.ndarray) -> None:
        self.size, self.packed = self.size + 1, np.append(self.packed, row)

    def log_determinant(self) -> float:
        return np.log(self.packed[self._diagonal()]).sum()

    def _diagonal(self) -> np.ndarray:
        return np.arange(1, self.size + 1).cumsum() - 1


class GaussianProcess:
    """The posterior of a prior, given the scores of some rows."""

    def __init__(self, prior: Prior, kernel: Kernel, rows: np.ndarray, scores: np.ndarray) -> None:
        self.prior, self.kernel, self.rows = prior, kernel, rows
        self.factor = Cholesky(kernel(rows, rows))
        (self.whitened,) = self.factor.whiten((scores - prior.guesses(rows))[None])

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each row's score."""
        mean, variance, _ = self._condition(rows)
        return mean, self.prior.spread * np.sqrt(variance)

    def observe(self, row: np.ndarray, score: float) -> None:
        (mean,), (variance,), projection = self._condition(row[None])
        deviation = math.sqrt(variance + NOISE)
        self.factor.append(np.append(projection, deviation))
        self.rows = np.vstack([self.rows, row])
        self.whitened = np.append(self.whitened, (score - mean) / deviation)

    def _condition(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        projection = self.factor.whiten(self.kernel(rows, self.rows))
        mean = self.prior.guesses(rows) + np.vecdot(projection, self.whitened)
        variance = self.kernel.variance - np.vecdot(projection, projection)
        return mean, np.maximum(variance, 1e-12), projection


def log_expected_excess(z: np.ndarray) -> np.ndarray:
    """ln(φ(z) − z · (1 − Φ(z))), in a form that does not underflow far out in the tail."""
    far = np.minimum(abs(z), 1e6)
    tail = np.log(1 / math.sqrt(2 * math.pi) - far * erfcx(far / math.sqrt(2)) / 2) - far**2 / 2
    return np.where(z < 0, np.log(np.exp(tail) + np.maximum(abs(z), 1e-300)), tail)


@dataclass(frozen=True)
class Acquisition:
    """Expected improvement or an upper confidence bound, perhaps with its mirror image.

    The two-sided rules value lowering the worst score seen as much as raising the best.
    """

    confidence_bound: bool
    two_sided: bool

    def __call__(
        self, mean: np.ndarray, deviation: np.ndarray, best: float, worst: float, reach: float
    ) -> np.ndarray:
        """Each candidate's merit: UCB2, or the logarithm of EI or EI2."""
        gain = np.maximum(mean - best, worst - mean) if self.two_sided else mean - best
        if self.confidence_bound:
            return gain + deviation * reach
        return np.log(deviation) + log_expected_excess(-gain / deviation)


ACQUISITIONS = {
    "ei": Acquisition(confidence_bound=False, two_sided=False),
    "ei2": Acquisition(confidence_bound=False, two_sided=True),
    "ucb2": Acquisition(confidence_bound=True, two_sided=True),
}
