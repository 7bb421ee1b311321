"""How well a model predicts rows that it was not trained on."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import special, stats

CHANCE = 1e-3  # so seldom may noise pass for something learned
OVERLAP = 2.0  # on noise, cross-validation gives a correlation twice the usual variance
FEW_DESIGNS = 50  # beyond, predicting other designs is the only proof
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
    values: np.ndarray, designs: np.ndarray, predicted: np.ndarray, held_out: str
) -> Validation:
    """`designs` numbers each value's design, and `predicted` has NaN or a value for each design."""
    known, checked = np.isfinite(predicted[designs]), np.isfinite(predicted)
    actual, guessed = values[known], predicted[designs][known]
    means = np.bincount(designs, values) / np.bincount(designs)
    pair = means[checked], predicted[checked]
    correlation = max(_correlation(*pair), _correlation(*map(stats.rankdata, pair)))
    evidence = np.arctanh(0.999 * correlation) * (max(int(checked.sum()) - 3, 0) / OVERLAP) ** 0.5
    sample = slice(None, None, 1 + len(actual) // SHOWN)
    return Validation(
        rows=len(values),
        held_out=held_out,
        error=float(np.sqrt(np.mean((actual - guessed) ** 2))),
        baseline_error=float(actual.std()),
        rank_correlation=_correlation(stats.rankdata(actual), stats.rankdata(guessed)),
        learned=bool(min(special.ndtr(-evidence), _alike(values, designs, means)) < CHANCE),
        actual=actual[sample].tolist(),
        predicted=guessed[sample].tolist(),
    )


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
