"""A method's trained networks, with the pool that they retrieve from."""

from dataclasses import dataclass
from functools import cached_property, partial

from torch import Tensor, nn

from romo_fast.methods.memory import Memory
from romo_fast.methods.method import Method
from romo_fast.methods.settings import Settings
from romo_fast.methods.slope import DirectSlope, has_direct_slope
from romo_fast.optimize.ascent import Slope, value_and_gradient


@dataclass
class Ensemble:
    settings: Settings
    method: Method
    aggregation: nn.Module
    shares: Tensor  # the weights of the method's networks: for ROMO, β and 1 - β
    pool: Tensor  # features; no rows unless the method retrieves
    labels: Tensor

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.pool, self.labels, self.settings)

    def __call__(self, x: Tensor) -> Tensor:
        """Each member's prediction: (members, designs)."""
        retrieved = None
        if self.method.retrieves:
            retrieved = self.memory.recall(self.aggregation, x, self.memory.neighbours(x))
        return (self.shares[:, None, None] * self.method(x, retrieved)).sum(0)

    def slope(self) -> Slope:
        """Of the members' mean, for one ascent."""
        if has_direct_slope(self.method, self.aggregation):
            memory = self.memory if self.method.retrieves else None
            return DirectSlope(self.method, self.shares, memory)
        return partial(value_and_gradient, lambda x: self(x).mean(0))
