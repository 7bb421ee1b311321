"""What a method is: some networks and a loss."""

import torch
from torch import Tensor, nn

from romo_fast.methods.adam import Adam
from romo_fast.methods.batches import Batches
from romo_fast.methods.settings import Settings
from romo_fast.nn import Networks


class Method(nn.Module):
    """Rows `x` are (members, batch, width) in training, and (batch, width) afterwards.

    `retrieved` is Eq. 4's x_aggr and y_aggr side by side, or None unless the method `retrieves`.
    `free` is 1 for each feature that a search may change, and 0 for the others.
    """

    retrieves = False

    def __init__(self, free: Tensor, settings: Settings, generator: torch.Generator) -> None:
        super().__init__()
        self.free, self.settings, self.generator = free, settings, generator
        self.members = settings.members or 1
        self.build(len(free))
        self.float()

    def build(self, width: int) -> None:
        """Create the networks."""
        raise NotImplementedError

    def forward(self, x: Tensor, retrieved: Tensor | None) -> Tensor:
        """The predictions of each network that has a say: (networks, members, batch)."""
        raise NotImplementedError

    def blend(self) -> Tensor:
        """The weights of those networks."""
        return self.free.new_ones(1)

    def prepare(self, batches: Batches) -> None:
        """See the training rows, before the first batch."""

    def loss(self, x: Tensor, retrieved: Tensor | None, y: Tensor) -> Tensor:
        return self.error(self(x, retrieved)[0], y)

    def networks(self, inputs: int, outputs: int = 1) -> Networks:
        sizes = inputs, *self.settings.hidden, outputs
        return Networks(sizes, self.members, self.settings.recipe.activation, self.generator)

    def error(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        return self.settings.recipe.error(predicted, wanted)

    def ascend(self, x: Tensor, steps: int) -> Tensor:
        """Rows after some steps of gradient ascent. No gradient flows back through them."""
        stride = self.settings.step * len(self.free) ** 0.5 * self.free
        for _ in range(steps):
            x = x.detach().requires_grad_()
            x = torch.addcmul(x, stride, torch.autograd.grad(self(x, None).sum(), x)[0])
        return x.detach()


class Dual:
    """Dual descent on mean(gap) <= tau, for each member. The multiplier is never negative."""

    def __init__(self, method: Method) -> None:
        self.tau = method.settings.tau
        self.multiplier = method.free.new_full((method.members,), 0.1)
        self.optimizer = Adam([self.multiplier], 0.01)

    def penalty(self, gap: Tensor) -> Tensor:
        """The constraint's term in the loss. Each call also takes the multiplier's step."""
        excess = gap.mean(-1) - self.tau
        penalty = (self.multiplier.clone() * excess).mean()
        self.optimizer.step([-excess.detach()])
        self.multiplier.clamp_(min=0)
        return penalty
