"""An ensemble of networks: one of the paper's methods if the user named it, or else, on a long
log, plain ones."""

from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners.learner import LONG_LOG, Belief, Fit, Observations, Predictor, loadings
from romo_fast.learners.projection import Projection, no_projection
from romo_fast.methods import METHODS, Ensemble, Settings, fit_ensemble
from romo_fast.methods.device import seeded, working_on
from romo_fast.methods.memory import aggregation_for
from romo_fast.methods.recipes import RECIPES
from romo_fast.space import Space

UNNAMED = Settings(method="grad")  # retrieval inside the networks adds nothing measurable
SPARE_WEIGHTS = 2**24  # a user's own method need not build the networks that `hidden` lists


@dataclass
class Networks(Predictor):
    """Its `space` is the networks' own encoding."""

    projection: Projection
    ensemble: Ensemble
    knows_covariance = True

    @classmethod
    def fit(cls, rows: Observations, checked: Tensor) -> Fit | None:
        if rows.settings is None and len(rows) <= LONG_LOG:
            return None
        settings = rows.settings or UNNAMED
        space, projection = _encoding(rows, settings)
        x = projection(rows.features if space is rows.space else space.encode(rows.designs))
        free = torch.from_numpy(rows.free[space.columns])
        free = free if x.shape[1] == len(free) else free.new_ones(x.shape[1])
        x, y, free = (part.to(rows.device) for part in (x, rows.scores.float(), free))
        places = None if rows.places is None else rows.places.to(rows.device)
        with working_on(rows.device, gradients=True):
            ensemble, held_out = fit_ensemble(
                x, y, free, settings, rows.seed, places, rows.progress
            )
        return Fit(cls(space, projection, ensemble), held_out.cpu().double()[checked])

    def mean(self, designs: Tensor) -> Tensor:
        return self._members(self._seen(designs)).mean(0)

    def belief(self, designs: Tensor) -> Belief:
        members = self._members(self._seen(designs))
        return Belief(members.mean(0), (loadings(members),))

    def relevant(self) -> np.ndarray:
        return self.projection.relevant(self.space)

    def stored(self) -> dict[str, Any]:
        ensemble = self.ensemble
        return {
            "encoding": asdict(self.space),
            "projection": self.projection._asdict(),
            "settings": vars(ensemble.settings) | {"recipe": ensemble.settings.recipe.name},
            "weights": ensemble.method.state_dict(),
            "aggregation": ensemble.aggregation.state_dict(),
            "shares": ensemble.shares,
            "pool": ensemble.pool,
            "labels": ensemble.labels,
        }

    @classmethod
    def restore(cls, space: Space, stored: dict[str, Any], device: torch.device) -> Self:
        settings = Settings(
            **stored["settings"] | {"recipe": RECIPES[stored["settings"]["recipe"]]}
        )
        width = stored["pool"].shape[1]
        wanted = (settings.members or 1) * sum(
            a * b for a, b in pairwise((width, *settings.hidden))
        )
        if wanted > SPARE_WEIGHTS + sum(part.numel() for part in stored["weights"].values()):
            raise ValueError("The settings describe networks larger than the file.")
        with working_on(device):
            method = METHODS[settings.method](torch.ones(width).float(), settings, seeded(0))
            aggregation = aggregation_for(settings, width, seeded(0))
        method.requires_grad_(False).load_state_dict(stored["weights"])
        aggregation.requires_grad_(False).load_state_dict(stored["aggregation"])
        rest = (stored[name].to(device) for name in ("shares", "pool", "labels"))
        ensemble = Ensemble(settings, method, aggregation, *rest)
        return cls(Space.restored(stored["encoding"]), Projection(**stored["projection"]), ensemble)

    def _seen(self, designs: Tensor) -> Tensor:
        return self.projection(self.space.encode(designs))

    def _members(self, x: Tensor) -> Tensor:
        return self.ensemble(x.to(self.ensemble.pool.device)).cpu().double()


def _encoding(rows: Observations, settings: Settings) -> tuple[Space, Projection]:
    if settings.recipe.projects and settings.standardize:
        return rows.space, rows.projection
    space = replace(rows.space.straightened(), logits=settings.recipe.logits)
    scaled = space.scaled_to(rows.designs.numpy()) if settings.standardize else space.unscaled()
    return scaled, no_projection()
