"""The main job: column names and units around the tensor-level fit and search."""

from romo_fast.model.fitting import fit
from romo_fast.model.model import Model, load

__all__ = ["Model", "fit", "load"]
