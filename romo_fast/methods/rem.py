"""The retrieval-enhanced model alone: g, which also sees the aggregated neighbours (Eq. 8)."""

import torch
from torch import Tensor

from romo_fast.methods.method import Method


class Rem(Method):
    retrieves = True

    def build(self, width: int) -> None:
        self.g = self.networks(2 * width + 1)

    def forward(self, x: Tensor, retrieved: Tensor | None) -> Tensor:
        assert retrieved is not None
        return self.g(torch.cat([x, retrieved], -1))[None, ..., 0]
