"""A Gaussian process over assignments, and the rules that choose what to evaluate next."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.linalg import cholesky, solve_triangular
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


def solve_lower(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return solve_triangular(factor, right, lower=True, check_finite=False) if len(right) else right


def factorize(covariance: np.ndarray) -> np.ndarray:
    return cholesky(covariance + NOISE * np.eye(len(covariance)), lower=True, check_finite=False)


class GaussianProcess:
    """The posterior of a prior, given the scores of some rows."""

    def __init__(self, prior: Prior, kernel: Kernel, rows: np.ndarray, scores: np.ndarray) -> None:
        self.prior, self.kernel, self.rows = prior, kernel, rows
        self.factor = factorize(kernel(rows, rows))
        self.whitened = solve_lower(self.factor, scores - prior.guesses(rows))

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each row's score."""
        mean, variance, _ = self._condition(rows)
        return mean, self.prior.spread * np.sqrt(variance)

    def observe(self, row: np.ndarray, score: float) -> None:
        """Add one row to the Cholesky factor."""
        (mean,), (variance,), projection = self._condition(row[None])
        factor = np.zeros((len(self.rows) + 1,) * 2, order="F")
        factor[:-1, :-1] = self.factor
        factor[-1] = np.append(projection, math.sqrt(variance + NOISE))
        self.factor, self.rows = factor, np.vstack([self.rows, row])
        self.whitened = np.append(self.whitened, (score - mean) / factor[-1, -1])

    def _condition(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        projection = solve_lower(self.factor, self.kernel(rows, self.rows).T)
        mean = self.prior.guesses(rows) + np.einsum("ij,i->j", projection, self.whitened)
        variance = self.kernel.variance - np.einsum("ij,ij->j", projection, projection)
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
