"""What following the advice would have gained, by the later rows' measurements.

Nobody followed it, but some rows happened to lie nearer to it than others. So each outcome's
measurements are regressed on the change that the model promised for them, among rows that are
alike in their conditions, their time and where the advice would have led. The slope is the share
of a promise that comes true: 1 for a model that is right, and 0 for one that imagines things.
"""

import numpy as np
import pandas as pd
import torch
lazy from scipy import special
lazy from sklearn.ensemble import RandomForestRegressor

from romo_fast.model.replay import Replay
from romo_fast.objectives.aims import Aim

WINDOW = 8  # neighbouring rows, which are taken to share their drift
BLOCKS = 16  # of whole windows, left out in turn: long enough to be nearly independent
FEWEST_BLOCKS = 5  # for an interval worth the name
TREES, LEAF, SPLIT_FEATURES = 60, 4, 20  # enough to follow the conditions, in under a second
ROWS_PER_CONTROL = 10  # with fewer, a regression would use up the rows
LEVEL = 0.95  # either end of a 90% interval
NEAREST = 0.05  # the share of the rows that must come so near the advice, to count as a test of it
UNKNOWN = np.nan, -np.inf, np.inf


class Realized:
    def __init__(self, later: Replay, conditions: np.ndarray, seed: int) -> None:
        """`conditions` has the features of each later row that the advice never changes."""
        turns = (np.diff(later.stretch, prepend=0) != 0) | (np.diff(later.groups, prepend=0) != 0)
        runs = pd.Series(turns.cumsum())
        windows = (runs.groupby(runs).cumcount().to_numpy() % WINDOW == 0).cumsum() - 1
        count = min(BLOCKS, windows[-1] + 1)
        self.later, self.shifts = later, later.after - later.before
        self.blocks = windows * count // (windows[-1] + 1)
        parts = np.stack([later.measured, self.shifts, later.after]).T
        self.contrasts = [_contrasts(part, conditions, windows, seed) for part in parts]

    def gain(self, aim: Aim) -> tuple[float, float, float]:
        """Per row, and the ends of its interval.

        That allows for noise and drift, by the jackknife over blocks of time. It also allows that
        the last stretch of the way to the advice, where hardly any row has been, gains nothing.
        """
        if (count := self.blocks[-1] + 1) < FEWEST_BLOCKS:
            return UNKNOWN
        every, shifts = self.blocks >= 0, self.shifts
        gain = self._gain(aim, every, shifts)
        others = np.array([self._gain(aim, self.blocks != b, shifts) for b in range(count)])
        by_chance = special.stdtrit(count - 1, LEVEL) * others.std() * (count - 1) ** 0.5
        spanned = shifts - (shifts != 0) * [_untravelled(each) for each in shifts.T]
        reach = float(np.hypot(by_chance, gain - self._gain(aim, every, spanned)))
        return (gain, gain - reach, gain + reach) if np.isfinite(reach) else UNKNOWN

    def _gain(self, aim: Aim, rows: np.ndarray, shifts: np.ndarray) -> float:
        later = self.later
        shares = np.array([_share(contrasts[rows]) for contrasts in self.contrasts])
        were = np.where(np.isnan(later.measured), later.before, later.measured)
        would_be = were + np.where(shifts == 0, 0, shares * shifts)
        old, new = (
            aim.worth(torch.from_numpy(aim.of_values(designs[rows], values[rows])))
            for designs, values in ((later.own, were), (later.advised, would_be))
        )
        return float((new - old).nanmean() if new.isfinite().float().mean() > 0.5 else np.nan)


def _contrasts(
    values: np.ndarray, conditions: np.ndarray, windows: np.ndarray, seed: int
) -> np.ndarray:
    """(rows, 3): the measurement, the promised change and the promised value, each less what the
    conditions and the window explain. 0 where nothing was measured."""
    known, contrasts = np.isfinite(values).all(1), np.zeros_like(values)

    def within(values: np.ndarray) -> np.ndarray:
        return values - pd.DataFrame(values).groupby(windows[known]).transform("mean").to_numpy()

    if known.sum() < FEWEST_BLOCKS * WINDOW / 2:
        return contrasts
    left = within(values[known])
    if conditions.size:
        controls = within(_controls(values[known], conditions[known], seed))
        left = left - controls @ np.linalg.lstsq(controls, left)[0]
    contrasts[known] = left
    return contrasts


def _controls(values: np.ndarray, conditions: np.ndarray, seed: int) -> np.ndarray:
    """What a forest makes of the values from the conditions, and those themselves if they are few.
    Merely subtracting its opinion would leave some of their effect, since a forest shrinks."""
    forest = RandomForestRegressor(
        TREES,
        min_samples_leaf=LEAF,
        max_features=min(conditions.shape[1], SPLIT_FEATURES),
        oob_score=True,
        random_state=seed % 2**32,
    ).fit(conditions, (values - values.mean(0)) / (values.std(0) + 1e-300))
    few = conditions.shape[1] * ROWS_PER_CONTROL <= len(conditions)
    return np.hstack([forest.oob_prediction_, *([conditions] if few else [])])


def _share(contrasts: np.ndarray) -> float:
    """How much less a row measured for each unit that it was promised, at a given destination."""
    if not contrasts[:, 1].any():
        return np.nan
    return -float(np.linalg.lstsq(contrasts[:, 1:], contrasts[:, 0])[0][0])


def _untravelled(shifts: np.ndarray) -> float:
    """The part of a promised change that nearly all advised rows have in common."""
    if not shifts.any():
        return 0.0
    return float(np.clip(0, *np.quantile(shifts[shifts != 0], [NEAREST, 1 - NEAREST])))
