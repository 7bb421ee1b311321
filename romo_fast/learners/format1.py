"""The predictor of a format 1 file: networks, plus a Gaussian process for each of their members.

It is only ever loaded.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from romo_fast.learners.networks import Networks
from romo_fast.space import Space


@dataclass
class Format1(Networks):
    process: dict[str, Tensor] = field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"process": self.process}

    @classmethod
    def restore(cls, space: Space, stored: dict[str, Any], device: torch.device) -> Self:
        return replace(super().restore(space, stored, device), process=stored["process"])

    def _members(self, x: Tensor) -> Tensor:
        names = "share", "relevance", "shape", "anchors", "coefficients", "level"
        share, relevance, shape, anchors, coefficients, level = (
            self.process[name].double() for name in names
        )
        covariance = (1 + torch.cdist(x * relevance, anchors).square() / shape) ** -shape
        return super()._members(x) + share * ((coefficients @ covariance.mT)[:, 0] + level)
