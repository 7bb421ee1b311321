"""The target on the scale that models learn: higher is better, and 1 is about a deviation."""

from dataclasses import dataclass

import numpy as np

KURTOSIS, SKEWNESS = 4.5, 0.5  # the most that is left unbent; a normal distribution has 3 and 0
FARTHEST = 6.0  # deviations; a label beyond that is taken for a gross error


@dataclass(frozen=True)
class TargetScale:
    """label = (asinh((y - anchor) / bend) - centre) / spread, which is linear for a wide bend."""

    anchor: float
    bend: float
    centre: float
    spread: float  # negative when minimizing
    limit: float

    @classmethod
    def fit(cls, y: np.ndarray, minimize: bool, standardize: bool, robust: bool) -> "TargetScale":
        """A robust scale takes the mildest bend that tames a heavy or long tail."""
        sign = -1 if minimize else 1
        low, median, high = np.quantile(y, [0.05, 0.5, 0.95])
        span = float(high - low or np.ptp(y) or 1)
        if not standardize:
            return cls(0, 1e6 * abs(y).max(), 0, sign / (1e6 * abs(y).max()), np.inf)
        if not robust:
            return cls(y.mean(), 1e6 * y.std(), 0, sign * 1e-6, np.inf)
        # A skewed target bends from its dense end, and a symmetric one from its middle.
        skew = (high + low - 2 * median) / span
        anchor, tail = (low, 1) if skew > 0.3 else (high, -1) if skew < -0.3 else (median, 0)
        for bend in span * np.array([1e6, *0.5 ** np.arange(12)]):
            bent = np.arcsinh((y - anchor) / bend)
            first, last = np.quantile(bent, [0.02, 0.98])
            bulk = bent.clip(first, last) if last > first else bent
            z = (bulk - bulk.mean()) / bulk.std()
            if high == low or (np.mean(z**4) <= KURTOSIS and tail * np.mean(z**3) <= SKEWNESS):
                break
        return cls(anchor, bend, bulk.mean(), sign * bulk.std(), FARTHEST if high > low else np.inf)

    @property
    def sign(self) -> int:
        """1 when maximizing, and -1 when minimizing."""
        return 1 if self.spread > 0 else -1

    def to_labels(self, y: np.ndarray) -> np.ndarray:
        labels = (np.arcsinh((y - self.anchor) / self.bend) - self.centre) / self.spread
        return labels.clip(-self.limit, self.limit)

    def to_target(self, labels: np.ndarray) -> np.ndarray:
        bent = np.asarray(labels, np.float64) * self.spread + self.centre
        return np.sinh(bent.clip(-300, 300)) * self.bend + self.anchor
