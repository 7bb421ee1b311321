"""Branch and bound over cells (Algorithm 2).

The search is a generator of assignments. Its caller records each one's score in `evaluations`
before asking for the next, and stops asking when the budget is spent.
"""

import heapq
import itertools
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from romo_fast.guided.evaluations import Evaluations, penalty_floor
from romo_fast.guided.experts import Expert
from romo_fast.guided.kernels import BitKernel, IntervalKernel, Kernel
from romo_fast.guided.process import Acquisition, GaussianProcess, Prior
from romo_fast.guided.reduction import Cell

RISK = 0.05
BIT_MEMORY, INTERVAL_MEMORY = 256, 16  # evaluations that a run starts from: these bound its cost


@dataclass(frozen=True)
class Method:
    on_interval: bool  # the kernel is on a shuffled interval, not on the bits
    acquisition: str  # unless the caller names another
    runs: int  # per prior
    steps: int  # evaluations per run
    patience: int  # fruitless evaluations per free bit before a cell is left to be split


METHODS = {
    "bits": Method(on_interval=False, acquisition="ei", runs=2, steps=3, patience=2),
    "paper": Method(on_interval=True, acquisition="ucb2", runs=3, steps=3, patience=0),
}


def hoeffding_bound(bests: list[float], score_range: float) -> float:
    """Eq. 1: the expected best of independent runs is below this, but for a chance of `RISK`."""
    return float(np.mean(bests)) + score_range * math.sqrt(math.log(1 / RISK) / (2 * len(bests)))


@dataclass
class Search:
    evaluations: Evaluations
    expert: Expert
    method: Method
    acquisition: Acquisition
    rng: np.random.Generator

    def assignments(self, root: Cell) -> Iterator[np.ndarray]:
        """Halve the cell with the highest bound and bound its halves, until none is left."""
        heap: list[tuple[float, int, Cell]] = []
        age, cells = itertools.count(), [root]
        while True:
            for cell in cells:
                bound = yield from self._bound(cell)
                if not self.evaluations.exhaust(cell):
                    heapq.heappush(heap, (-bound, next(age), cell))
            if not heap:
                return
            *_, cell = heapq.heappop(heap)
            cells = cell.halves(int(self.rng.choice(cell.free)))
            if self.rng.integers(2):  # the budget may end in the first half: favour neither value
                cells.reverse()

    def _bound(self, cell: Cell) -> Generator[np.ndarray, None, float]:
        """Search a cell under one prior, then under new ones for as long as that pays."""
        bound = record = -math.inf
        while not self.evaluations.exhaust(cell):
            prior = self.expert(cell, self.evaluations)
            if not isinstance(prior, Prior):
                raise ValueError(f"the expert must return a romo_fast.guided.Prior, not {prior!r}")
            bests = []
            for _ in range(self.method.runs):
                bests.append((yield from self._run(cell, prior)))
            # By the prior, a run's best lies between the cell's mean and its expected maximum.
            bound = hoeffding_bound(bests, prior.spread * cell.reach)
            if max(bests) > record:
                record, record_time = max(bests), len(self.evaluations)
            if len(self.evaluations) - record_time >= self.method.patience * len(cell.free):
                break
        return bound

    def _run(self, cell: Cell, prior: Prior) -> Generator[np.ndarray, None, float]:
        """A few steps of Bayesian optimization. Returns the best score that they found."""
        kernel: Kernel
        if self.method.on_interval:
            kernel = IntervalKernel(cell, prior.smoothness, self.rng)
            rows, scores = (known[:INTERVAL_MEMORY] for known in self.evaluations.inside(cell))
        else:
            kernel = BitKernel(cell, prior.smoothness, self.rng)
            rows, scores = self.evaluations.near(cell, BIT_MEMORY)
        floor = -math.inf if self.acquisition.two_sided else penalty_floor(scores)
        process, best = GaussianProcess(prior, kernel, rows, np.maximum(scores, floor)), -math.inf
        for _ in range(self.method.steps):
            if self.evaluations.exhaust(cell):
                break
            yield (row := self._propose(cell, process))
            process.observe(row, max(self.evaluations[row], floor))
            best = max(best, self.evaluations[row])
        return best

    def _propose(self, cell: Cell, process: GaussianProcess) -> np.ndarray:
        """Climb the acquisition, from random assignments and from beside the notable ones."""
        rows, scores = self.evaluations.inside(cell)
        starts = [*rows[:1], *self.rng.permutation(rows[1:20])[:1]]
        if self.acquisition.two_sided:
            starts += list(rows[-1:])
        candidates = self._new(cell.sample(16, self.rng), *map(process.kernel.neighbours, starts))
        while not len(candidates):
            candidates = self._new(cell.sample(256, self.rng))
        if not len(scores):
            scores, _ = process.predict(candidates)

        chosen, merit = candidates[0], -math.inf
        for _ in range(3 if starts else 64):  # with no start near a peak, the climb is longer
            mean, deviation = process.predict(candidates)
            merits = self.acquisition(mean, deviation, scores.max(), scores.min(), cell.reach)
            if merits.max(initial=-math.inf) <= merit:
                break
            chosen, merit = candidates[merits.argmax()], merits.max()
            candidates = self._new(process.kernel.neighbours(chosen))
        return chosen

    def _new(self, *batches: np.ndarray) -> np.ndarray:
        rows = np.vstack(batches)
        return rows[[row not in self.evaluations for row in rows]]
