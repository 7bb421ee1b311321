"""Several perceptrons of one shape, evaluated as batched matrix products."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class Networks(nn.Module):
    """`members` independent networks with these layer sizes, from the input to the output.

    Maps (members, batch, inputs), or (batch, inputs) for all alike, to (members, batch, outputs).
    """

    def __init__(
        self,
        sizes: Sequence[int],
        members: int = 1,
        activation: Callable[[Tensor], Tensor] = torch.relu,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.activation = activation

        def initial(fan_in: int, *shape: int) -> Tensor:  # as nn.Linear's
            draws = torch.rand(members, *shape, generator=generator, dtype=torch.float32)
            return ((2 * draws - 1) / fan_in**0.5).to(torch.get_default_dtype())

        self.weights = nn.ParameterList(initial(a, a, b) for a, b in pairwise(sizes))
        self.biases = nn.ParameterList(initial(a, 1, b) for a, b in pairwise(sizes))

    def forward(self, x: Tensor) -> Tensor:
        activate = torch.relu_ if self.activation is torch.relu else self.activation  # saves a copy
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = activate(x) if depth else x.expand(len(weight), -1, -1)
            x = torch.baddbmm(bias, x, weight)
        return x
