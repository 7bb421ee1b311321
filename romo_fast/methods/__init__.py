"""From features and scores to a surrogate: the paper's methods, and one training loop for all."""

from romo_fast.methods.catalogue import METHODS
from romo_fast.methods.fitting import fit_surrogate
from romo_fast.methods.method import Method
from romo_fast.methods.settings import Settings, settings_for
from romo_fast.methods.surrogate import Surrogate

__all__ = ["METHODS", "Method", "Settings", "Surrogate", "fit_surrogate", "settings_for"]
