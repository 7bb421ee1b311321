"""Keeps a measured column from being *set*, when a limit on it was meant as one on an outcome."""

import numpy as np
import pandas as pd
import torch

from romo_fast.learners import Observations
from romo_fast.learners.linear import Linear
from romo_fast.learners.trees import Trees
from romo_fast.methods.device import CPU
from romo_fast.progress import silent
from romo_fast.request.constraints import Request, conditions_of, free_inputs
from romo_fast.space import Space
from romo_fast.space.expressions import Variable
lazy from romo_fast.model.model import Model

CLOSELY = 0.7  # the share of a column's variance that the others must explain
EXACTLY = 0.999  # a mixture's parts explain each other this well, and are settings all the same
ROWS = 1000


def refuse_unstated_outcomes(model: Model, rows: pd.DataFrame, request: Request) -> None:
    """Raises ValueError if a constraint limits one column alone, nobody has called that column a
    setting, and the other inputs predict it closely."""
    if model.stated or request.adjust is not None or not request.constraints:
        return
    schema, free = model.schema, free_inputs(model.schema, request.fixed, None)
    conditions = [(c.leaves(), text) for c, text in conditions_of(schema, rows, request)]
    named = [*(request.bounds or ()), *(request.levels or ()), *(request.steps or ())]
    settings = {schema.inputs[n].name for n in schema.find([*named, *(request.max_change or ())])}
    settings |= {
        getattr(leaf, "key", None) for leaves, _ in conditions if leaves[1:] for leaf in leaves
    }
    for leaves, text in conditions:
        name = leaves[0].key if len(leaves) == 1 and isinstance(leaves[0], Variable) else None
        number = None if name in settings else schema.numbers.get(name)
        if number is not None and free[number] and _follows(model, number):
            raise ValueError(
                f"{text} would set {name!r}, but the other columns predict it closely. If it is "
                "measured, fit with it in the `outcomes` option. If it is a setting, name it in "
                "the `adjust` option, or give it bounds."
            )


def _follows(model: Model, column: int) -> bool:
    designs = model.logged.designs[:ROWS]
    designs = designs[~np.isnan(designs[:, column])]
    values, others = designs[:, column], np.delete(designs, column, 1)
    if not others.size or not np.ptp(values):
        return False
    space = (
        Space.fit(others, np.delete(model.space.classes, column)).straightened().scaled_to(others)
    )
    scores = torch.from_numpy((values - values.mean()) / values.std())
    free = np.ones(others.shape[1], bool)
    rows = Observations(
        space, torch.from_numpy(others), scores, 0 * scores, None, None, free, 0, None, CPU, silent
    )
    fits = (learner.fit(rows, torch.arange(len(rows))) for learner in (Linear, Trees))
    explained = [1 - float((fit.held_out - scores).square().mean()) for fit in fits if fit]
    return explained[0] < EXACTLY and max(explained) > CLOSELY
