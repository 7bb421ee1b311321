"""Where a search starts: the row itself, and high-scoring rows with similar fixed columns."""

import torch
from torch import Tensor

from romo_fast.optimize.landscape import Landscape
from romo_fast.retrieval import Index

TIERS = 0.4, 0.1, 0.02, 0.004  # starts come in equal numbers from these top shares of the log


class Starts:
    def __init__(self, landscape: Landscape, free: Tensor, count: int) -> None:
        self.logged, self.given = landscape.logged, ~free & landscape.used
        # Best first, so that among rows with the same fixed columns the best are retrieved.
        order = landscape.labels.argsort(descending=True, stable=True)
        self.tiers = []
        for number, share in enumerate(TIERS):
            if k := min(len(order), len(range(number, count, len(TIERS)))):
                best = order[: max(k, round(share * len(order)))]
                self.tiers.append((best, Index(self._context(self.logged[best])), k))

    def of(self, own: Tensor) -> Tensor:
        """(rows, starts, features). A retrieved start still has its own fixed columns."""
        found = [best[index.search(self._context(own), k)[1]] for best, index, k in self.tiers]
        return torch.cat([own[:, None], *(self.logged[ids] for ids in found)], 1)

    def _context(self, x: Tensor) -> Tensor:
        return x[:, self.given] if self.given.any() else x.new_zeros(len(x), 1)
