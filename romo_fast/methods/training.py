"""The one training loop."""

import math

import torch
from torch import Tensor, nn

from romo_fast.methods.batches import Batches
from romo_fast.methods.method import Method
from romo_fast.progress import Progress

CHECKS = 30  # of the held-out error, over a whole run
PATIENCE = 8  # checks in a row that show overfitting
OVERFITTED = 1.1  # times the least held-out error so far


def train(method: Method, aggregation: nn.Module, batches: Batches, progress: Progress) -> None:
    """Fit each member to its own rows, then freeze the weights."""
    with method.under_seed(), method.in_mode(training=True):
        _train(method, aggregation, batches, progress)


def _train(method: Method, aggregation: nn.Module, batches: Batches, progress: Progress) -> None:
    settings, rows = method.settings, batches.split.training
    per_epoch = math.ceil(rows.shape[1] / settings.batch)
    steps, rate, recipe = (
        (settings.epochs or 1) * per_epoch,
        settings.learning_rate,
        settings.recipe,
    )
    parameters = [p for p in (*method.parameters(), *aggregation.parameters()) if p.requires_grad]
    optimizer = recipe.optimizer(parameters, rate, steps)
    best = _BestWeights(method, parameters) if recipe.stops_early else None
    method.prepare(batches)
    for step in range(steps):
        if step % per_epoch == 0:
            order = torch.randperm(rows.shape[1], generator=method.generator)
            epoch = rows[:, order].tensor_split(per_epoch, 1)
        optimizer.rate = rate * recipe.schedule(step, steps, per_epoch)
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
    """All members stop together. If each picked its own best step, on its own few held-out rows,
    their error there would flatter them."""

    def __init__(self, method: Method, parameters: list[nn.Parameter]) -> None:
        self.method, self.parameters = method, parameters
        self.weights = [p.detach().clone() for p in self._state()]
        self.error, self.overfitted = math.inf, 0

    @torch.no_grad()
    def record(self, x: Tensor, retrieved: Tensor | None, y: Tensor) -> int:
        """Returns for how many checks in a row the held-out error was well above its best."""
        with self.method.in_mode(training=False):
            predicted = self.method(x, retrieved)
        error = float(nn.functional.huber_loss(predicted, y.expand_as(predicted)))
        if error < self.error:
            self.error, self.weights = error, [p.clone() for p in self._state()]
        # A mere plateau does not count: it often ends when the learning rate falls.
        self.overfitted = self.overfitted + 1 if error > OVERFITTED * self.error else 0
        return self.overfitted

    def restore(self) -> None:
        for parameter, kept in zip(self._state(), self.weights, strict=True):
            parameter.copy_(kept)

    def _state(self) -> list[Tensor]:
        """Batch statistics belong with the weights that they were taken under."""
        return [*self.parameters, *self.method.buffers()]
