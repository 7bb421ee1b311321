"""A pool that can change, as a few of the core's indexes, which cannot.

New rows form a new *part*, and parts of similar size merge, so that a row is rebuilt only
logarithmically often. A removed row is marked, and dropped when its part is next rebuilt. A change
makes a new `CpuIndex` and leaves the old one's answers alone, so searches need no lock.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from romo_fast.retrieval.native import core

GROWTH = 4  # a part is over this many times the next: more means fewer parts, and more rebuilding
SMALL = 64  # rows: rebuilding a part up to this size costs no more than the call itself
MOST_REMOVED = 0.25  # of a part, before it is rebuilt: until then its removed rows are scanned too
NEVER = np.iinfo(np.uint32).max


@dataclass(frozen=True)
class Part:
    engine: core.Index
    ids: range | np.ndarray  # ascending
    removals: int = 0
    removed_at: np.ndarray | None = None  # shared with later versions: see the core's Filter

    def __len__(self) -> int:
        return len(self.ids) - self.removals

    def ids_at(self, places: np.ndarray) -> np.ndarray:
        return places + self.ids.start if isinstance(self.ids, range) else self.ids[places]

    def places_of(self, ids: np.ndarray) -> np.ndarray:
        """Of those among the sorted ids that are here and not removed."""
        ids = ids[ids.searchsorted(self.ids[0]) : ids.searchsorted(self.ids[-1], "right")]
        if isinstance(self.ids, range):
            return self._remaining(ids - self.ids.start)
        places = self.ids.searchsorted(ids)
        return self._remaining(places[self.ids[places] == ids])

    def contents(self, without: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The rows that remain, less those at some places, and their ids."""
        rows, places = self.engine.rows(), self._remaining(np.arange(len(self.ids)))
        if without is not None:
            places = np.setdiff1d(places, without, assume_unique=True)
        return rows if len(places) == len(rows) else rows[places], self.ids_at(places)

    def mask(self, allow: np.ndarray) -> np.ndarray:
        """A private copy, by place: the core relies on its count."""
        ids = self.ids
        mask = allow[ids.start : ids.stop].copy() if isinstance(ids, range) else allow[ids]
        return mask if self.removed_at is None else mask & (self.removed_at > self.removals)

    def _remaining(self, places: np.ndarray) -> np.ndarray:
        marks = self.removed_at
        return places if marks is None else places[marks[places] > self.removals]


