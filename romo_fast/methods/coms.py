"""Conservative objective models (Trabucco et al. 2021): ascended rows may not score much higher."""

from torch import Tensor

from romo_fast.methods.grad import Grad
from romo_fast.methods.method import Dual

ASCENT_STEPS = 50


class Coms(Grad):
    def build(self, width: int) -> None:
        super().build(width)
        self.dual = Dual(self)

    def loss(self, x: Tensor, retrieved: Tensor | None, y: Tensor) -> Tensor:
        logged, ascended = self(x, None)[0], self(self.ascend(x, ASCENT_STEPS), None)[0]
        return self.error(logged, y) + self.dual.penalty(ascended - logged)
