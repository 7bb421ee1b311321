"""Numbers that describe a category's levels, by which learners can judge one never logged."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

COMPONENTS = 6  # the most that are kept of a table: a small log cannot weigh more
EXPLAINED = 0.95  # of the variance, which is enough


class Descriptors(NamedTuple):
    """Learners see a design, followed by each table's row for the design's level."""

    columns: list[int]
    tables: list[Tensor]  # (levels, components)

    @classmethod
    def of(cls, tables: dict[int, np.ndarray]) -> Descriptors:
        """From a row for each level, which is NaN where nothing is known."""
        return cls(list(tables), [_components(table) for table in tables.values()])

    def __call__(self, designs: Tensor) -> Tensor:
        described = [designs]
        for column, table in zip(self.columns, self.tables, strict=True):
            codes = designs[:, column].detach().nan_to_num(-1).long()
            known = (codes >= 0) & (codes < len(table))
            described.append(table[codes * known] * known[:, None])
        return torch.cat(described, 1) if self.tables else designs

    def extend(self, per_column: np.ndarray) -> np.ndarray:
        """With each column's entry again for each of its descriptors."""
        return np.r_[per_column, per_column[self._owners()]]

    def owners_of(self, seen: np.ndarray) -> np.ndarray:
        """Per column: whether it, or any of its descriptors, is among those seen."""
        columns = np.arange(len(seen) - len(self._owners()))
        return np.bincount(self.extend(columns), seen) > 0

    def _owners(self) -> np.ndarray:
        return np.repeat(self.columns, [table.shape[1] for table in self.tables]).astype(int)


def _components(table: np.ndarray) -> Tensor:
    numbers = torch.tensor(table, dtype=torch.float64)
    centred = (numbers - numbers.nanmean(0)).nan_to_num()
    centred = torch.nn.functional.normalize(centred, dim=0)
    if centred.shape[1] <= COMPONENTS:  # each keeps its own meaning
        return centred
    left, sizes, _ = torch.linalg.svd(centred, full_matrices=False)
    count = 1 + int((sizes.square().cumsum(0) < EXPLAINED * sizes.square().sum()).sum())
    return (left * sizes)[:, : min(count, COMPONENTS)].contiguous()
