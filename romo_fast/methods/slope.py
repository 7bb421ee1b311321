"""The value and gradient of the paper's surrogates along one ascent, worked out without autograd.

From step to step, a design keeps most of its neighbours and most of its ReLUs' states. Both are
remembered, which saves time and changes nothing but rounding.
"""

from collections.abc import Callable
from copy import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from romo_fast.methods.coms import Coms
from romo_fast.methods.grad import Grad
from romo_fast.methods.memory import Memory
from romo_fast.methods.method import Method
from romo_fast.methods.rem import Rem
from romo_fast.methods.romo import Romo
from romo_fast.methods.settings import Settings
from romo_fast.nn import Networks
from romo_fast.retrieval.ridge_op import NORMALIZATIONS, ridge_with_pullback

WIDE = 512  # units in a layer, from which updating its backward product beats forming it
FEW = 0.1  # the share of a layer's units that may have switched, for that to hold


def has_direct_slope(method: Method, aggregation: nn.Module) -> bool:
    """Whether this is ReLU networks f, g or both, with nothing else to learn or to override."""
    plain = type(method) in (Grad, Coms, Rem, Romo) and not list(aggregation.parameters())
    return (
        plain
        and method.settings.recipe.activation is torch.relu
        and len(method.settings.hidden) > 1
    )


class DirectSlope:
    """All members of f and g form one stack, with g's last."""

    def __init__(self, method: Method, blend: Tensor, memory: Memory | None) -> None:
        networks = [getattr(method, name) for name in "fg" if hasattr(method, name)]
        width = len(method.free)
        shares = blend.repeat_interleave(method.members)[:, None, None] / method.members
        first, *self.biases, last = map(torch.cat, zip(*(n.biases for n in networks), strict=True))
        *self.weights, head = map(
            torch.cat, zip(*(list(n.weights)[1:] for n in networks), strict=True)
        )
        self.head, self.level = shares * head, (shares * last).sum()
        # The first layers lie side by side, so that a design passes through them all at once.
        self.of_design = torch.cat([w[:width] for n in networks for w in n.weights[0]], 1)
        self.first_bias = first.flatten()
        self.recall = _Recall(networks[-1], memory, method.settings) if memory else None
        self.top = _TopLayer(self.head * self.weights[-1].mT)

    @torch.inference_mode()
    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        first = torch.addmm(self.first_bias, x, self.of_design)
        if self.recall:
            pullback = self.recall.add_to(first, x)
        layers = [first.relu_().view(len(x), len(self.head), -1).transpose(0, 1)]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            layers.append(torch.baddbmm(bias, layers[-1], weight).relu_())
        values = torch.addbmm(self.level, layers[-1], self.head)[:, 0]

        gradient = self.top.backward(layers.pop().sign_())
        for weight in reversed(self.weights[:-1]):
            gradient = layers.pop().sign_().mul_(gradient).bmm(weight.mT)
        layers.pop().sign_().mul_(gradient)  # which leaves the first layers' gradient in `first`
        if self.recall:
            return values, pullback().addmm_(first, self.of_design.T)
        return values, first @ self.of_design.T


class _Recall:
    """What the neighbours add to g's first layer."""

    def __init__(self, g: Networks, memory: Memory, settings: Settings) -> None:
        self.memory = copy(memory)
        self.memory.index = memory.index.tracking()
        self.form = settings.ridge, NORMALIZATIONS.index(settings.normalize)
        rows, width = memory.rows.shape
        layer = torch.cat([w[width:] for w in g.weights[0]], 1)
        self.of_rows, self.of_labels = layer[:-1], layer[-1]
        # The aggregate enters linearly. So a pool of fewer rows than columns passes through the
        # layer once, and the layer then takes the pool's weights in place of the aggregate.
        self.by_weights = rows < width
        if self.by_weights:
            self.of_rows = (memory.rows @ self.of_rows).addr_(memory.labels, self.of_labels)

    def add_to(self, first: Tensor, x: Tensor) -> Callable[[], Tensor]:
        """Returns what gives x's gradient by way of the neighbours, once `first` holds its own."""
        memory, own = self.memory, first[:, -len(self.of_labels) :]
        ids = memory.neighbours(x)
        labels = None if self.by_weights else memory.labels
        found, label, pullback = ridge_with_pullback(
            x.contiguous(), memory.rows, labels, ids, *self.form
        )
        if self.by_weights:
            own += embedding_bag(ids, self.of_rows, mode="sum", per_sample_weights=found)
            return lambda: pullback((own @ self.of_rows.T).gather(1, ids), None)
        own.addmm_(found, self.of_rows).addr_(label, self.of_labels)
        return lambda: pullback(own @ self.of_rows.T, own @ self.of_labels)


class _TopLayer:
    """The gradient below the last hidden layer: a sum of one fixed row for each active unit."""

    def __init__(self, rows: Tensor) -> None:
        self.rows = rows.contiguous()
        self.updates = rows.is_cpu and rows.shape[1] >= WIDE  # a GPU would have to wait
        self.active = self.total = torch.empty(0)

    def backward(self, active: Tensor) -> Tensor:
        before, self.active = self.active, active
        if self.updates and before.shape == active.shape:
            stack, designs, units = active.shape
            change = (active - before).flatten()
            if len(places := change.nonzero()[:, 0]) < FEW * len(change):
                rows = places // (designs * units) * units + places % units
                starts = torch.searchsorted(places, torch.arange(stack * designs) * units)
                table, signs = self.rows.flatten(0, 1), change[places]
                update = embedding_bag(rows, table, starts, mode="sum", per_sample_weights=signs)
                return self.total.add_(update.view_as(self.total))
        self.total = active.bmm(self.rows)
        return self.total