class CpuIndex:
    def __init__(self, parts: Sequence[Part], next_id: int, similarity: int, sigma: float) -> None:
        """A sigma of 0 asks for plain distances."""
        self.parts, self.next_id, self.similarity, self.sigma = parts, next_id, similarity, sigma
        self.size = sum(map(len, parts))
        unchanged = len(parts) == 1 and self.size == next_id
        self.whole = parts[0].engine if unchanged else None  # whose places are the ids

    @classmethod
    def build(
        cls, rows: np.ndarray, ids: Any, next_id: int, similarity: int, sigma: float | None
    ) -> CpuIndex:
        """Without a sigma, it is the rows' spread."""
        parts = _part(rows, ids, similarity)
        return cls(parts, next_id, similarity, parts[0].engine.spread if sigma is None else sigma)

    def search(
        self, queries: np.ndarray, k: int, allow: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best k, or as many as are allowed."""
        if self.whole is not None and allow is None:
            return self.whole.search(queries, k, self.sigma)
        largest, answers = max(len(part.ids) for part in self.parts), []
        for part in self.parts:
            mask = None if allow is None else part.mask(allow)
            if count := len(part) if mask is None else int(np.count_nonzero(mask)):
                marks = part.removed_at if mask is None else None
                scores, places, keys = part.engine.search_part(
                    queries, min(k, count), self.sigma, largest, mask, marks, part.removals, count
                )
                answers.append((scores, part.ids_at(places), keys))
        if len(answers) == 1:
            return answers[0][:2]
        if not answers:
            return np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)
        scores, ids, keys = (np.concatenate(each, 1) for each in zip(*answers, strict=True))
        best = np.arange(len(keys))[:, None], keys.argsort(1, kind="stable")[:, :k]
        return scores[best], ids[best]

    def added(self, rows: np.ndarray) -> CpuIndex:
        next_id = self.next_id + len(rows)
        new = _part(rows, range(self.next_id, next_id), self.similarity)  # refuses bad values
        return self._with([*self.parts, *new], next_id)

    def removed(self, ids: np.ndarray) -> CpuIndex:
        """The ids are distinct and sorted."""
        found = [part.places_of(ids) for part in self.parts]
        if sum(map(len, found)) < len(ids):
            present = [part.ids_at(places) for part, places in zip(self.parts, found, strict=True)]
            refuse_absent(ids, np.concatenate([ids[:0], *present]), self.next_id)
        parts, marks = [], []
        for part, places in zip(self.parts, found, strict=True):
            removals = part.removals + len(places)
            if removals > MOST_REMOVED * len(part.ids):
                parts += _part(*part.contents(without=places), self.similarity)
                continue
            if len(places):
                marked = part.removed_at
                marked = np.full(len(part.ids), NEVER, np.uint32) if marked is None else marked
                part = replace(part, removals=removals, removed_at=marked)
                marks.append((marked, places, removals))
            parts.append(part)
        for marked, places, removals in marks:  # last, when nothing more can fail
            marked[places] = removals
        return CpuIndex(parts, self.next_id, self.similarity, self.sigma)

    def tracking(self) -> CpuIndex:
        if self.whole is None or not (tracker := self.whole.tracker()):
            return self
        return self._with([replace(self.parts[0], engine=tracker)], self.next_id)

    def contents(self) -> tuple[np.ndarray, np.ndarray]:
        return _joined(self.parts)

    @property
    def nbytes(self) -> int:
        held = [thing for part in self.parts for thing in (part.engine, part.ids, part.removed_at)]
        return sum(getattr(thing, "nbytes", 0) for thing in held)

    @property
    def layout(self) -> str:
        return " + ".join(part.engine.layout for part in self.parts) or "empty"

    def _with(self, parts: list[Part], next_id: int) -> CpuIndex:
        """Merges the last parts, as far back as they are of similar size."""
        first, size = len(parts) - 1, sum(map(len, parts[-1:]))
        while first > 0 and len(parts[first - 1]) <= max(GROWTH * size, SMALL):
            first -= 1
            size += len(parts[first])
        if first < len(parts) - 1:
            parts[first:] = _part(*_joined(parts[first:]), self.similarity)
        return CpuIndex(parts, next_id, self.similarity, self.sigma)


def refuse_absent(ids: np.ndarray, present: np.ndarray, next_id: int) -> None:
    if len(absent := np.setdiff1d(ids, present, assume_unique=True)):
        reason = "was already removed" if 0 <= absent[0] < next_id else "is out of range"
        raise ValueError(f"id {absent[0]} {reason}, so nothing has been removed")


def _part(rows: np.ndarray, ids: range | np.ndarray, similarity: int) -> list[Part]:
    """One part, or none without rows."""
    if not len(rows):
        return []
    if ids[-1] - ids[0] == len(ids) - 1:
        ids = range(ids[0], ids[-1] + 1)
    return [Part(core.Index(_narrowed(rows), similarity), ids)]


def _joined(parts: Sequence[Part]) -> tuple[np.ndarray, np.ndarray]:
    if len(parts) == 1:
        return parts[0].contents()
    rows, ids = zip(*(part.contents() for part in parts), strict=True)
    return np.concatenate(rows), np.concatenate(ids)


def _narrowed(rows: np.ndarray) -> np.ndarray:
    """As float32 if that loses nothing."""
    if rows.dtype == np.float32:
        return rows
    with np.errstate(over="ignore"):
        for some in (rows[:SMALL], rows):  # the first few usually settle it
            if ((narrow := some.astype(np.float32)) != some).any():
                return rows
    return narrow
