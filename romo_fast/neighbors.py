"""Exact neighbour graphs for scikit-learn's pipelines."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from romo_fast.retrieval import Index

MODES, METRICS = ("distance", "connectivity"), ("euclidean", "cosine")
DTYPES = [np.float64, np.float32]  # other rows become the first


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Stands in for scikit-learn's `KNeighborsTransformer`, on dense rows.

    `transform` gives a sparse graph from each row to its nearest fitted rows, nearest first.

    n_neighbors: in "distance" mode the graph holds one more, since a fitted row finds itself.
    mode: the graph holds each "distance", to float32's precision, or 1 for "connectivity".
    metric: "euclidean", or "cosine" for 1 minus the cosine.
    """

    def __init__(
        self, n_neighbors: int = 5, *, mode: str = "distance", metric: str = "euclidean"
    ) -> None:
        self.n_neighbors, self.mode, self.metric = n_neighbors, mode, metric

    def fit(self, X: Any, y: Any = None) -> NeighborsTransformer:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        for name, choices in (("mode", MODES), ("metric", METRICS)):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        self.index_ = Index(validate_data(self, X, dtype=DTYPES), self.metric)
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=DTYPES, reset=False)
        k = self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors = {self.n_neighbors} needs {k} fitted rows in {self.mode} mode, "
                f"but n_samples = {self.n_samples_fit_}"
            )
        scores, ids = self.index_.search(rows, k)
        values = scores.astype(rows.dtype).ravel()
        if self.mode == "connectivity":
            values = np.ones_like(values)
        elif self.index_.similarity == "cosine":
            values = (1 - values).clip(0, 2)
        graph = (
            sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
        )
        # SciPy keeps the dtype of the indices, and scikit-learn's graph routines want int32.
        dtype = sparse.get_index_dtype(maxval=max(ids.size, self.n_samples_fit_))
        starts = np.arange(0, ids.size + 1, k, dtype=dtype)
        return graph((values, ids.ravel().astype(dtype), starts), (len(rows), self.n_samples_fit_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
