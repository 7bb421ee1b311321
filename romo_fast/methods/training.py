"""The one training loop."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from romo_fast.methods.adam import Adam
from romo_fast.methods.method import Method
from romo_fast.progress import Progress
import os
CHECKS = 30  # of the held-out error, over a whole run
PATIENCE = int(os.environ.get("PAT",8))  # checks without a gain for any member
WEIGHT_DECAY = float(os.environ.get("WD",0.1))
PAPER_HALVING_EPOCHS = 50

Batch = tuple[Tensor, Tensor | None, Tensor]  # x, retrieved, y


def train(
    method: Method,
    aggregation: nn.Module,
    batch_of: Callable[[Tensor], Batch],
    rows: Tensor,
    held_out: Callable[[], Batch],
    progress: Progress,
) -> None:
    """Fit each member to its `rows` (members, count).

    Outside the paper's preset, each member ends with the weights of its least held-out error.
    """
    settings = method.settings
    assert settings.epochs is not None
    per_epoch = math.ceil(rows.shape[1] / settings.batch)
    steps = settings.epochs * per_epoch
    parameters = [*method.parameters(), *aggregation.parameters()]
    optimizer = Adam(parameters, settings.learning_rate, 0 if settings.paper else WEIGHT_DECAY)
    best = _BestWeights(method)
    for step in range(steps):
        if step % per_epoch == 0:
            order = torch.randperm(rows.shape[1], generator=method.generator)
            batches = rows[:, order].tensor_split(per_epoch, 1)
        if settings.paper:
            pace = 0.5 ** (step // per_epoch // PAPER_HALVING_EPOCHS)
        else:
            pace = min((step + 1) / 20, 1, 2 * (1 - step / steps))
        optimizer.rate = settings.learning_rate * pace
        optimizer.minimize(method.loss(*batch_of(batches[step % per_epoch])))
        progress("Training", step + 1, steps)
        # Checks come closer together early on, when a small log starts to be overfitted.
        due = math.isqrt(CHECKS**2 * (step + 1) // steps) > math.isqrt(CHECKS**2 * step // steps)
        if due and not settings.paper and best.record(*held_out()) >= PATIENCE:
            break
    if os.environ.get("V"): print("steps", step, steps, best.errors)
    if not settings.paper:
        best.restore()


class _BestWeights:
    def __init__(self, method: Method) -> None:
        self.method = method
        self.weights = [p.detach().clone() for p in method.parameters()]
        self.errors = torch.full((method.settings.members,), math.inf)
        self.idle = 0

    @torch.no_grad()
    def record(self, x: Tensor, retrieved: Tensor | None, y: Tensor) -> int:
        """Returns for how many checks in a row no member has improved."""
        predicted = self.method(x, retrieved)
        errors = nn.functional.huber_loss(predicted, y.expand_as(predicted), reduction="none")
        errors = errors.mean((0, 2))
        improved = errors < self.errors
        for kept, current in zip(self.weights, self.method.parameters(), strict=True):
            kept[improved] = current[improved]
        self.errors = torch.fmin(errors, self.errors)
        # Only clear overfitting counts: a plateau often ends when the learning rate falls.
        self.idle = self.idle + 1 if errors.mean() > 1.1 * self.errors.mean() else 0
        return self.idle

    @torch.no_grad()
    def restore(self) -> None:
        for kept, current in zip(self.weights, self.method.parameters(), strict=True):
            current.copy_(kept)
