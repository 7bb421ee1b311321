"""An outcome on the scale that learners see: higher is better, and 1 is about a deviation."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners.learner import LONG_LOG
from romo_fast.space.space import log_bends

KURTOSIS, SKEWNESS = 4.5, 0.5  # the most that is left unbent; a normal distribution has 3 and 0
STRAIGHT = 1e6  # a bend this many times the outcome's range is none
FARTHEST = 6.0  # deviations; on a bent scale, a score beyond that is taken for a gross error
# Of the central 90%: so much more of it on one side of the median is a skew, and a long tail.
LEANING, LONG_TAIL = 0.3, 0.6
TO_NETWORKS = LONG_LOG, 5000  # rows: as networks take over, a mere skew counts as a long tail
# In spans of the central 90%: how far the worst value, or the best, must lie to call for a bend.
# Rare high scores are what users look for, so that tail is flattened only as a last resort.
WILD_WORST, WILD_BEST = 3, 50
GRADES = 12  # an outcome with no more values keeps its steps as they are


@dataclass(frozen=True)
class Scale:
    """score = (asinh((value - anchor) / bend) - centre) / spread"""

    anchor: float
    bend: float
    centre: float
    spread: float  # negative if lower values are better
    lowest: float = -math.inf  # of the scores. Beyond these, the scale goes on straight.
    highest: float = math.inf
    floor: float = -math.inf  # of the values that are possible
    ceiling: float = math.inf

    @classmethod
    def straight(cls, centre: float, unit: float) -> Scale:
        """A score of 1 is `unit` above `centre`."""
        return cls(float(centre), STRAIGHT * abs(float(unit)), 0, math.copysign(1 / STRAIGHT, unit))

    @classmethod
    def plain(cls, values: np.ndarray, sign: int) -> Scale:
        return cls.straight(values.mean(), (sign or 1) * (values.std() or 1))

    @classmethod
    def robust(cls, values: np.ndarray, sign: int) -> Scale:
        """Bent if there is a long tail of poor values, or a wild one. With no `sign`, either end
        counts as poor."""
        tails = [_has_poor_tail(side * values) for side in ([sign] if sign else [1, -1])]
        sign, decades = sign or 1, float(log_bends(values[:, None])[0])
        if not any(tails):
            return cls.plain(values, sign)
        anchor, bend = (0.0, decades) if decades else _mildest_bend(values)
        bulk = _bulk(values, anchor, bend)
        scale = cls(anchor, bend, float(bulk.mean()), sign * float(bulk.std()))
        scores = scale.to_scores(values).clip(-FARTHEST, FARTHEST)
        return replace(scale, lowest=float(scores.min()), highest=float(scores.max()))

    @property
    def sign(self) -> int:
        return 1 if self.spread > 0 else -1

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        scores = (np.arcsinh((values - self.anchor) / self.bend) - self.centre) / self.spread
        return scores.clip(self.lowest, self.highest)

    def threshold(self, values: Tensor) -> Tensor:
        """The inverse of `to_values`, apart from the ends of the possible range."""
        ends = values.new_tensor([self.lowest, self.highest]) * self.spread + self.centre
        unbent = (values - self.anchor) / self.bend
        inside = unbent.clamp(*ends.sinh().sort().values)
        return (
            inside.asinh() + (unbent - inside) / (1 + inside.square()).sqrt() - self.centre
        ) / self.spread

    def to_values(self, scores: Tensor) -> Tensor:
        inside = scores.clamp(self.lowest, self.highest)
        bent, beyond = inside * self.spread + self.centre, (scores - inside) * self.spread
        values = torch.addcmul(bent.sinh(), bent.cosh(), beyond) * self.bend + self.anchor
        return values.clamp(self.floor, self.ceiling)


def _has_poor_tail(values: np.ndarray) -> bool:
    worst, low, median, high, best = np.quantile(values, [0, 0.05, 0.5, 0.95, 1]).tolist()
    span = high - low
    least = float(np.interp(len(values), TO_NETWORKS, (LONG_TAIL, LEANING)))
    long = 2 * median - high - low > least * span or low - worst > WILD_WORST * span
    return span > 0 and (long or best - high > WILD_BEST * span)


def _mildest_bend(values: np.ndarray) -> tuple[float, float]:
    """The anchor and bend that tame a heavy or long tail, or come near to doing all they can."""
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95]).tolist()
    lean = (high + low - 2 * median) / (span := high - low)
    if len(np.unique(values)) <= GRADES:
        return median, STRAIGHT * span
    # A skewed outcome bends from its dense end, and a symmetric one from its middle.
    anchor, tail = (low, 1) if lean > LEANING else (high, -1) if lean < -LEANING else (median, 0)
    bends, excess = span * np.array([STRAIGHT, *0.5 ** np.arange(12)]), []
    for bend in bends:
        bulk = _bulk(values, anchor, bend)
        z = (bulk - bulk.mean()) / bulk.std()
        # Skew alone earns no sharp bend: that would flatten all of an outcome but its zeros.
        skewness = tail * float(np.mean(z**3)) if bend > span / 8 else 0
        excess.append(max(float(np.mean(z**4)) / KURTOSIS, skewness / SKEWNESS))
    return anchor, float(bends[np.argmax(np.array(excess) <= max(1, 1.2 * min(excess)))])


def _bulk(values: np.ndarray, anchor: float, bend: float) -> np.ndarray:
    bent = np.arcsinh((values - anchor) / bend)
    return bent.clip(*np.quantile(bent, [0.02, 0.98]))
