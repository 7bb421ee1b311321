"""Exact top-K search and ridge aggregation: the only importer of the compiled core."""

from romo_fast.retrieval.index import Index
from romo_fast.retrieval.native import describe_core
from romo_fast.retrieval.ridge import ridge_aggregate, ridge_weights

__all__ = ["Index", "describe_core", "ridge_aggregate", "ridge_weights"]
