"""From designs and their scores to a predictor. A learner is one file and a line in `LEARNERS`.

Scores are standardised, and higher is better. Each learner encodes the designs as suits it.
"""

from romo_fast.learners.blend import LEARNERS, Blend, fit_blend
from romo_fast.learners.learner import Belief, Fit, Observations, Predictor

__all__ = ["LEARNERS", "Belief", "Blend", "Fit", "Observations", "Predictor", "fit_blend"]
