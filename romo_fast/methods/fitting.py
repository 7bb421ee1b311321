"""From features and labels to a surrogate: split, retrieve, train, blend and calibrate."""

import math
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from romo_fast.methods.batches import Batches, Split, split_rows
from romo_fast.methods.catalogue import METHODS
from romo_fast.methods.device import seeded
from romo_fast.methods.gaussian_process import GaussianProcess, fit_gaussian_process
from romo_fast.methods.memory import Memory, aggregation_for
from romo_fast.methods.method import Method
from romo_fast.methods.projection import VERY_WIDE, fit_projection, no_projection
from romo_fast.methods.settings import Settings
from romo_fast.methods.surrogate import Surrogate, local_variance
from romo_fast.methods.training import train
from romo_fast.progress import Progress, silent


def fit_surrogate(
    x: Tensor,
    y: Tensor,
    columns: Tensor,
    free: Tensor,
    settings: Settings,
    seed: int,
    in_time_order: bool = False,
    progress: Progress = silent,
) -> tuple[Surrogate, Tensor, Tensor]:
    """Fit distinct rows. `columns` gives each feature's column, and `free` masks the features.

    Also returns the rows that the surrogate keeps, in its order, and each row's prediction by a
    member that never saw it (NaN where there is none).
    """
    if settings.method not in METHODS:
        raise ValueError(f"method must be one of {list(METHODS)}, not {settings.method!r}")
    generator = seeded(seed)
    projection = no_projection() if settings.paper else fit_projection(x, y, columns, generator)
    z = projection(x)
    if projection.basis.numel():
        columns, free = torch.arange(z.shape[1]), torch.ones(z.shape[1])
    members = settings.members or (5 if len(z) < 3000 and z.shape[1] <= VERY_WIDE else 3)
    split = split_rows(len(z), z.shape[1], members, settings, in_time_order, generator)
    memory = Memory(z[split.pool], y[split.pool], settings)
    settings = _adapted(settings, memory, split)
    memory.k = settings.k

    method = METHODS[settings.method](free.float(), settings, generator)
    aggregation = aggregation_for(settings, z.shape[1], generator)
    batches = Batches(z, y, split)
    if method.retrieves:
        batches.retrieve(memory, aggregation, settings, progress)
    train(method, aggregation, batches, progress)
    process = None
    if settings.gaussian_process and z.shape[1] <= VERY_WIDE:
        process = fit_gaussian_process(z, y, split.training, columns, progress)

    blend, held_out = _blend(method, process, batches)
    if not held_out.isfinite().all():
        raise ValueError("Training diverged. Lower learning_rate, or set standardize=True.")
    if process is not None and blend[-1] == 0:
        process, blend = None, blend[:-1]
    predicted = torch.full_like(y, torch.nan)
    predicted[split.held] = held_out
    variances = _variances(memory, split.pool, z, (predicted - y).square())
    pool = x[split.pool], y[split.pool], variances
    surrogate = Surrogate(settings, projection, method, aggregation, process, blend, *pool)
    return surrogate, split.pool, predicted


def _adapted(settings: Settings, memory: Memory, split: Split) -> Settings:
    """With the open settings chosen for these rows."""
    members, count = split.training.shape
    sample = memory.rows[:512]
    spacing = (sample - memory.rows[memory.neighbours(sample)[:, -1]]).square().sum(1).median()
    steps = max(250, min(count // 4, 600), count // 64)
    chosen = {
        "ridge": 0.1 * float(spacing) + 1e-6,
        "epochs": math.ceil(steps / math.ceil(count / settings.batch)),
    }
    chosen = {name: value for name, value in chosen.items() if getattr(settings, name) is None}
    return replace(settings, k=min(memory.k, count - 1), members=members, **chosen)  # type: ignore[arg-type]


def _blend(
    method: Method, process: GaussianProcess | None, batches: Batches
) -> tuple[Tensor, Tensor]:
    """The weights with the least robust held-out error, and the held-out predictions under them.

    They come in tenths, so a part that adds little gets none, and costs a search no time.
    """
    x, retrieved, y = batches.held_out()
    parts, given = method(x, retrieved), method.blend()
    options = torch.eye(len(given)) if method.settings.beta is None else given[None]
    if process is not None:
        parts = torch.cat([parts, process(x)[None]])
        options = torch.block_diag(options, torch.ones(1, 1))
    tenths = [shares for shares in product(range(11), repeat=len(options)) if sum(shares) == 10]
    blends = torch.tensor(tenths) / 10 @ options
    blended = torch.tensordot(blends, parts, 1)
    errors = torch.nn.functional.huber_loss(blended, y.expand_as(blended), reduction="none")
    best = errors.mean((1, 2)).argmin()
    return blends[best], blended[best]


def _variances(memory: Memory, pool: Tensor, z: Tensor, errors: Tensor) -> Tensor:
    """The pool's squared held-out errors, scaled so that 90% of such errors lie within 1.645
    predicted deviations, as they would if they were normal."""
    known = errors.isfinite()
    capped = errors.clamp(max=errors[known].quantile(0.99)) + 1e-12
    variances = capped.nan_to_num(float(capped[known].mean()))[pool]
    expected = local_variance(variances, memory.neighbours(z[known]))
    return variances * (errors[known] / expected).quantile(0.9) / 1.645**2
