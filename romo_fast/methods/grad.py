"""Gradient ascent's surrogate: one plain network, f."""

from torch import Tensor

from romo_fast.methods.method import Method


class Grad(Method):
    def build(self, width: int) -> None:
        self.f = self.networks(width)

    def forward(self, x: Tensor, retrieved: Tensor | None) -> Tensor:
        return self.f(x)[None, ..., 0]
