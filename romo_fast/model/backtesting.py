"""`backtest`: how the model would have done, had it been fitted earlier."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch

from romo_fast.data.schema import Roles, listed
from romo_fast.io import as_table
from romo_fast.methods.device import CPU, checked_device, working_on
from romo_fast.model.fitting import Problem
from romo_fast.model.plan import Plan, plan_for
from romo_fast.model.quantities import Quantity, quantities_of
from romo_fast.model.realized import UNKNOWN, Realized
from romo_fast.model.replay import Replay, order_of, replay
from romo_fast.progress import Progress, silent
from romo_fast.request.brief import Brief
from romo_fast.request.constraints import Request
from romo_fast.request.goals import goals_of
from romo_fast.space.rules import differ


@dataclass(frozen=True, repr=False, eq=False)
class Backtest:
    """Of the first goal, per later row, in its own units. A positive gain is better.

    Where the log cannot tell, the gain is NaN and its interval has no ends.
    """

    quantity: Quantity | None = None  # None if the log was too short
    gain: float = UNKNOWN[0]  # of following the advice fully, by the measurements
    low: float = UNKNOWN[1]  # the ends of a 90% interval
    high: float = UNKNOWN[2]
    promised: float = np.nan  # the gain that the models predicted
    error: float = np.nan  # root mean square
    baseline_error: float = np.nan  # of always guessing the later rows' own mean
    later: int = 0  # how many rows came after the first fit, of which `rows` may be a sample
    changed: float = np.nan  # the share of the rows that the advice would have changed
    shuffled: bool = False  # whether the log had no order, so that "later" rows are random ones
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)  # a line for each later row
    others: dict[Hashable, Backtest] = field(default_factory=dict)  # an outcome's gain is its rise

    def __repr__(self) -> str:
        if np.isnan(self.gain):
            return "The log cannot tell what the advice would have gained."
        doubt = " The log cannot tell it from none." * (self.low <= 0 <= self.high)
        return (
            f"On later rows, the advice gains {self.gain:.3g} ({self.low:.3g} to {self.high:.3g}) "
            f"of a promised {self.promised:.3g}.{doubt} The error there is {self.error:.3g} "
            f"(guessing their mean: {self.baseline_error:.3g})."
        )


def backtest(
    log: Any,
    *,
    maximize: Any = None,
    minimize: Any = None,
    match: Mapping[Any, Any] | None = None,
    ranges: Mapping[Any, tuple[float | None, float | None]] | None = None,
    descriptors: Mapping[Any, Any] | None = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    levels: Mapping[Any, Iterable[Any]] | None = None,
    steps: Mapping[Any, float] | None = None,
    max_change: Mapping[Any, float] | None = None,
    constraints: Iterable[str] = (),
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: Progress = silent,
    **options: Any,
) -> Backtest:
    """Fit on the log's past, and judge the model and its advice on the rows that came later.

    It takes the keywords of `fit`, and the limits of `Model.improve`.
    """
    named = {role: options.pop(role, None) for role in Roles._fields if role != "mentioned"}
    plan, table, constraints = plan_for(**options), as_table(log), listed(constraints)
    labels = table.index
    if not isinstance(labels, pd.DatetimeIndex):
        table = table.reset_index(drop=True)
    goals = goals_of(table, maximize, minimize, match)
    problem = Problem.of(
        table, goals, Brief(Roles(**named), ranges, descriptors), seed, constraints
    )
    request = Request(None, None, bounds, levels, steps, max_change, constraints).plain()
    return run(problem, table.set_axis(labels), request, plan, checked_device(device), progress)


def run(
    problem: Problem,
    table: pd.DataFrame,
    request: Request,
    plan: Plan,
    device: torch.device,
    progress: Progress,
) -> Backtest:
    """The problem's row ids must be positions in `table`."""
    problem.check(table, request)
    order, shuffled = order_of(problem)
    if (replayed := replay(problem, table, order, request, plan, device, progress)) is None:
        return Backtest(shuffled=shuffled)
    later, model = replayed
    moved, space = differ(later.own, later.advised), problem.space
    with working_on(CPU):
        conditions = space.encode(later.own).numpy()[:, ~moved.any(0)[space.columns]]
        realized = Realized(later, conditions, problem.seed)
        shared: dict[str, Any] = {"changed": float(moved.any(1).mean()), "shuffled": shuffled}
        shared["later"] = len(order) - int(later.places[0])
        labels = table.index[problem.log.row_ids[order[later.places]]]
        first, *further = quantities_of(model)
        others = {
            q.name: Backtest(q, **_judged(q, later, realized, labels), **shared) for q in further
        }
        return Backtest(first, **_judged(first, later, realized, labels), **shared, others=others)


def _judged(
    quantity: Quantity, later: Replay, realized: Realized, labels: pd.Index
) -> dict[str, Any]:
    aim = quantity.aim
    measured, predicted = (aim.of_values(later.own, v) for v in (later.measured, later.before))
    advised = aim.of_values(later.advised, later.after)
    promised = quantity.worth(advised) - quantity.worth(predicted)
    columns = {
        "measured": measured,
        "predicted": predicted,
        "advised": advised,
        "promised": promised,
    }
    rows = pd.DataFrame(columns, labels)
    return dict(zip(("gain", "low", "high"), realized.gain(aim), strict=True)) | {
        "promised": float(rows["promised"].mean()),
        "error": float(((rows["measured"] - rows["predicted"]) ** 2).mean() ** 0.5),
        "baseline_error": float(rows["measured"].std(ddof=0)),
        "rows": rows,
    }
