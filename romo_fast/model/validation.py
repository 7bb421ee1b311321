"""How well a model predicts rows that it was not trained on."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

# In standard errors of a correlation. On noise, cross-validation spreads it √2 times as widely.
SIGNIFICANCE = 4.0


@dataclass(frozen=True)
class Validation:
    rows: int  # that the model was fitted to
    held_out: str  # "at random" or "in blocks of time"
    error: float  # root mean square, in the target's units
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
    y: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    means: np.ndarray,
    predicted: np.ndarray,
    predicted_labels: np.ndarray,
    dated: bool,
) -> Validation:
    """`groups` numbers the rows' distinct designs, and their mean labels and predictions follow."""
    known = np.isfinite(predicted[groups])
    actual, guessed = y[known], predicted[groups][known]
    held = np.isfinite(predicted)
    evidence = np.arctanh(0.999 * _correlation(means[held], predicted_labels[held])) * math.sqrt(
        max(int(held.sum()) - 3, 0)
    )
    sample = slice(None, None, 1 + len(actual) // 1000)
    return Validation(
        rows=len(y),
        held_out="in blocks of time" if dated else "at random",
        error=float(np.sqrt(np.mean((actual - guessed) ** 2))),
        baseline_error=float(actual.std()),
        rank_correlation=_correlation(*(pd.Series(v).rank().to_numpy() for v in (actual, guessed))),
        learned=bool(max(evidence, _replicate_evidence(labels, groups, means)) > SIGNIFICANCE),
        actual=actual[sample].tolist(),
        predicted=guessed[sample].tolist(),
    )


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-300))


def _replicate_evidence(labels: np.ndarray, groups: np.ndarray, means: np.ndarray) -> float:
    """A few designs, each repeated, cannot predict one another, yet may clearly differ.

    This is Fisher's z for their analysis of variance, in standard errors. Rows that were merely
    copied have no scatter, and prove nothing.
    """
    between, within = len(means) - 1, len(labels) - len(means)
    scatter = np.sum((labels - means[groups]) ** 2)
    if len(means) > 50 or within < len(means) or scatter < 1e-9:
        return 0.0
    ratio = np.sum((means[groups] - labels.mean()) ** 2) / between / (scatter / within)
    return math.log(ratio + 1e-300) / math.sqrt(2 / between + 2 / within)
