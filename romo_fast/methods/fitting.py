"""From features and labels to a surrogate: split, retrieve, train, blend and calibrate."""

import math, os
from dataclasses import replace
from itertools import combinations

import torch
from torch import Tensor

from romo_fast.methods.catalogue import METHODS
from romo_fast.methods.gaussian_process import fit_gaussian_process
from romo_fast.methods.memory import Memory, aggregation_for
from romo_fast.methods.projection import fit_projection, no_projection
from romo_fast.methods.settings import Settings
from romo_fast.methods.surrogate import Surrogate, local_variance
from romo_fast.methods.training import Batch, train
from romo_fast.progress import Progress, silent

CHECKED_ROWS = 1000  # the most that a member holds out; it trains on the rest of its fold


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
    generator = torch.Generator().manual_seed(seed)
    projection = no_projection() if settings.paper else fit_projection(x, generator)
    z = projection(x)
    if projection.basis.numel():
        columns, free = torch.arange(z.shape[1]), torch.ones(z.shape[1])
    pool, training, held = _split(len(x), settings, in_time_order, generator)
    progress("Retrieving", 0, 1)
    memory = Memory(z[pool], y[pool], settings)
    settings = _adapted(settings, memory, *training.shape)
    method = METHODS[settings.method](free.float(), settings, generator)
    aggregation = aggregation_for(settings, z.shape[1], generator)

    # Neither the pool nor the rows change, so each row retrieves once. Without parameters to
    # learn, it also aggregates once. A held-out row retrieves only what its member trains on.
    ids = held_ids = retrieved = None
    if method.retrieves:
        ids = torch.cat([memory.neighbours(block) for block in z.split(8192)])
        held_ids = ids[held]
        if not settings.pool_share:
            place = pool.argsort()
            held_ids = torch.stack([place[rows[Memory(z[rows], y[rows], settings).neighbours(z[own])]] for rows, own in zip(training, held, strict=True)])
        if not list(aggregation.parameters()):
            retrieved = memory.recall(aggregation, z, ids)

    def batch_of(rows: Tensor) -> Batch:
        batch = torch.nn.functional.embedding(rows, z)
        if retrieved is not None:
            return batch, torch.nn.functional.embedding(rows, retrieved), y[rows]
        return batch, None if ids is None else memory.recall(aggregation, batch, ids[rows]), y[rows]

    @torch.no_grad()
    def held_out() -> Batch:
        batch = z[held]
        return batch, None if held_ids is None else memory.recall(aggregation, batch, held_ids), y[held]

    import time; t0=time.time()
    worst = training.gather(1, y[training].argsort(1)[:, :256])
    method.prepare(z[worst], y[worst])
    train(method, aggregation, batch_of, training, held_out, progress)
    method.requires_grad_(False), aggregation.requires_grad_(False)
    t1=time.time()

    heads, blend, process = method(*held_out()[:2]), method.blend(), None
    options = torch.eye(len(blend)) if settings.beta is None else blend[:, None]
    if settings.gaussian_process:
        progress("Tuning", 0, 1)
        process = fit_gaussian_process(z, y, training, columns)
        heads = torch.cat([heads, process(z[held])[None]])
        options = torch.block_diag(options, torch.ones(1, 1))
    blend = options @ _best_blend(options.T @ heads.flatten(1), y[held].flatten())
    if os.environ.get("V"): print("z",z.shape,"mse", (heads - y[held]).square().mean((1,2)), "blend", blend, "t", t1-t0, time.time()-t1)
    predicted = torch.full_like(y, torch.nan)
    predicted[held] = (blend[:, None, None] * heads).sum(0)
    if not predicted[held].isfinite().all():
        raise ValueError("Training diverged. Lower learning_rate, or set standardize=True.")
    if process is not None and blend[-1] == 0:
        process, blend = None, blend[:-1]
    variances = _variances(memory, pool, z, (predicted - y).square())
    parts = settings, projection, method, aggregation, process, blend, x[pool], y[pool], variances
    return Surrogate(*parts), pool, predicted


def _split(
    count: int, settings: Settings, in_time_order: bool, generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """The pool's rows, and each member's training and held-out rows, all in random order."""
    shuffled = torch.randperm(count, generator=generator)
    pooled = max(2, round(count * settings.pool_share)) if settings.pool_share else 0
    pool, rest = shuffled[: pooled or count], shuffled[pooled:]
    position = rest.argsort().argsort() if in_time_order else torch.arange(len(rest))
    share = 1 / settings.members if settings.members > 1 else settings.valid_share
    fold = max(1, int(len(rest) * share))
    if len(rest) - fold < 2:
        raise ValueError(f"{count} distinct rows are too few for these settings.")
    if settings.members > 1 and not in_time_order:
        fold = min(fold, CHECKED_ROWS)
    firsts = torch.linspace(len(rest) - fold, 0, settings.members).round()[:, None]
    inside = (position >= firsts) & (position < firsts + fold)
    rows = rest.expand_as(inside)
    held = rows[inside].view(-1, fold)[:, :CHECKED_ROWS]
    return pool, rows[~inside].view(settings.members, -1), held


def _adapted(settings: Settings, memory: Memory, members: int, count: int) -> Settings:
    """With the open settings chosen for this many training rows."""
    sample = memory.rows[:512]
    spacing = (sample - memory.rows[memory.neighbours(sample)[:, -1]]).square().sum(1).median()
    steps = int(os.environ.get("ST", min(max(count // 4, 400), 1500)))
    chosen = {
        "ridge": float(os.environ.get("RI",0.1)) * float(spacing) + 1e-6,
        "hidden": eval(os.environ.get("HI","(64, 64, 64)")),
        "epochs": math.ceil(steps / math.ceil(count / settings.batch)),
    }
    chosen = {name: value for name, value in chosen.items() if getattr(settings, name) is None}
    return replace(settings, k=min(settings.k, count - 1, memory.k), **chosen)


def _best_blend(predictions: Tensor, y: Tensor) -> Tensor:
    """The weights, none negative and summing to 1, with the least robust error. A part that
    would get less than a tenth is left out, and so costs a search no time."""
    count = len(predictions)
    bars = torch.tensor(list(combinations(range(9 + count), count - 1))).view(-1, count - 1) if count > 1 else torch.empty(1, 0)
    ends = torch.full((len(bars), 1), -1.0), torch.full((len(bars), 1), 9.0 + count)
    weights = (torch.cat([ends[0], bars, ends[1]], 1).diff() - 1) / 10
    blended = weights @ predictions
    errors = torch.nn.functional.huber_loss(blended, y.expand_as(blended), reduction="none")
    return weights[errors.mean(1).nan_to_num(torch.inf).argmin()]


def _variances(memory: Memory, pool: Tensor, z: Tensor, errors: Tensor) -> Tensor:
    """The pool's squared held-out errors, scaled so that 90% of such errors lie within 1.645
    predicted deviations, as they would if they were normal."""
    known = errors.isfinite()
    errors_known = errors[known]
    capped = errors.clamp(max=errors_known.quantile(0.99)) + 1e-12
    variances = capped.nan_to_num(float(capped[known].mean()))[pool]
    expected = local_variance(variances, memory.neighbours(z[known]))
    return variances * (errors_known / expected).quantile(0.9) / 1.645**2
