"""From a function of designs to better designs: starts, moves, ascent, repair and undoing."""

from romo_fast.optimize.objective import Objective
from romo_fast.optimize.search import Effort, Search, blocks_of
from romo_fast.optimize.starts import Precedents

__all__ = ["Effort", "Objective", "Precedents", "Search", "blocks_of"]
