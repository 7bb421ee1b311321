"""From an objective to better designs. Columns are known here only by position.

A design is a row of float64 *values*: numbers, category codes, and NaN for what is missing.
A `Space` turns values into the float32 *features* that models see, a `Region` says which values
each row may take, and a `Landscape` says how good features are.
"""

from romo_fast.search.landscape import Landscape
from romo_fast.search.region import Region
from romo_fast.search.space import Space
from romo_fast.search.strategy import Search

__all__ = ["Landscape", "Region", "Search", "Space"]
