"""A fitted model of the score, in terms of features. Higher is better, and 1 is about a deviation."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from romo_fast.methods.gaussian_process import GaussianProcess
from romo_fast.methods.memory import Memory
from romo_fast.methods.method import Method
from romo_fast.methods.projection import Projection, principal_axes
from romo_fast.methods.settings import Settings
from romo_fast.retrieval import ridge_aggregate
from romo_fast.search import Landscape

SAMPLE = 2048  # logged rows that stand for the log's geometry
USUAL = float(os.environ.get("US",0.9))  # the quantile of the logged rows' own distances that counts as usual
SLACK = float(os.environ.get("SL",0.05))  # per feature, in deviations: a residual that is usual in any log
CAUTION = float(os.environ.get("CA",1))  # how many of the members' deviations a prediction is marked down
BLOCK = 1024  # designs evaluated at once


class Assessment(NamedTuple):
    members: Tensor  # (members, designs): each member's prediction
    deviation: Tensor  # of the true score from the members' mean
    support: Tensor  # 1 among the logged rows, 1/2 at twice their usual distance, and so on
    evidence: Tensor  # (designs, K): rows of `Surrogate.logged`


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

    def predict(self, x: Tensor) -> Tensor:
        """Each member's prediction: (members, designs)."""
        return torch.cat([self._evaluate(block, False)[0] for block in x.split(BLOCK)], 1)

    def assess(self, x: Tensor) -> Assessment:
        members, residuals, ids = zip(*(self._evaluate(block, True) for block in x.split(BLOCK)), strict=True)
        predicted, evidence = torch.cat(members, 1), torch.cat(ids)
        remoteness = torch.maximum(
            torch.cat(residuals).norm(dim=1) / self._usual_residual(torch.ones(x.shape[1])),
            self._distance(x, evidence) / self._usual_distance,
        ).clamp(min=1)
        local = local_variance(self.variances, evidence)
        deviation = (local * remoteness + predicted.var(0, correction=0)).sqrt()
        return Assessment(predicted, deviation, 1 / remoteness, evidence)

    def landscape(self, free: Tensor, smooth: Tensor) -> Landscape:
        """What a search climbs, given masks of the features that it may move, and by gradient."""
        guard = self.settings.guard
        usual = self._usual_residual(free) if guard else 1.0

        def value(x: Tensor) -> Tensor:
            members, residual, _ = self._evaluate(x, guard > 0)
            if not guard:
                return members.mean(0)
            # The guard: the members must agree, and the neighbours must be able to rebuild the
            # design's free part about as well as they rebuild a logged row's.
            mean = members.mean(0)
            doubt = ((members - mean).square().mean(0) + 1e-8).sqrt()
            excess = (torch.linalg.vector_norm(residual * free, dim=1) / usual - 1).relu()
            return mean - guard * (CAUTION * doubt + (1 + float(os.environ.get("GQ",4)) * excess.square()).sqrt() - 1)

        directions = self._directions(free, smooth) if guard and smooth.any() else None
        return Landscape(value, directions, self.logged, self.labels)

    def _evaluate(self, x: Tensor, with_residual: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The members' predictions; and if asked, x less its ridge aggregate, and the neighbours."""
        z, ids, retrieved = self.projection(x), torch.empty(0), None
        if self.method.retrieves or with_residual:
            ids = self.memory.neighbours(z)
        if self.method.retrieves:
            retrieved = self.memory.recall(self.aggregation, z, ids)
        heads = self.method(z, retrieved)
        members = (self.blend[: len(heads), None, None] * heads).sum(0)
        if self.process is not None:
            members = members + self.blend[-1] * self.process(z)
        return members, self._residual(x, z, ids) if with_residual else torch.empty(0), ids

    def _residual(self, x: Tensor, z: Tensor, ids: Tensor) -> Tensor:
        assert self.settings.ridge is not None
        rebuilt = ridge_aggregate(z, self.memory.rows, self.labels, ids, self.settings.ridge * float(os.environ.get("GR",0.1)))[0]
        return x - self.projection.lift(rebuilt)

    def _distance(self, x: Tensor, ids: Tensor) -> Tensor:
        return (x - self.logged[ids[:, 0]]).norm(dim=1)

    @cached_property
    def _sample(self) -> tuple[Tensor, Tensor]:
        """Some logged rows' residuals and distances, against the other rows."""
        x, z = self.logged[:SAMPLE], self.memory.rows[:SAMPLE]
        ids = self.memory.neighbours(z)
        return self._residual(x, z, ids), self._distance(x, ids)

    def _usual_residual(self, mask: Tensor) -> float:
        usual = (self._sample[0] * mask).norm(dim=1).quantile(USUAL)
        return float((usual**2 + SLACK**2 * mask.sum() + 1e-12).sqrt())

    @cached_property
    def _usual_distance(self) -> float:
        return float(self._sample[1].quantile(USUAL)) + 1e-6

    def _directions(self, free: Tensor, smooth: Tensor) -> Tensor:
        """(features, count): how the smooth features vary in the log when the fixed ones do not."""
        generator = torch.Generator().manual_seed(0)
        rows = self.logged[:SAMPLE].clamp(-self.projection.limit, self.projection.limit)
        rows = rows - rows.mean(0)
        moving, given = rows[:, smooth], rows[:, ~free]
        if given.numel():
            axes, variances = principal_axes(given, min(128, 1 + len(rows) // 8), generator)
            whitened = given @ axes / (variances + 1e-3).sqrt()
            moving = moving - whitened @ (whitened.T @ moving) / len(rows)
        axes, variances = principal_axes(moving, 256, generator)
        directions = torch.zeros(len(free), len(variances))
        directions[smooth] = axes * (variances + 1e-3).sqrt()
        return directions


def local_variance(variances: Tensor, ids: Tensor) -> Tensor:
    """The expected squared error near some rows: half theirs, and half the whole log's."""
    return (variances[ids].mean(1) + variances.mean()) / 2
