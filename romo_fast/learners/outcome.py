"""One outcome, from its logged values to a predictor with an honest error."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners import symptoms
from romo_fast.learners.blend import Blend, fit_blend
from romo_fast.learners.descriptors import Descriptors
from romo_fast.learners.learner import Belief, Observations, Predictor
from romo_fast.learners.quirks import Quirks
from romo_fast.learners.scale import Scale
from romo_fast.learners.validation import Validation, validate
from romo_fast.space import Space

GROSS = 0.99  # a held-out error beyond this quantile says nothing more of its neighbourhood
UNPROVEN = 0.4  # the deviation that a score gains, for each step beyond those quantiles of the log
CALMEST = 0.7  # of the usual noise: a few neighbours that show less may only have been lucky
TUNED_ROWS = 10  # a held-out error is as flattered by tuning as if so many rows had been free
LEAST_NOISE = 0.25  # the share of the held-out error that is always taken for noise
DOUBTED_REPLICATES = 2  # degrees of freedom, by which a scatter from few replicates is shrunk

logger = logging.getLogger(__name__)


@dataclass
class Outcome(Predictor):
    """Predicts scores, which `scale` turns into the user's units."""

    descriptors: Descriptors
    blend: Blend
    quirks: Quirks
    failure: Blend | None  # whose mean is the chance that a run fails, if any did
    scale: Scale
    noise: Tensor  # for each row that the model keeps: a measurement's variance near it
    proven: list[float]  # the lowest and highest scores that the log bears out
    validation: Validation
    knows_covariance = True

    def mean(self, designs: Tensor) -> Tensor:
        return self.quirks.applied(designs, Belief(self.blend.mean(self.descriptors(designs)))).mean

    def belief(self, designs: Tensor) -> Belief:
        return self.quirks.applied(designs, self.blend.belief(self.descriptors(designs)))

    def covariance(self, a: Belief, b: Belief) -> Tensor:
        return self.quirks.covariance(a, b, self.blend.covariance)

    def quirk_variance(self, belief: Belief) -> Tensor:
        return self.noise.mean() * self.quirks.unknown(belief)

    def relevant(self) -> np.ndarray:
        seen = self.blend.relevant() | (self.failure.relevant() if self.failure else False)
        return self.descriptors.owners_of(seen)

    def failing(self, designs: Tensor) -> Tensor:
        if self.failure is None:
            return designs.new_zeros(len(designs))
        return self.failure.mean(self.descriptors(designs)).clamp(0, 1)

    def noise_near(self, belief: Belief, neighbours: Tensor) -> Tensor:
        """What a measurement's variance has beyond `covariance`: half these rows' noise, half the
        whole log's, and doubt of a score that the log has never shown."""
        unproven = UNPROVEN * (belief.mean - belief.mean.clamp(*self.proven))
        local = self.noise[neighbours].mean(1).clamp(min=CALMEST * self.noise.mean())
        return (local + self.noise.mean()) / 2 + unproven.square()


class Measurements(NamedTuple):
    """An outcome's value in each row of a log, and what the user says of it."""

    name: str
    values: np.ndarray  # NaN where it was not measured
    sign: int  # 1 if more is better, -1 if less is, and 0 if it is no goal
    possible: tuple[float | None, float | None] | None  # None: as the values show
    scale_of: Callable[[np.ndarray, int], Scale]


class Context(NamedTuple):
    """What all outcomes of one log share."""

    space: Space
    descriptors: Descriptors
    log: Observations  # every row, unmerged and described; its scores are not read
    design_of_row: np.ndarray
    pool: np.ndarray  # the rows that the model keeps
    learners: Sequence[str]
    may_drift: bool
    may_doubt: bool  # whether a blend that has not proved itself is discounted


