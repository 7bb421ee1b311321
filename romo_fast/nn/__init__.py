"""Thin torch modules: aggregation of retrieved rows, and the surrogates' networks."""

from romo_fast.nn.aggregation import AttentionAggregation, RidgeAggregation
from romo_fast.nn.members import Members
from romo_fast.nn.networks import Networks

__all__ = ["AttentionAggregation", "Members", "Networks", "RidgeAggregation"]
