"""The paper's seven methods, and one training loop for all. They see features, not designs."""

from romo_fast.methods.catalogue import METHODS
from romo_fast.methods.ensemble import Ensemble
from romo_fast.methods.fitting import fit_ensemble
from romo_fast.methods.method import Method
from romo_fast.methods.settings import PAPER, Settings

__all__ = ["METHODS", "PAPER", "Ensemble", "Method", "Settings", "fit_ensemble"]
