"""A response surface: the model for which designed experiments are laid out."""

import torch
from torch import Tensor

from romo_fast.learners.learner import Fit, Observations
from romo_fast.learners.linear import Linear

MOST_ROWS = 60  # with more, the processes find such a surface by themselves
ROUND = 1.25  # the ratio of the farthest design to the nearest, up to which they make a sphere


class Quadratic(Linear):
    prior = 1.0

    @classmethod
    def fit(cls, rows: Observations, checked: Tensor) -> Fit | None:
        """Of amounts alone, with more designs than the surface has terms."""
        count = len(rows.space.columns)
        suits = count == len(rows.space.numeric) and (count + 1) * (count + 2) / 2 < len(rows)
        if not suits or len(rows) > MOST_ROWS or not (fit := super().fit(rows, checked)):
            return None
        # Where the other designs lie on a sphere, they cannot predict its centre.
        radii, order = rows.features[checked].norm(dim=1).sort()
        if radii[0] < radii[1] / 4 and radii[-1] < ROUND * radii[1]:
            fit.held_out[order[0]] = torch.nan
        return fit

    @staticmethod
    def terms(features: Tensor) -> Tensor:
        first, second = torch.triu_indices(features.shape[1], features.shape[1])
        return torch.cat([features, features[:, first] * features[:, second]], 1)
