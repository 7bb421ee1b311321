"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradients."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.9, 0.99
REFRESH = 25  # steps between eigendecompositions
WIDEST = 300  # a longer side of a matrix keeps its own axes


class Soap:
    def __init__(self, parameters: Iterable[Tensor], rate: float, decay: float) -> None:
        self.parameters, self.rate, self.decay = list(parameters), rate, decay
        self._means = [torch.zeros_like(p) for p in self.parameters]
        self._squares = [torch.zeros_like(p) for p in self.parameters]
        self._sides = [(_Side(p), _Side(p.mT)) for p in self.parameters]
        self._count = 0

    def minimize(self, loss: Tensor) -> None:
        """Take one step down this loss."""
        gradients = torch.autograd.grad(loss, self.parameters)
        refresh = self._count % REFRESH == 0 or self._count in (2, 8)
        self._count += 1
        rate = self.rate * (1 - MEMORY**self._count) ** 0.5 / (1 - MOMENTUM**self._count)
        with torch.no_grad():
            for p, g, mean, square, (rows, columns) in zip(
                self.parameters, gradients, self._means, self._squares, self._sides, strict=True
            ):
                if self._count % 2:
                    rows.observe(g), columns.observe(g.mT)
                if refresh:
                    plain = columns.leave(rows.leave(mean).mT).mT
                    rows.refresh(), columns.refresh()
                    mean.copy_(columns.enter(rows.enter(plain).mT).mT)
                g = columns.enter(rows.enter(g).mT).mT
                mean.lerp_(g, 1 - MOMENTUM)
                square.mul_(MEMORY).addcmul_(g, g, value=1 - MEMORY)
                step = columns.leave(rows.leave(mean / square.sqrt().add_(1e-8)).mT).mT
                p.mul_(1 - self.rate * self.decay).add_(step, alpha=-rate)


class _Side:
    """The axes along which the gradients of some matrices' rows vary."""

    def __init__(self, matrices: Tensor) -> None:
        size = matrices.shape[-2]
        self.used = matrices.ndim == 3 and 1 < size <= WIDEST and matrices.shape[-1] > 1
        self.covariance = self.axes = (
            matrices.new_zeros(len(matrices), size, size) if self.used else matrices
        )

    def observe(self, g: Tensor) -> None:
        if self.used:
            self.covariance = torch.baddbmm(self.covariance, g, g.mT, beta=0.95)

    def refresh(self) -> None:
        if self.used:
            self.axes = torch.linalg.eigh(self.covariance).eigenvectors

    def enter(self, g: Tensor) -> Tensor:
        return torch.bmm(self.axes.mT, g) if self.used else g

    def leave(self, g: Tensor) -> Tensor:
        return torch.bmm(self.axes, g) if self.used else g
