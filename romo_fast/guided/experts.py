"""Experts: callables that are shown a cell and the evaluations so far, and return a prior."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from romo_fast.guided.evaluations import Evaluations, as_text, penalty_floor
from romo_fast.guided.kernels import covariance_by_distance, hamming_distances
from romo_fast.guided.process import Cholesky, Prior
from romo_fast.guided.reduction import Cell

Expert = Callable[[Cell, Evaluations], Prior]

FITTED_ROWS = 96
USUAL_ROUGHNESS = 1.5  # −ln of the correlation between an assignment and its complement


class Predictor(Protocol):
    """What is needed of a model from `romo_fast.fit`."""

    @property
    def minimize(self) -> bool: ...

    def predict(self, rows: np.ndarray) -> np.ndarray: ...


class FittedExpert:
    """Gives the prior under which the evaluations near the cell are most likely.

    A `model` of the same bits supplies the mean, negated if it minimizes. Its weight starts at 1
    and is refitted with the rest, so a model that proves wrong loses its say.
    """

    def __init__(self, model: Predictor | None = None) -> None:
        self.model = model

    def __call__(self, cell: Cell, evaluations: Evaluations) -> Prior:
        rows, scores = evaluations.near(cell, FITTED_ROWS)
        scores = np.maximum(scores, penalty_floor(scores))
        if len(scores) < 4 or np.ptp(scores) == 0:
            return self._prior_without_evidence(cell, scores)

        guesses, unit = self._guess(rows), np.ptp(scores)
        centred = np.c_[guesses - guesses.mean(), scores - scores.mean()] / unit
        columns, distances = np.c_[np.ones(len(rows)), centred], hamming_distances(rows, rows)
        fits = []
        for roughness in 2.0 ** np.arange(-2, 5):
            smoothness = min(float(np.exp(-roughness / cell.n_bits)), 0.9999)
            factor = Cholesky(covariance_by_distance(cell, smoothness)[distances])
            # Least squares for a level and the model's weight; the added row pulls the weight to 1.
            whitened = np.vstack([factor.whiten(columns.T).T, [0, 0.5, 0.5]])
            trend, target = whitened[:, :2], whitened[:, 2]
            (level, weight), *_ = np.linalg.lstsq(trend, target)
            variance = max(np.sum((target - trend @ [level, weight]) ** 2) / len(rows), 1e-8)
            surprise = len(rows) * np.log(variance) / 2 + factor.log_determinant()
            surprise += np.log(roughness / USUAL_ROUGHNESS) ** 2
            fits.append((surprise, level, weight, variance, smoothness))
        _, level, weight, variance, smoothness = min(fits)

        offset = scores.mean() + unit * level - weight * guesses.mean()
        mean = offset if self.model is None else lambda rows: offset + weight * self._guess(rows)
        return Prior(mean, unit * np.sqrt(variance), smoothness)

    def _prior_without_evidence(self, cell: Cell, scores: np.ndarray) -> Prior:
        if self.model is None:  # with no smoothness, the search picks at random
            return Prior(scores.max() if len(scores) else 0.0, spread=1.0, smoothness=0.0)
        spread = self._guess(cell.sample(64, np.random.default_rng(0))).std()
        return Prior(self._guess, spread / 2 or 1.0)

    def _guess(self, rows: np.ndarray) -> np.ndarray:
        if self.model is None:
            return np.zeros(len(rows))
        guesses = Prior(self.model.predict, spread=1.0).guesses(rows)
        return -guesses if self.model.minimize else guesses


class TerminalExpert:
    """Asks the person at the terminal. Enter accepts a suggestion; `auto` accepts all to come."""

    QUESTIONS = (
        ("mean", "What is a typical score here?"),
        ("spread", "By how much do scores usually differ from that?"),
        ("smoothness", "After one bit flips, is the score unrelated (0) or much the same (0.99)?"),
    )

    def __init__(self, suggest: Expert | None = None) -> None:
        self.suggest = suggest or FittedExpert()
        self.asking = True

    def __call__(self, cell: Cell, evaluations: Evaluations) -> Prior:
        prior = self.suggest(cell, evaluations)
        if self.asking:
            print(self._describe(cell, evaluations), file=sys.stderr)
        for name, question in self.QUESTIONS:
            prior = self._ask(prior, name, question)
        return prior

    def _ask(self, prior: Prior, name: str, question: str) -> Prior:
        suggestion = getattr(prior, name)
        shown = "the model's guess" if callable(suggestion) else f"{suggestion:.4g}"
        while self.asking:
            print(f"{question} [{shown}] ", end="", file=sys.stderr, flush=True)
            line = sys.stdin.readline()
            self.asking = bool(line) and line.strip().lower() != "auto"
            if not (self.asking and line.strip()):
                break
            try:
                return replace(prior, **{name: float(line.strip())})
            except ValueError as error:
                print(f"Please try again: {error}", file=sys.stderr)
        return prior

    @staticmethod
    def _describe(cell: Cell, evaluations: Evaluations) -> str:
        rows, scores = evaluations.inside(cell)
        lines = [f"\nCell {cell} (? is undecided) holds {len(rows)} of {len(evaluations)} results."]
        lines += [f"     {as_text(row)} scored {evaluations[row]:.6g}" for row in rows[:3]]
        if len(rows):
            lines.append(f"The median is {np.median(scores):.6g} and the worst {scores[-1]:.6g}.")
        return "\n".join([*lines, "Enter takes the suggestion; 'auto' stops the questions."])
