"""Invariant objective models (Qi et al. 2022): ascended rows must be coded like logged ones."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, normalize

from romo_fast.methods.adam import Adam
from romo_fast.methods.batches import Batches
from romo_fast.methods.method import Method
from romo_fast.nn import Networks

CODE = 128
PARTICLES = 128
INVARIANCE = 2.0


class Iom(Method):
    def build(self, width: int) -> None:
        self.encoder = self.networks(width, CODE)
        self.head = Networks((CODE, CODE, 1), self.members, generator=self.generator)

    def forward(self, x: Tensor, retrieved: Tensor | None) -> Tensor:
        return self.head(self.code(x))[None, ..., 0]

    def code(self, x: Tensor) -> Tensor:
        return normalize(self.encoder(x), dim=-1)

    def prepare(self, batches: Batches) -> None:
        rows = batches.split.training
        self.particles = batches.x[rows.gather(1, batches.y[rows].argsort(1)[:, :PARTICLES])]
        sizes = CODE, 512, 512, 256, 1
        discriminator = Networks(sizes, self.members, leaky_relu, self.generator).float()
        self.discriminate = discriminator.forward  # not a submodule: it has its own optimizer
        self.adversary = Adam(discriminator.parameters(), 1e-3)

    def loss(self, x: Tensor, retrieved: Tensor | None, y: Tensor) -> Tensor:
        self.particles = self.ascend(self.particles, 1)
        logged, ascended = self.code(x), self.code(self.particles)
        self.adversary.minimize(self.confusion(logged.detach(), ascended.detach()))
        supervised = self.error(self.head(logged)[..., 0], y)
        return supervised - INVARIANCE * self.confusion(logged, ascended)

    def confusion(self, logged: Tensor, ascended: Tensor) -> Tensor:
        """The discriminator's least-squares loss."""
        misses = self.discriminate(logged) - 1, self.discriminate(ascended)
        return torch.stack([miss.square().mean() for miss in misses]).mean()
