"""From features and labels to an ensemble: split, retrieve, train, and weigh f against g."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from romo_fast.methods.batches import Batches, Split, split_rows
from romo_fast.methods.catalogue import METHODS
from romo_fast.methods.device import seeded
from romo_fast.methods.ensemble import Ensemble
from romo_fast.methods.memory import Memory, aggregation_for
from romo_fast.methods.method import Method
from romo_fast.methods.settings import Settings
from romo_fast.methods.training import train
from romo_fast.progress import Progress, silent

MEMBERS, FEWER_MEMBERS = 5, 3
CHEAP_ROWS, CHEAP_WIDTH = 8000, 256  # beyond either, there are fewer members
STEPS_BY_ROWS = (1000, 2400, 10_000, 32_000), (250, 600, 700, 2000)  # more rows bear more training


def fit_ensemble(
    x: Tensor,
    y: Tensor,
    free: Tensor,
    settings: Settings,
    seed: int,
    places: Tensor | None = None,
    progress: Progress = silent,
) -> tuple[Ensemble, Tensor]:
    """Fit distinct rows. `free` masks the features that a search may change, and rows that are
    adjacent in `places` are held out together.

    Also returns each row's prediction by a member that never saw it, or NaN if there is none.
    """
    count, width = x.shape
    generator, cheap = seeded(seed), count < CHEAP_ROWS and width <= CHEAP_WIDTH
    members = settings.members or (MEMBERS if cheap else FEWER_MEMBERS)
    split = split_rows(count, width, members, settings, places, generator)
    kind = METHODS[settings.method]
    pool = split.pool if kind.retrieves else split.pool[:0]
    memory = Memory(x[pool], y[pool], settings) if kind.retrieves else None
    settings = _adapted(settings, memory, split)

    method = kind(free.float(), settings, generator)
    aggregation = aggregation_for(settings, width, generator)
    batches = Batches(x, y, split)
    if memory:
        memory.k = settings.k
        batches.retrieve(memory, aggregation, settings, progress)
    train(method, aggregation, batches, progress)

    shares, checked = _shares(method, batches)
    if not checked.isfinite().all():
        raise ValueError("Training diverged. Lower learning_rate, or set standardize=True.")
    held_out = torch.full_like(y, torch.nan)
    held_out[split.checked] = checked
    return Ensemble(settings, method, aggregation, shares, x[pool], y[pool]), held_out


def _adapted(settings: Settings, memory: Memory | None, split: Split) -> Settings:
    """With the open settings chosen for these rows."""
    members, count = split.training.shape
    steps = float(np.interp(count, *STEPS_BY_ROWS))
    epochs = settings.epochs or math.ceil(steps / math.ceil(count / settings.batch))
    settings = replace(settings, members=members, epochs=epochs)
    if memory is None:
        return settings
    ridge = settings.ridge or memory.usual_ridge()
    return replace(settings, k=min(memory.k, count - 1), ridge=ridge)


def _shares(method: Method, batches: Batches) -> tuple[Tensor, Tensor]:
    """The networks' weights, and the held-out predictions under them. An open β is the tenth with
    the least robust error."""
    x, retrieved, y = batches.held_out()
    parts, options = method(x, retrieved), method.blend()[None]
    if method.settings.beta is None and len(parts) == 2:
        beta = torch.linspace(0, 1, 11, dtype=torch.float32)
        options = torch.stack([beta, 1 - beta], 1)
    blended = torch.tensordot(options, parts, 1)
    errors = torch.nn.functional.huber_loss(blended, y.expand_as(blended), reduction="none")
    best = errors.mean((1, 2)).argmin()
    return options[best], blended[best]
