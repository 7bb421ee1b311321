"""Designs, and which of them are feasible. Columns are known here only by position.

A design is a row of float64 values in the user's units: numbers, category codes, and NaN for a
blank. A `Space` knows the columns' kinds and scales, and a `Region` what each row may become.
"""

from romo_fast.space.habits import Habits
from romo_fast.space.region import Region
from romo_fast.space.space import Space

__all__ = ["Habits", "Region", "Space"]
