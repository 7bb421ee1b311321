"""ROMO: h = β f + (1 - β) g, with f held close to g and not above it (Section 3.4)."""

import torch
from torch import Tensor

from romo_fast.methods.method import Dual
from romo_fast.methods.rem import Rem


class Romo(Rem):
    def build(self, width: int) -> None:
        super().build(width)
        self.f = self.networks(width)
        self.beta = 0.5 if self.settings.beta is None else self.settings.beta
        self.dual = Dual(self)

    def forward(self, x: Tensor, retrieved: Tensor | None) -> Tensor:
        return torch.cat([self.f(x)[None, ..., 0], super().forward(x, retrieved)])

    def blend(self) -> Tensor:
        return self.free.new_tensor([self.beta, 1 - self.beta])

    def loss(self, x: Tensor, retrieved: Tensor | None, y: Tensor) -> Tensor:
        """Eq. 10."""
        f, g = self(x, retrieved)
        supervised = self.error(torch.lerp(g, f, self.beta), y)
        return supervised + self.settings.alignment * self.error(f, g) + self.dual.penalty(f - g)
