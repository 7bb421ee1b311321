"""What a method is: some networks and a loss."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from romo_fast.methods.adam import Adam
from romo_fast.methods.batches import Batches
from romo_fast.methods.settings import Settings
from romo_fast.nn import Members, Networks

_GLOBAL_GENERATOR = threading.RLock()  # fits in several threads take turns with it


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
        with self.under_seed():
            self.build(len(free))
        self.float().eval()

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

    def network(self, inputs: int, outputs: int) -> nn.Module:
        """Override this to put any module in place of each perceptron."""
        raise NotImplementedError

    def networks(self, inputs: int, outputs: int = 1) -> nn.Module:
        """One for each member."""
        if type(self).network is not Method.network:
            return Members(self.network(inputs, outputs) for _ in range(self.members))
        sizes = inputs, *self.settings.hidden, outputs
        return Networks(sizes, self.members, self.settings.recipe.activation, self.generator)

    @contextmanager
    def under_seed(self) -> Iterator[None]:
        """A user's modules draw their weights and their dropout from torch's global generator. It
        is seeded from ours, and then put back. The paper's methods never touch it."""
        if type(self).__module__.startswith(f"{__package__}."):
            yield
            return
        device = self.free.device
        gpus = [device.index] * (device.type == "cuda")
        with _GLOBAL_GENERATOR, torch.random.fork_rng(gpus, device_type="cuda"):
            seed = torch.randint(2**62, (), generator=self.generator.clone_state(), device=device)
            for generator in (
                torch.default_generator,
                *(torch.cuda.default_generators[g] for g in gpus),
            ):
                generator.manual_seed(int(seed))
            yield

    @contextmanager
    def in_mode(self, training: bool) -> Iterator[None]:
        """Outside of this, a method is in eval mode: no dropout, and frozen batch statistics."""
        before = self.training
        self.train(training)
        try:
            yield
        finally:
            self.train(before)

    def error(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        return self.settings.recipe.error(predicted, wanted)

    def ascend(self, x: Tensor, steps: int) -> Tensor:
        """Rows after some steps of gradient ascent. No gradient flows back through them."""
        stride = self.settings.step * len(self.free) ** 0.5 * self.free
        with self.in_mode(training=False):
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
