"""`Model.refit`: the same brief on a later log, and whether the new model may replace the old."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.designs import to_table, to_values
from romo_fast.data.log import MIN_ROWS
from romo_fast.data.patterns import matching
from romo_fast.data.schema import listed, resolve
from romo_fast.files import AnyPath
from romo_fast.io import fold, without_codes
from romo_fast.learners.outcome import sorted_out
from romo_fast.methods.device import CPU
from romo_fast.model import storage
from romo_fast.model.fitting import Problem, with_scores
from romo_fast.model.model import Model
from romo_fast.model.replay import is_learnable, part_of, predicted_by, quiet
from romo_fast.progress import Progress
from romo_fast.request.brief import LISTS, Brief, without_patterns

NEWEST_SHARE, MOST_NEWEST = 0.2, 2000  # of a log, on which two models are compared
# An error is clearly worse than another beyond this multiple of it, plus this share of the
# outcome's deviation. Errors of two fits to sound logs differ by much less.
WORSE, NEGLIGIBLE = 1.5, 0.1

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Root mean square errors of the first outcome, on newest rows that neither model was shown."""

    rows: int  # 0 if too few are new to the old model. The errors are then the held-out ones.
    old_error: float
    new_error: float
    worse: bool  # whether the new model clearly is

    def __repr__(self) -> str:
        where = "Too few rows are new to compare the models on. On their own held-out rows"
        if self.rows:
            where = f"On the {self.rows:,} newest rows, which neither was shown"
        return (
            f"{where}, the old model's error is {self.old_error:.3g} "
            f"and the new one's {self.new_error:.3g}."
        )


def refit(old: Model, log: Any, y: Any, progress: Progress) -> Model:
    table = _as_before(old, log, y)
    labels = table.index
    if labels.dtype.kind in "iu":  # they may repeat, and the rows' ids must find the rows here
        table = table.reset_index(drop=True)
    problem = Problem.of(table, old.goals, _brief_for(old, table), old.seed)
    designs = to_values(old.schema, table.iloc[problem.log.row_ids])
    if labels.dtype.kind in "iu":
        ids = labels.to_numpy(np.int64)[problem.log.row_ids]
        problem = replace(problem, log=replace(problem.log, row_ids=ids))
    for name in (name for name in old.schema.learned if name not in problem.log.schema.learned):
        logger.warning("%r no longer varies in the log, so the new model does not use it.", name)
    new = problem.learn(old.plan, old.device, progress)
    newest = _errors_on_newest(old, problem, designs, progress)
    return replace(new, brief=old.brief, comparison=_compared(old, new, newest))


def refuse_to_replace_a_better(model: Model, path: AnyPath) -> None:
    if not model.validation.learned:
        fault = f"learned nothing that chance could not explain. {model.validation}"
    elif model.comparison and model.comparison.worse:
        fault = f"is clearly worse than the old one. {model.validation} {model.comparison}"
    else:
        return
    if _holds_a_good_model(path):
        raise ValueError(
            f"{path} stays as it is, since the new model {fault} "
            "Check the log, or save this model under another name."
        )


def _holds_a_good_model(path: AnyPath) -> bool:
    try:
        return storage.read(path, CPU)["outcomes"][0].validation.learned
    except storage.RefusalError:  # it is whole, and only cannot be judged here
        return True
    except FileNotFoundError, ValueError:
        return False


def _as_before(old: Model, log: Any, y: Any) -> pd.DataFrame:
    """With the old log's spelling of the names, and its codes for what was not measured."""
    table = to_table(old.schema, log)
    if y is not None:
        table = with_scores(table, y, old.schema.outcomes[0].source)
    codes = list(dict.fromkeys([*old.schema.missing, *table.attrs.get("romo_missing", [])]))
    table = without_codes(table, codes)
    table.attrs = table.attrs | {"romo_missing": codes}
    return table


def _brief_for(old: Model, table: pd.DataFrame) -> Brief:
    """A new column plays no part unless a pattern names it, and an ignored one may be gone."""
    roles, columns = old.brief.roles, table.columns
    ignored = [name for name in listed(roles.ignore) if name in columns or _named(name, columns)]
    spelt = without_patterns(roles._replace(ignore=ignored), old.goals, columns)
    known = {*old.schema.parts, *old.schema.measured}
    known |= {resolve(name, columns)[0] for role in LISTS for name in listed(getattr(spelt, role))}
    ignored += [name for name in columns if name not in known]
    return old.brief._replace(roles=roles._replace(ignore=ignored))


def _named(name: Hashable, columns: pd.Index) -> bool:
    """Whether a name or a pattern stands for any of the columns."""
    return bool(matching(str(name), columns)) or fold(name) in map(fold, columns)


def _errors_on_newest(
    old: Model, problem: Problem, designs: np.ndarray, progress: Progress
) -> tuple[int, float, float] | None:
    """The count of those rows, and the two errors. `designs` are the log's, as `old` reads them.

    The new model has seen every row, so one that is fitted without the newest stands in for it. It
    keeps at least half of what is new, or it would be no newer than the old.
    """
    log = problem.log
    if not len(old.logged.fingerprints) or log.schema.predicted[0] != old.schema.predicted[0]:
        return None
    with quiet():
        sound = sorted_out(next(iter(problem.measurements(old.plan))))[1]
    unseen = np.flatnonzero(sound & ~old.logged.has(designs))
    count = min(len(unseen) // 2, int(NEWEST_SHARE * len(designs)), MOST_NEWEST)
    newest, rest = unseen[-count:], np.setdiff1d(np.arange(len(designs)), unseen[-count:])
    if count < MIN_ROWS or not is_learnable(log.measured[rest]):
        return None
    with quiet():
        trial = replace(problem, log=part_of(log, rest)).learn(old.plan, old.device, progress)
    misses = (
        predicted_by(model, rows[newest])[:, 0] - log.measured[newest, 0]
        for model, rows in ((old, designs), (trial, log.designs))
    )
    old_error, new_error = (float(np.sqrt(np.mean(miss**2))) for miss in misses)
    return count, old_error, new_error


def _compared(old: Model, new: Model, newest: tuple[int, float, float] | None) -> Comparison:
    """A held-out error that has jumped is excused if the old model does yet worse on the newest
    rows: then the process has changed. If neither can predict those, the log has gone bad."""

    def exceeds(error: float, other: float) -> bool:
        return error > WORSE * other + NEGLIGIBLE * old.validation.baseline_error

    rows, before, after = newest or (0, old.validation.error, new.validation.error)
    jumped = exceeds(new.validation.error, old.validation.error) and not exceeds(before, after)
    return Comparison(rows, before, after, jumped or exceeds(after, before))
