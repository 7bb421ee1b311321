"""What a search takes from the log: where to start, and in which directions to step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from romo_fast.optimize.axes import principal_axes
from romo_fast.optimize.objective import evaluate
from romo_fast.retrieval import Index
from romo_fast.space.space import FARTHEST, Space, quantiles

TIERS = 0.4, 0.1, 0.02, 0.004  # starts come in equal numbers from these top shares of the log
SAMPLE = 2048  # logged rows that stand for the log's geometry
INFLUENCE_ROWS = 48
CONDITION_AXES, MOVING_AXES = 128, 256  # the most that are worth finding
ROWS_PER_AXIS = 8  # with fewer, the conditions would seem to explain everything
TIED = 0.9  # the share of a column's variance that the others must explain
FLOOR = 1e-3  # the variance that every axis is granted


@dataclass(frozen=True)
class Precedents:
    """Distinct logged designs, in random order."""

    space: Space
    designs: np.ndarray
    scores: np.ndarray
    relevant: np.ndarray  # per column: whether the objective depends on it
    effects: Callable[[Tensor], Tensor]  # (designs, count): the predictions behind the objective

    def influence(self, columns: np.ndarray) -> np.ndarray:
        """How far some prediction varies with each of these columns over the log, in deviations."""
        sample = self.designs[:INFLUENCE_ROWS]
        shuffled = sample[:, None].repeat(len(columns), 1)  # like designs are quicker side by side
        shuffled[:, np.arange(len(columns)), columns] = np.roll(sample[:, columns], 1, 0)
        after = evaluate(self.effects, shuffled.reshape(-1, sample.shape[1]))
        changes = after.reshape(*shuffled.shape[:2], -1) - evaluate(self.effects, sample)[:, None]
        return np.sqrt(np.square(changes).mean(0) / 2).max(1)

    @cached_property
    def tied(self) -> np.ndarray:
        """Per column: whether it is a number that the others all but determine, or may."""
        numbers, tied = self.space.numeric, self.space.classes == 0
        if len(numbers := np.flatnonzero(self.relevant[numbers])) <= MOVING_AXES:
            x = self.space.encode(self.designs[:SAMPLE])[:, numbers].clamp(-FARTHEST, FARTHEST)
            x = torch.nn.functional.normalize((x - x.mean(0)).double(), dim=0)
            inflation = (x.T @ x + FLOOR * torch.eye(len(numbers))).inverse().diagonal()
            tied[self.space.numeric[numbers]] = 1 - 1 / inflation.numpy() > TIED
        return tied

    @cached_property
    def typical(self) -> np.ndarray:
        """A design with no blank: each column's middle value."""
        return np.nan_to_num(quantiles(self.designs[:SAMPLE], np.array([0.5]))[0])


class Starts:
    """A row itself, and high-scoring logged designs with similar fixed columns."""

    def __init__(self, log: Precedents, free: np.ndarray, count: int) -> None:
        self.log, self.given = log, (~free & log.relevant)[log.space.columns]
        # Best first, so that among rows with the same fixed columns the best are retrieved.
        order = np.argsort(-log.scores, kind="stable")
        sizes = [len(range(tier, count, len(TIERS))) for tier in range(len(TIERS))]
        tops = [max(k, round(share * len(order))) for k, share in zip(sizes, TIERS, strict=True)]
        self.best = order[: max(tops)]
        context = self._context(log.designs[self.best])
        self.tiers = [
            (Index(context[:top]), min(k, len(order)))
            for k, top in zip(sizes, tops, strict=True)
            if k and len(order)
        ]

    def of(self, own: np.ndarray) -> np.ndarray:
        """(rows, starts, columns). A retrieved start still has its own fixed columns."""
        context = self._context(own)
        found = [self.best[index.search(context, k)[1]] for index, k in self.tiers]
        return np.concatenate([own[:, None], *(self.log.designs[ids] for ids in found)], 1)

    def _context(self, designs: np.ndarray) -> np.ndarray:
        if not self.given.any():
            return np.zeros((len(designs), 1), np.float32)
        return self.log.space.encode(designs).numpy()[:, self.given]


def directions(
    log: Precedents, space: Space, free: np.ndarray, moving: np.ndarray
) -> Tensor | None:
    """(numbers, count): how the moving columns vary in the log while the fixed ones do not.

    None if they vary in more ways than are worth listing, or the log is too short to tell.
    """
    if len(log.designs) < ROWS_PER_AXIS * min(moving.sum(), ROWS_PER_AXIS):
        return None
    generator = torch.Generator().manual_seed(0)
    rows = space.encode(log.designs[:SAMPLE]).clamp(-FARTHEST, FARTHEST)
    rows, moves = rows - rows.mean(0), moving[space.numeric]
    varying = rows[:, : len(moves)][:, moves]
    given = rows[:, (~free & log.relevant)[space.columns]]
    if given.numel():
        count = min(CONDITION_AXES, 1 + len(rows) // ROWS_PER_AXIS)
        axes, variances = principal_axes(given, count, generator)
        whitened = given @ axes / (variances + FLOOR).sqrt()
        varying = varying - whitened @ (whitened.T @ varying) / len(rows)
    axes, variances = principal_axes(varying, MOVING_AXES, generator)
    if variances.sum() < 0.5 * varying.square().mean(0).sum():
        return None
    found = rows.new_zeros(len(moves), len(variances))
    found[moves] = axes * (variances + FLOOR).sqrt()
    return found.double()
