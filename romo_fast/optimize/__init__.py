"""From a function of designs to better designs."""

from romo_fast.optimize.landscape import Landscape
from romo_fast.optimize.strategy import Search

__all__ = ["Landscape", "Search"]
