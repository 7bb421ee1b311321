"""A fitted model, and what users ask of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from romo_fast.data.designs import to_table, to_values
from romo_fast.data.schema import Names, Schema
from romo_fast.files import AnyPath
from romo_fast.learners.outcome import Outcome
from romo_fast.learners.projection import Projection
from romo_fast.learners.support import Support
from romo_fast.learners.validation import Validation
from romo_fast.methods.device import CPU, checked_device, working_on
from romo_fast.model import explaining, proposing, selection, serving, storage, tabulating
from romo_fast.model.familiar import Familiar
from romo_fast.model.logged import Logged
from romo_fast.model.plan import Plan
from romo_fast.objectives.aims import Aim, predict
from romo_fast.optimize.objective import evaluate
from romo_fast.progress import Progress, silent
from romo_fast.request.brief import Brief
from romo_fast.request.constraints import Request, free_inputs
from romo_fast.request.goals import Goal, expression_of
from romo_fast.space import Habits, Space
lazy from romo_fast.model import refitting
lazy from romo_fast.model.refitting import Comparison

SCALE_ROWS = 1000  # logged designs that give a formula its scale
BLOCK_CELLS = 2**24  # of the rows that are read at once for a prediction


@dataclass(repr=False, eq=False)
class Model:
    """Made by `fit` or `load`. `validation` says how well it predicts held-out rows."""

    schema: Schema
    goals: list[Goal]
    space: Space
    habits: Habits
    logged: Logged
    projection: Projection  # under which logged rows are retrieved
    outcomes: list[Outcome]  # one for each of `schema.predicted`
    plan: Plan
    free: np.ndarray  # per input: whether `improve` changes it by default
    stated: bool  # whether `fit` was told which columns are settings
    seed: int
    brief: Brief
    device: torch.device  # of its networks
    comparison: Comparison | None = None  # with the model that `refit` made this one from

    @property
    def validation(self) -> Validation:
        """Of the first outcome."""
        return self.outcomes[0].validation

    @property
    def minimize(self) -> bool:
        return self.goals[0].sign < 0

    @cached_property
    def aims(self) -> list[Aim]:
        sample = torch.from_numpy(self.logged.designs[:SCALE_ROWS])
        return [
            Aim.of(expression_of(goal, self.schema), goal.sign, goal.span, self.outcomes, sample)
            for goal in self.goals
        ]

    @cached_property
    def support(self) -> Support:
        return Support(self.space, self.projection, self.logged.designs)

    @cached_property
    def familiar(self) -> Familiar:
        return Familiar(self.schema, self.space, self.logged.designs)

    def in_full(self, request: Request) -> Request:
        """With the model's own roles and limits, and no patterns."""
        return request.under(self.schema, self.free, self.brief.limits)

    def __repr__(self) -> str:
        return f"Model to {' and '.join(map(str, self.goals))}. {self.validation}"

    def __reduce__(self) -> tuple[Any, ...]:
        """As its file, so that no tensor's memory is shared between processes."""
        return _unpickled, (storage.to_bytes(self), storage.own_parts(self), str(self.device))

    def predict(self, rows: Any) -> np.ndarray:
        """The first goal's predicted value for each row. For a label, that is its probability."""
        table, size = to_table(self.schema, rows), 1 + BLOCK_CELLS // len(self.free)
        with working_on(CPU):
            function = partial(predict, self.aims[0].expression, self.outcomes)
            blocks = (table.iloc[first : first + size] for first in range(0, len(table), size))
            values = [evaluate(function, to_values(self.schema, block)) for block in blocks]
        return np.concatenate([np.empty(0), *values])

    def improve(
        self,
        rows: Any,
        fixed: Names = None,
        *,
        adjust: Names = None,
        bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
        levels: Mapping[Any, Iterable[Any]] | None = None,
        steps: Mapping[Any, float] | None = None,
        max_change: Mapping[Any, float] | None = None,
        constraints: Iterable[str] = (),
        n: int = 1,
        errors: str = "raise",
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """`n` suggestions for each row, best first. The rows need only hold the fixed columns.

        fixed, adjust: more columns to keep, or the only ones to change.
        bounds: (low, high) by column. An end that is None, or not given, is the logged one.
        levels: the only values that a column may take.
        steps: a column's suggestions are multiples of this.
        max_change: how far a column may move from the row's own value.
        constraints: such as "water <= 0.6 * cement", "CO <= old(CO)" or "changed() <= 2".
        errors: with "keep", a row that cannot be served comes back unchanged, and the column
            `romo_status` holds "ok" or the reason.

        A limit on a column replaces the one that `fit` was given, and constraints add to those.
        A row that meets the constraints comes back unchanged unless something is credibly better.
        """
        request = Request(fixed, adjust, bounds, levels, steps, max_change, constraints)
        return serving.serve(self, rows, request, n, errors, progress).frame()

    def explain(self, rows: Any, suggestions: pd.DataFrame) -> pd.DataFrame:
        """Each input's part in the gain of what `improve` returned for these rows.

        A suggestion's parts add up to its gain. What changes do together is shared among them.
        """
        return explaining.explain(self, rows, suggestions)

    def tabulate(
        self, over: Any, fixed: Names = None, *, progress: Progress = silent, **limits: Any
    ) -> pd.DataFrame:
        """The recommended settings over a grid, changing smoothly and only where it pays.

        over: one or two conditions, or a dict of them and their values (None for round ones).
        The limits are `improve`'s. Gains are over the settings that are usual in each cell.
        """
        return tabulating.tabulate(self, over, Request(fixed, **limits), progress)[0].frame()

    def propose(
        self,
        n: int,
        *,
        given: Any = None,
        pending: Any = None,
        bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
        levels: Mapping[Any, Iterable[Any]] | None = None,
        steps: Mapping[Any, float] | None = None,
        constraints: Iterable[str] = (),
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """`n` new trials, chosen as a batch, as a sheet whose outcomes are left to fill in.

        given: the conditions' values, by column.
        pending: trials that are under way. By default, the log's rows that await a score.
        The limits are `improve`'s. `levels` may name labels that were never logged.
        """
        request = Request(None, None, bounds, levels, steps, None, constraints)
        return proposing.propose(self, n, given, pending, request, progress).sheet()

    def select(
        self,
        rows: Any,
        where: Iterable[str] | str = (),
        *,
        worst: int | None = None,
        each: Names = None,
    ) -> pd.DataFrame:
        """The rows to improve: those that meet the conditions in `where`, and of those either the
        `worst` so many, or one for `each` combination of these columns and the fixed ones."""
        table = selection.matching(self.schema, rows, where)
        if each is not None:
            fixed = self.in_full(Request(each)).fixed
            return selection.each_condition(
                self.schema, table, free_inputs(self.schema, fixed, None)
            )
        return table if worst is None else selection.worst_rows(self, table, worst)

    def refit(self, log: Any, y: Any = None, *, progress: Progress = silent) -> Model:
        """A new model of this log, with the same goals, roles, limits and settings.

        Its `comparison` says how it and this one do on the log's newest rows.
        """
        return refitting.refit(self, log, y, progress)

    def save(self, path: AnyPath) -> None:
        """Write one file, which includes the training rows.

        A model that learned nothing, or is clearly worse than the one that it was refitted from,
        does not replace the file of a model that learned something.
        """
        refitting.refuse_to_replace_a_better(self, path)
        storage.write(self, path)


def load(path: AnyPath, device: str | torch.device = "cpu") -> Model:
    """Open a file that `Model.save` wrote, on any device."""
    return Model(**storage.read(path, checked_device(device)))


def _unpickled(data: bytes, own_parts: storage.OwnParts, device: str) -> Model:
    storage.register(own_parts)
    return Model(**storage.from_bytes(data, checked_device(device)))
