"""A fitted model of the label, in terms of features."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from romo_fast.methods.gaussian_process import GaussianProcess
from romo_fast.methods.memory import Memory
from romo_fast.methods.method import Method
from romo_fast.methods.projection import Projection
from romo_fast.methods.settings import Settings
from romo_fast.methods.slope import DirectSlope, has_direct_slope
from romo_fast.methods.support import Support
from romo_fast.optimize import Landscape

BLOCK = 512  # designs that are evaluated at once
PROVEN = 0.99  # what is predicted beyond this quantile of the labels is discounted and doubted


class Assessment(NamedTuple):
    members: Tensor  # (members, designs): each member's prediction
    deviation: Tensor  # of the true label from the members' mean
    support: Tensor  # 1 among the logged rows, 1/2 at twice their usual distance, and so on
    neighbours: Tensor  # (designs, K): rows of `Surrogate.logged`, other than the design itself


@dataclass
class Surrogate:
    settings: Settings
    projection: Projection
    method: Method
    aggregation: nn.Module
    process: GaussianProcess | None
    blend: Tensor  # the weights of the method's networks, then of the Gaussian process
    logged: Tensor  # the retrieval pool's features, in random order
    labels: Tensor
    variances: Tensor  # per logged row, in proportion to its squared held-out error

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.projection(self.logged), self.labels, self.settings)

    @cached_property
    def support(self) -> Support:
        return Support(self.logged, self.projection, self.memory, self.settings.ridge or 0)

    @cached_property
    def proven(self) -> Tensor:
        return self.labels.quantile(PROVEN)

    def predict(self, x: Tensor) -> Tensor:
        """Each member's prediction: (members, designs)."""
        return torch.cat([self._members(self.projection(block)) for block in x.split(BLOCK)], 1)

    def assess(self, x: Tensor) -> Assessment:
        parts = []
        for block in x.split(BLOCK):
            z = self.projection(block)
            ids = self.memory.neighbours(z)
            parts.append((self._members(z, ids).T, self.support.remoteness(block, z, ids), ids))
        members, remoteness, ids = map(torch.cat, zip(*parts, strict=True))
        spread = (members - members.mean(1, keepdim=True)).square().mean(1)
        unproven = (members.mean(1) - self.proven).relu()
        variance = local_variance(self.variances, ids) * remoteness + spread + (unproven / 2) ** 2
        return Assessment(members.T, variance.sqrt(), 1 / remoteness, ids)

    def landscape(self, free: Tensor, smooth: Tensor) -> Landscape:
        """What a search climbs, given masks of the features that it may move, and by gradient."""
        log = self.logged, self.labels, self.projection.used(self.logged)
        if not self.settings.guard:
            direct = self.process is None and has_direct_slope(self.method, self.aggregation)
            slope = DirectSlope(self.method, self.blend, self.memory) if direct else None
            return Landscape(lambda x: self.predict(x).mean(0), None, *log, slope)
        cost = self.support.guard(free, float(self.variances.mean().sqrt()))

        def value(x: Tensor) -> Tensor:
            if len(x) > BLOCK:
                return torch.cat([value(block) for block in x.split(BLOCK)])
            z = self.projection(x)
            ids = self.memory.neighbours(z)
            label = self._members(z, ids).mean(0)
            beyond = (label - self.proven).relu()
            return label - beyond + beyond.log1p() - self.settings.guard * cost(x, z, ids)

        directions = self.support.directions(free, smooth) if smooth.any() else None
        return Landscape(value, directions, *log, roughness=self._roughness)

    def _roughness(self, x: Tensor) -> Tensor:
        """Two deviations of the held-out error near these designs, past what chance explains.

        Where the model cannot follow the logged rows, its gradient is a poor reason to leave them.
        """
        local = self.variances[self.memory.neighbours(self.projection(x))].mean(1)
        return 2 * (local - 2 * self.variances.mean()).relu().sqrt()

    @cached_property
    def _process_alone(self) -> GaussianProcess | None:
        return None if self.blend[:-1].any() else self.process

    def _members(self, z: Tensor, ids: Tensor | None = None) -> Tensor:
        if self._process_alone is not None:
            return self._process_alone(z)
        retrieved = None
        if self.method.retrieves:
            ids = self.memory.neighbours(z) if ids is None else ids
            retrieved = self.memory.recall(self.aggregation, z, ids)
        parts = self.method(z, retrieved)
        if self.process is not None:
            parts = torch.cat([parts, self.process(z)[None]])
        return (self.blend[:, None, None] * parts).sum(0)


def local_variance(variances: Tensor, ids: Tensor) -> Tensor:
    """The expected squared error near some rows: half theirs, and half the whole log's."""
    return (variances[ids].mean(1) + variances.mean()) / 2
