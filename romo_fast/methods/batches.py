"""Which rows each member trains on and holds out, and what those rows retrieve."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from romo_fast.methods.memory import Memory
from romo_fast.methods.settings import Settings
from romo_fast.progress import Progress

CHECKED_ROWS = 1000  # the most that a member holds out
POOL_CELLS, POOL_ROWS = 3_000_000, 5000  # beyond both, rows retrieve from a random part of the log
BLOCK = 4096  # rows that retrieve between two reports of progress

Batch = tuple[Tensor, Tensor | None, Tensor]  # x, retrieved, y


class Split(NamedTuple):
    """Row numbers, in random order. A member is checked on rows that it does not train on."""

    pool: Tensor
    training: Tensor  # (members, count)
    checked: Tensor  # (members, count)


def pool_size(width: int) -> int:
    return max(POOL_CELLS // width, POOL_ROWS)


def split_rows(
    count: int,
    width: int,
    members: int,
    settings: Settings,
    places: Tensor | None,
    generator: torch.Generator,
) -> Split:
    """Each member holds out another fold: at random, or rows that are adjacent in `places`."""
    shuffled = torch.randperm(count, generator=generator)
    apart = max(2, round(count * settings.pool_share)) if settings.pool_share else 0
    pool, rest = shuffled[: apart or pool_size(width)], shuffled[apart:]
    fold = max(1, int(len(rest) * (1 / members if members > 1 else settings.valid_share)))
    if len(rest) - fold < 2:
        raise ValueError(f"The log has only {count} distinct designs, which is too few.")
    if members > 1 and places is None:
        fold = min(fold, CHECKED_ROWS)
    position = torch.arange(len(rest)) if places is None else places[rest].argsort().argsort()
    firsts = torch.linspace(len(rest) - fold, 0, members, dtype=torch.float32).round()[:, None]
    inside = (position >= firsts) & (position < firsts + fold)
    rows = rest.expand_as(inside)
    return Split(
        pool, rows[~inside].view(members, -1), rows[inside].view(members, -1)[:, :CHECKED_ROWS]
    )


class Batches:
    """Neither the pool nor the rows change, so each training or held-out row retrieves once, and
    no other row does. If the aggregation has nothing to learn, they also aggregate once."""

    def __init__(self, x: Tensor, y: Tensor, split: Split) -> None:
        self.x, self.y, self.split = x, y, split
        self._recall: Callable[[Tensor, Tensor], Tensor] | None = None
        self._checked: Batch = x[split.checked], None, y[split.checked]

    def retrieve(
        self, memory: Memory, aggregation: nn.Module, settings: Settings, progress: Progress
    ) -> None:
        self._ids = torch.full((len(self.x), memory.k), -1)
        # Pool rows leave themselves out by position, since projection can make two rows alike.
        places = torch.full((len(self.x),), -1)
        places[self.split.pool] = torch.arange(len(self.split.pool))
        blocks = torch.cat([self.split.training, self.split.checked], 1).unique().split(BLOCK)
        for done, rows in enumerate(blocks, 1):
            inside, outside = rows[places[rows] >= 0], rows[places[rows] < 0]
            self._ids[inside] = memory.index.search(self.x[inside], memory.k, places[inside])[1]
            self._ids[outside] = memory.index.search(self.x[outside], memory.k)[1]
            progress("Retrieving", done, len(blocks))
        self._checked_ids = self._ids[self.split.checked]
        for member in () if settings.pool_share else range(len(self.split.checked)):
            self._checked_ids[member] = self._checked_neighbours(member, memory, settings)
        self._recall = lambda x, ids: memory.recall(aggregation, x, ids)
        self._retrieved = None
        if not list(aggregation.parameters()):
            self._retrieved = self.x.new_full((len(self.x), self.x.shape[1] + 1), torch.nan)
            for rows in blocks:
                self._retrieved[rows] = self._recall(self.x[rows], self._ids[rows])

    def _checked_neighbours(self, member: int, memory: Memory, settings: Settings) -> Tensor:
        """A held-out row retrieves only rows that its member trains on."""
        rows = torch.isin(self.split.pool, self.split.training[member]).nonzero()[:, 0]
        seen = Memory(memory.rows[rows], memory.labels[rows], settings)
        return rows[seen.neighbours(self.x[self.split.checked[member]])]

    def of(self, rows: Tensor) -> Batch:
        x, y = embedding(rows, self.x), self.y[rows]
        if self._recall is None:
            return x, None, y
        if self._retrieved is None:
            return x, self._recall(x, self._ids[rows]), y
        return x, embedding(rows, self._retrieved), y

    @torch.no_grad()
    def held_out(self) -> Batch:
        x, retrieved, y = self._checked
        if self._recall and (retrieved is None or self._retrieved is None):
            self._checked = x, self._recall(x, self._checked_ids), y
        return self._checked
