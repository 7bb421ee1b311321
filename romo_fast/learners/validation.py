"""How well a model predicts rows that it was not trained on."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import special, stats

CHANCE = 1e-3  # so seldom may noise pass for something learned
OVERLAP = 2.0  # on noise, cross-validation gives a correlation twice the usual variance
FEW_DESIGNS = 50  # beyond, predicting other designs is the only proof
# So few designs predict one another no better than chance as often as not, though they do differ.
TELLING_DESIGNS = 40
SHOWN = 1000  # held-out rows that are kept for a picture


@dataclass(frozen=True)
class Validation:
    rows: int  # that the model was fitted to
    held_out: str  # "at random", "in blocks of time" or "by group"
    error: float  # root mean square, in the outcome's units
    baseline_error: float  # of always predicting the mean
    rank_correlation: float  # Spearman's
    learned: bool  # False if the predictions are no better than chance
    actual: list[float]  # a sample of the held-out rows
    predicted: list[float]

    def __repr__(self) -> str:
        return (
            f"On rows held out {self.held_out}, the error is {self.error:.3g} (guessing the mean: "
            f"{self.baseline_error:.3g}) and the rank correlation is {self.rank_correlation:.2f}."
        )


def validate(
    values: np.ndarray,
    designs: np.ndarray,
    predicted: np.ndarray,
    places: np.ndarray | None,
    held_out: str,
) -> tuple[Validation, float]:
    """Also the chance that the predictions have any skill. If drift hides that, it may still show
    between designs that are neighbours by `places`.

    `designs` numbers each value's design, and `predicted` has NaN or a value for each design.
    """
    known = np.isfinite(predicted[designs])
    actual, guessed = values[known], predicted[designs][known]
    means = np.bincount(designs, values) / np.bincount(designs)
    order = np.arange(len(means)) if places is None else places.argsort(stable=True)
    pair = np.stack([means, predicted])[:, order[np.isfinite(predicted[order])]]
    evidence = _evidence(*pair)
    sample = slice(None, None, 1 + len(actual) // SHOWN)
    validation = Validation(
        rows=len(values),
        held_out=held_out,
        error=float(np.sqrt(np.mean((actual - guessed) ** 2))),
        baseline_error=float(actual.std()),
        rank_correlation=_correlation(stats.rankdata(actual), stats.rankdata(guessed)),
        learned=bool(min(special.ndtr(-evidence), _alike(values, designs, means)) < CHANCE),
        actual=actual[sample].tolist(),
        predicted=guessed[sample].tolist(),
    )
    if validation.learned or (count := pair.shape[1]) <= 4:
        return validation, 1.0
    between = -np.inf if places is None else _evidence(*np.diff(pair))
    return validation, _credence(max(evidence, between), count)


def _credence(evidence: float, count: int) -> float:
    """With every degree of skill equally likely beforehand."""
    ratio = special.erfcx(-evidence / 2**0.5) * (np.pi / 2 * OVERLAP / (count - 3)) ** 0.5
    return float(1 - 1 / (1 + ratio * max((TELLING_DESIGNS / count) ** 2, 1 / 4)))


def _evidence(scores: np.ndarray, predicted: np.ndarray) -> float:
    """Their correlation, in deviations of what chance gives."""
    ranks = stats.rankdata([scores, predicted], axis=1)
    correlation = max(_correlation(scores, predicted), _correlation(*ranks))
    return float(np.arctanh(0.999 * correlation) * (max(len(scores) - 3, 0) / OVERLAP) ** 0.5)


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(stats.pearsonr(a, b).statistic) if np.ptp(a) and np.ptp(b) else 0.0


def _alike(values: np.ndarray, designs: np.ndarray, means: np.ndarray) -> float:
    """The p-value of the designs' analysis of variance. A few designs cannot predict one another,
    yet replicates may show that they differ. Rows that were merely copied prove nothing."""
    between, within = len(means) - 1, len(values) - len(means)
    scatter = np.sum((values - means[designs]) ** 2)
    if len(means) > FEW_DESIGNS or scatter <= 1e-12 * values.var():
        return 1.0
    ratio = np.sum((means[designs] - values.mean()) ** 2) / between / (scatter / within)
    return float(special.fdtrc(between, within, ratio))
