"""Extremely randomised trees. They follow steps and rare combinations, which a process blurs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
lazy from sklearn.tree import ExtraTreeRegressor

from romo_fast.learners.learner import Fit, Observations, Predictor
from romo_fast.learners.projection import Projection
from romo_fast.retrieval.learner_ops import descend_trees

TREES, FOLDS = 100, 10  # each tree leaves one fold out
FEATURES_TRIED = 0.5  # their share, at each split
MOST_ROWS, MOST_CELLS = 4000, 500_000  # beyond, they are slow and large, and networks do better


@dataclass
class Trees(Predictor):
    """The nodes of all trees, laid out as the core reads them."""

    projection: Projection
    features: Tensor
    next: Tensor
    values: Tensor
    roots: Tensor
    prior = 3.0  # they rank the best designs better than their errors suggest

    @classmethod
    def fit(cls, rows: Observations, checked: Tensor) -> Fit | None:
        width = rows.projection(rows.features[:1]).shape[1]
        if len(rows) > MOST_ROWS or len(rows) * width > MOST_CELLS:
            return None
        x, y, folds = rows.projection(rows.features), rows.scores.numpy(), rows.folds(FOLDS)
        left_out = folds.unique().repeat(TREES)[:TREES]
        random, nodes = np.random.RandomState(rows.seed % 2**32), []
        for done, fold in enumerate(left_out, 1):
            tree = ExtraTreeRegressor(max_features=FEATURES_TRIED, random_state=random)
            training = (folds != fold).numpy()
            nodes.append(
                _nodes(tree.fit(x.numpy()[training], y[training], check_input=False).tree_)
            )
            rows.progress("Growing trees", done, TREES)
        roots = np.cumsum([0] + [len(features) for features, _, _ in nodes[:-1]])
        features, following, values = (np.concatenate(part) for part in zip(*nodes, strict=True))
        following += roots.repeat([len(features) for features, _, _ in nodes])
        features, following, roots = (
            torch.from_numpy(p).int() for p in (features, following, roots)
        )
        self = cls(
            rows.space,
            rows.projection,
            features,
            following,
            torch.from_numpy(values).float(),
            roots,
        )
        unseen = folds[checked, None] == left_out
        return Fit(self, (self._each(x[checked]) * unseen).sum(1).double() / unseen.sum(1))

    def mean(self, designs: Tensor) -> Tensor:
        return self._each(self.projection(self.space.encode(designs.detach()))).mean(1).double()

    def relevant(self) -> np.ndarray:
        return self.projection.relevant(self.space)

    def _each(self, x: Tensor) -> Tensor:
        return descend_trees(x, self.features, self.next, self.values, self.roots)


def _nodes(tree: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Renumbered so that a node's two children are adjacent."""
    splits = tree.children_left >= 0
    order = np.r_[0, np.c_[tree.children_left[splits], tree.children_right[splits]].ravel()]
    values = np.where(splits, tree.threshold, tree.value[:, 0, 0])
    return tree.feature[order], (2 * splits.cumsum() - 1)[order], values[order]