def fit_outcome(context: Context, measured: Measurements) -> Outcome:
    space, descriptors, log, design_of_row, pool, learners, may_drift, may_doubt = context
    failed, valid = sorted_out(measured)
    values = measured.values[valid]
    scale = _scale(measured, values)
    scores = scale.to_scores(values)
    rows, designs, within = _merged(log, design_of_row, valid, scores)
    if len(rows) < 2:
        raise ValueError(f"All rows with a value for {measured.name} have the same design.")
    if may_drift and rows.times is None and symptoms.drifts(rows):
        rows.times = torch.linspace(0, 1, len(rows), dtype=torch.float64)
        logger.info("%s drifts with the row order, so rows are held out in blocks.", measured.name)
    blend, held_out, variance = fit_blend(rows, learners)

    errors = (held_out - rows.scores).square().numpy() * (1 + TUNED_ROWS / len(rows))
    errors = errors.clip(max=np.nanquantile(errors, GROSS) if len(errors) > 100 else None)
    usual = float(np.nanmean(errors)) + 1e-12
    share = max(1 - variance / usual, LEAST_NOISE)
    quirks = Quirks.of(rows, len(space.classes), share * usual)
    unmerged = max(within - float(rows.scatter.mean()), 0)  # what a mean of replicates hides
    noise = np.full(len(valid), share * usual + unmerged)
    noise[valid] = (share * np.nan_to_num(errors, nan=usual) + unmerged)[designs]

    failure = None
    if failed.any():
        outcomes = _merged(log, design_of_row, failed | valid, failed[failed | valid] * 1.0)[0]
        failure = fit_blend(outcomes, learners)[0]
    way = "at random" if rows.times is None else "in blocks of time"
    way = way if rows.groups is None else "by group"
    predicted = scale.to_values(held_out).numpy()
    places = None if rows.places is None else rows.places.numpy()
    validation, credence = validate(values, designs, predicted, places, way)
    if may_doubt:
        blend = blend.doubted(credence, float(rows.scores.mean()))
    proven = np.quantile(scores, [1 - GROSS, GROSS]).tolist()
    return Outcome(
        space,
        descriptors,
        blend,
        quirks,
        failure,
        scale,
        torch.from_numpy(noise[pool]),
        proven,
        validation,
    )


def sorted_out(measured: Measurements) -> tuple[np.ndarray, np.ndarray]:
    """Which rows failed, and which hold a measurement."""
    name, values, sign = measured[:3]
    failed = symptoms.failures(values, sign) if sign else np.zeros(len(values), bool)
    left = np.where(failed, np.nan, values)
    absurd = symptoms.blunders(left, 1) | symptoms.blunders(left, -1)
    for rows, message in (
        (failed, "%d rows count as failed runs, which suggestions keep away from: their %s is %s."),
        (absurd, "%d rows are left out, since their %s is %s, far beyond all others."),
    ):
        if rows.any():
            ends = dict.fromkeys(f"{end:g}" for end in (values[rows].min(), values[rows].max()))
            logger.warning(message, rows.sum(), name, " to ".join(ends))
    valid = np.isfinite(left) & ~absurd
    if not valid.any() or np.ptp(values[valid]) == 0:
        raise ValueError(f"{name} is the same wherever it was measured: there is nothing to learn.")
    return failed, valid


def _scale(measured: Measurements, values: np.ndarray) -> Scale:
    floor, ceiling = measured.possible or symptoms.possible_range(values)
    floor, ceiling = -np.inf if floor is None else floor, np.inf if ceiling is None else ceiling
    if measured.possible is None and (floor, ceiling) != (-np.inf, np.inf):
        ends = {"at least": floor, "at most": ceiling}
        limits = " and ".join(f"{word} {end:g}" for word, end in ends.items() if np.isfinite(end))
        logger.info("%s is taken to be %s.", measured.name, limits)
    scale = measured.scale_of(values, measured.sign)
    return replace(scale, floor=float(floor), ceiling=float(ceiling))


def _merged(
    log: Observations, design_of_row: np.ndarray, wanted: np.ndarray, scores: np.ndarray
) -> tuple[Observations, np.ndarray, float]:
    """The wanted rows with replicates merged, or each would give away the others' score.

    Also each one's place among the merged rows, and the variance between replicates.
    """
    rows, keys = np.flatnonzero(wanted), design_of_row[wanted]
    if log.groups is not None:
        keys = keys + len(wanted) * log.groups[rows].long().numpy()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    places, first = first.argsort().argsort()[inverse], rows[np.sort(first)]
    counts = np.bincount(places)
    means = np.bincount(places, scores) / counts
    within = np.square(scores - means[places]).sum() / (len(rows) - len(first) + DOUBTED_REPLICATES)
    times = None if log.times is None else np.bincount(places, log.times[rows].numpy()) / counts
    merged = replace(
        log,
        designs=log.designs if len(first) == len(log) else log.designs[first],
        scores=torch.from_numpy(means),
        scatter=torch.from_numpy(within / counts),
        times=None if times is None else torch.from_numpy(times),
        groups=None if log.groups is None else log.groups[first],
    )
    return merged, places, float(within)
