"""The main job: column names and units around the learners, the objectives and the search."""

from romo_fast.model.backtesting import backtest
from romo_fast.model.first_trials import design
from romo_fast.model.fitting import fit
from romo_fast.model.model import Model, load
from romo_fast.model.plan import PRESETS

__all__ = ["PRESETS", "Model", "backtest", "design", "fit", "load"]
