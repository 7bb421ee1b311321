"""The possibility that the log holds only noise."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from romo_fast.learners.learner import Predictor


@dataclass
class Constant(Predictor):
    score: float

    def mean(self, designs: Tensor) -> Tensor:
        return designs.new_full((len(designs),), self.score)

    def relevant(self) -> np.ndarray:
        return np.zeros(len(self.space.classes), bool)
