"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradients.

For the same time, it fits these small networks better than Adam does.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.9, 0.99
REFRESH = 25  # steps between eigendecompositions, after a few early ones
WIDEST = 300  # a longer side of a matrix keeps its own axes


class Soap:
    def __init__(self, parameters: Iterable[Tensor], rate: float, decay: float) -> None:
        self.parameters, self.rate, self.decay = list(parameters), rate, decay
        self._states = [_State(parameter) for parameter in self.parameters]
        self._steps = 0

    def minimize(self, loss: Tensor) -> None:
        """Take one step down this loss."""
        gradients = torch.autograd.grad(loss, self.parameters)
        observe, refresh = self._steps % 2 == 0, self._steps % REFRESH == 0 or self._steps in (2, 8)
        self._steps += 1
        rate = self.rate * (1 - MEMORY**self._steps) ** 0.5 / (1 - MOMENTUM**self._steps)
        with torch.no_grad():
            for weights, gradient, state in zip(
                self.parameters, gradients, self._states, strict=True
            ):
                if observe:
                    state.observe(gradient)
                if refresh:
                    state.refresh()
                weights.mul_(1 - self.rate * self.decay).sub_(state.step(gradient), alpha=rate)


class _State:
    """Of one stack of matrices. Side 1 is their rows, and side 2 their columns."""

    def __init__(self, weights: Tensor) -> None:
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        matrices = weights.ndim == 3 and min(weights.shape[1:]) > 1
        sizes = {side: weights.shape[side] for side in (1, 2) if matrices}
        self.covariances = {
            side: weights.new_zeros(len(weights), n, n) for side, n in sizes.items() if n <= WIDEST
        }
        self.axes: dict[int, Tensor] = {}

    def observe(self, gradient: Tensor) -> None:
        for side, covariance in self.covariances.items():
            facing = gradient.transpose(1, side)
            covariance.baddbmm_(facing, facing.mT, beta=0.95)

    def refresh(self) -> None:
        mean = self._rotate(self.mean, back=True)
        self.axes = {side: torch.linalg.eigh(c)[1] for side, c in self.covariances.items()}
        self.mean = self._rotate(mean)

    def step(self, gradient: Tensor) -> Tensor:
        gradient = self._rotate(gradient)
        self.mean.lerp_(gradient, 1 - MOMENTUM)
        self.square.mul_(MEMORY).addcmul_(gradient, gradient, value=1 - MEMORY)
        return self._rotate(self.mean / self.square.sqrt().add_(1e-8), back=True)

    def _rotate(self, matrices: Tensor, back: bool = False) -> Tensor:
        for side, axes in self.axes.items():
            axes = axes.mT if back else axes
            matrices = axes.mT.bmm(matrices) if side == 1 else matrices.bmm(axes)
        return matrices
