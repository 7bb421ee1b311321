"""The target on the scale that models learn: higher is better, and 1 is about a deviation."""

from dataclasses import dataclass, replace

import numpy as np

KURTOSIS, SKEWNESS = 4.5, 0.5  # the most that is left unbent; a normal distribution has 3 and 0
STRAIGHT = 1e6  # a bend this many times the target's range is none
FARTHEST = 6.0  # deviations; a label beyond that is taken for a gross error


@dataclass(frozen=True)
class TargetScale:
    """label = (asinh((y - anchor) / bend) - centre) / spread"""

    anchor: float
    bend: float
    centre: float
    spread: float  # negative when minimizing
    lowest: float = -np.inf  # of the labels. Beyond these, the scale goes on straight.
    highest: float = np.inf

    @classmethod
    def fit(cls, y: np.ndarray, minimize: bool, standardize: bool, robust: bool) -> TargetScale:
        sign, wide = -1 if minimize else 1, STRAIGHT * abs(y).max()
        if not standardize:
            return cls(0, wide, 0, sign / wide)
        low, high = np.quantile(y, [0.05, 0.95])
        if not robust or low == high:
            return cls(y.mean(), wide, 0, sign * y.std() / wide)
        anchor, bend = _mildest_bend(y, low, high)
        bulk = _bulk(y, anchor, bend)
        scale = cls(anchor, bend, bulk.mean(), sign * bulk.std())
        labels = scale.to_labels(y).clip(-FARTHEST, FARTHEST)
        return replace(scale, lowest=labels.min(), highest=labels.max())

    @property
    def sign(self) -> int:
        """1 when maximizing, and -1 when minimizing."""
        return 1 if self.spread > 0 else -1

    def to_labels(self, y: np.ndarray) -> np.ndarray:
        labels = (np.arcsinh((y - self.anchor) / self.bend) - self.centre) / self.spread
        return labels.clip(self.lowest, self.highest)

    def to_target(self, labels: np.ndarray) -> np.ndarray:
        labels = np.asarray(labels, np.float64)
        inside = labels.clip(self.lowest, self.highest)
        bent, beyond = inside * self.spread + self.centre, (labels - inside) * self.spread
        return (np.sinh(bent) + np.cosh(bent) * beyond) * self.bend + self.anchor


def _mildest_bend(y: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """The anchor and bend that tame a heavy or long tail, or come near to doing all they can."""
    median, span = float(np.median(y)), high - low
    lean = (high + low - 2 * median) / span
    if len(np.unique(y)) <= 12:  # grades or outcomes, whose steps mean what they say
        return median, STRAIGHT * span
    # A skewed target bends from its dense end, and a symmetric one from its middle.
    anchor, tail = (low, 1) if lean > 0.3 else (high, -1) if lean < -0.3 else (median, 0)
    bends, excess = span * np.array([STRAIGHT, *0.5 ** np.arange(12)]), []
    for bend in bends:
        bulk = _bulk(y, anchor, bend)
        z = (bulk - bulk.mean()) / bulk.std()
        # Skew alone earns no sharp bend: that would flatten all of a target but its zeros.
        skewness = tail * np.mean(z**3) if bend > span / 8 else 0
        excess.append(max(np.mean(z**4) / KURTOSIS, skewness / SKEWNESS))
    return anchor, bends[np.argmax(np.array(excess) <= max(1, 1.2 * min(excess)))]


def _bulk(y: np.ndarray, anchor: float, bend: float) -> np.ndarray:
    bent = np.arcsinh((y - anchor) / bend)
    return bent.clip(*np.quantile(bent, [0.02, 0.98]))
