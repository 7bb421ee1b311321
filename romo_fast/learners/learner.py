"""What a learner is given, and what it gives."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners.projection import Projection, fit_projection
from romo_fast.methods import Settings
from romo_fast.progress import Progress
from romo_fast.space import Space

BLOCKS = 5  # that dependent rows are held out in
LONG_LOG = 2000  # rows: on fewer, networks lose to the processes


@dataclass
class Observations:
    """One outcome's distinct designs, in the log's order. Tensors are float64, on the CPU."""

    space: Space
    designs: Tensor  # (rows, columns)
    scores: Tensor  # the mean over a design's replicates
    scatter: Tensor  # the variance of that mean, as far as replicates show it
    times: Tensor | None  # from 0 to 1, if the scores may drift
    groups: Tensor | None  # codes, if rows share an offset with others
    free: np.ndarray  # per column: whether a search will change it, as far as is known
    seed: int
    settings: Settings | None  # of the networks, if the user chose a method
    device: torch.device  # of the networks
    progress: Progress

    def __len__(self) -> int:
        return len(self.scores)

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)

    @cached_property
    def features(self) -> Tensor:
        return self.space.encode(self.designs)

    @cached_property
    def projection(self) -> Projection:
        return fit_projection(self.features, self.scores.float(), self.space, self.generator())

    @cached_property
    def places(self) -> Tensor | None:
        """From 0 to below 1. Rows that depend on each other are near, and held out together."""
        if self.groups is None and self.times is None:
            return None
        if self.groups is None:
            return self.times.argsort(stable=True).argsort() / len(self)  # type: ignore[union-attr]
        codes = self.groups.unique(return_inverse=True)[1]
        count = int(codes.max()) + 1
        if self.times is None:
            return torch.randperm(count, generator=self.generator())[codes] / count
        begins = self.times.new_ones(count).scatter_reduce(0, codes, self.times, "amin")
        return begins.argsort(stable=True).argsort()[codes] / count

    def folds(self, count: int) -> Tensor:
        """Each row's fold: one of `count` at random or, for dependent rows, one of BLOCKS."""
        if self.places is None:
            return torch.randperm(len(self), generator=self.generator()) % count
        return (self.places * BLOCKS).long()


@dataclass(frozen=True)
class Belief:
    """What a predictor holds of some designs: their mean, and what their covariances need."""

    mean: Tensor
    parts: tuple[Any, ...] = ()  # tensors or beliefs, whose first dimension is the designs

    def __getitem__(self, designs: Any) -> Belief:
        return Belief(self.mean[designs], tuple(part[designs] for part in self.parts))


class Fit(NamedTuple):
    predictor: Predictor
    held_out: Tensor  # the checked rows' predictions, made without them; NaN if there is none
    variance: float = 0.0  # the part of their squared error that `covariance` accounts for


@dataclass
class Predictor:
    """A subclass is a dataclass, whose fields after `space` are saved under their names:
    tensors, JSON's values, or named tuples of those.

    Designs are (count, columns) in float64, and results are float64. Gradients are optional.
    """

    space: Space
    knows_covariance: ClassVar[bool] = False
    prior: ClassVar[float] = (
        1.0  # its weight in a blend, relative to the others', before any evidence
    )

    @classmethod
    def fit(cls, rows: Observations, checked: Tensor) -> Fit | None:
        """None if the learner does not suit these rows. `checked` numbers some of them."""
        raise NotImplementedError

    def mean(self, designs: Tensor) -> Tensor:
        raise NotImplementedError

    def belief(self, designs: Tensor) -> Belief:
        return Belief(self.mean(designs))

    def covariance(self, a: Belief, b: Belief) -> Tensor:
        """Of the true scores, design by design; leading dimensions broadcast. By default a belief
        has one part: its loadings on independent factors of unit variance."""
        return dot(a.parts[0], b.parts[0])

    def deviation(self, belief: Belief) -> Tensor:
        return self.covariance(belief, belief).clamp(min=1e-10).sqrt()

    def quirk_variance(self, belief: Belief) -> Tensor:
        """What a true score has beyond `covariance`, and shares with no other design."""
        return torch.zeros_like(belief.mean)

    def relevant(self) -> np.ndarray:
        """Per column: whether predictions depend on it."""
        return np.ones(len(self.space.classes), bool)

    def stored(self) -> dict[str, Any]:
        """Tensors and JSON's values, in lists and dicts."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {
            name: part._asdict() if _is_record(type(part)) else part for name, part in parts.items()
        }

    @classmethod
    def restore(cls, space: Space, stored: dict[str, Any], device: torch.device) -> Self:
        records: Any = {field.name: field.type for field in fields(cls) if _is_record(field.type)}
        return cls(space, **stored | {name: kind(**stored[name]) for name, kind in records.items()})


def _is_record(kind: Any) -> bool:
    return hasattr(kind, "_asdict")


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Along the last dimension. Where the others broadcast, no product is held in full."""
    return torch.linalg.vecdot(a, b) if a.shape == b.shape else torch.einsum("...i,...i", a, b)


def loadings(members: Tensor) -> Tensor:
    """Of predictions (members, designs), whose spread is the uncertainty."""
    return (members - members.mean(0)).T / max(len(members) - 1, 1) ** 0.5
