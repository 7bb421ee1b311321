"""The one training loop."""

import math

import torch
from torch import Tensor, nn

from romo_fast.methods.adam import Adam
from romo_fast.methods.batches import Batches
from romo_fast.methods.method import Method
from romo_fast.methods.soap import Soap
from romo_fast.progress import Progress

CHECKS = 30  # of the held-out error, over a whole run
PATIENCE = 8  # checks in a row that show overfitting
SHRINKAGE = 4.0  # the weight decay times the learning rate, summed over a run
WARM_UP = 20  # steps
PAPER_HALVING_EPOCHS = 50


def train(method: Method, aggregation: nn.Module, batches: Batches, progress: Progress) -> None:
    """Fit each member to its own rows, then freeze the weights.

    Outside the paper's preset, each member ends with the weights of its least held-out error.
    """
    settings, rows = method.settings, batches.split.training
    per_epoch = math.ceil(rows.shape[1] / settings.batch)
    steps, rate = (settings.epochs or 1) * per_epoch, settings.learning_rate
    parameters = [*method.parameters(), *aggregation.parameters()]
    decay = SHRINKAGE / (rate * max(steps, 100))
    optimizer = Adam(parameters, rate) if settings.paper else Soap(parameters, rate, decay)
    best = None if settings.paper else _BestWeights(method, len(rows))
    method.prepare(batches)
    for step in range(steps):
        if step % per_epoch == 0:
            order = torch.randperm(rows.shape[1], generator=method.generator)
            epoch = rows[:, order].tensor_split(per_epoch, 1)
        if settings.paper:
            optimizer.rate = rate * 0.5 ** (step // per_epoch // PAPER_HALVING_EPOCHS)
        else:
            optimizer.rate = rate * min((step + 1) / WARM_UP, 1, 2 * (1 - step / steps))
        optimizer.minimize(method.loss(*batches.of(epoch[step % per_epoch])))
        progress("Training", step + 1, steps)
        # Checks come closer together early on, when a small log starts to be overfitted.
        due = math.isqrt(CHECKS**2 * (step + 1) // steps) > math.isqrt(CHECKS**2 * step // steps)
        if best and due and best.record(*batches.held_out()) >= PATIENCE:
            break
    progress("Training", steps, steps)
    for parameter in parameters:
        parameter.requires_grad_(False)
    if best:
        best.restore()


class _BestWeights:
    def __init__(self, method: Method, members: int) -> None:
        self.method = method
        self.weights = [p.detach().clone() for p in method.parameters()]
        self.errors = self.weights[0].new_full((members,), math.inf)
        self.overfitted = 0

    @torch.no_grad()
    def record(self, x: Tensor, retrieved: Tensor | None, y: Tensor) -> int:
        """Returns for how many checks in a row the held-out error was well above its best."""
        predicted = self.method(x, retrieved)
        errors = nn.functional.huber_loss(predicted, y.expand_as(predicted), reduction="none")
        errors = errors.mean((0, 2))
        improved = errors < self.errors
        for kept, current in zip(self.weights, self.method.parameters(), strict=True):
            kept[improved] = current[improved]
        self.errors = torch.fmin(errors, self.errors)
        # A mere plateau does not count: it often ends when the learning rate falls.
        self.overfitted = self.overfitted + 1 if errors.mean() > 1.1 * self.errors.mean() else 0
        return self.overfitted

    def restore(self) -> None:
        for kept, current in zip(self.weights, self.method.parameters(), strict=True):
            current.copy_(kept)
