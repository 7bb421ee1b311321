"""A fitted model, and what users ask of it."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from romo_fast.files import AnyPath
from romo_fast.methods import Surrogate
from romo_fast.methods.device import checked_device, working_on
from romo_fast.model import storage
from romo_fast.model.validation import Validation
from romo_fast.progress import Progress, silent
from romo_fast.search import Region, Search, Space
from romo_fast.search.repair import settle
from romo_fast.tables import as_table
from romo_fast.tables.constraints import Request, free_inputs, region_for
from romo_fast.tables.schema import Names, Schema
from romo_fast.tables.target import TargetScale

MAX_ALTERNATIVES = 100
EVIDENCE_ROWS = 5
# A gain is credible if it exceeds this many deviations of the members' opinions of it, plus this
# share of the prediction's own uncertainty.
DISSENT, NOISE = 1.0, 0.25

logger = logging.getLogger(__name__)


@dataclass(repr=False, eq=False)
class Model:
    """Made by `fit` or `load`. `validation` says how well it predicts held-out rows."""

    schema: Schema
    space: Space
    scale: TargetScale
    surrogate: Surrogate
    free: np.ndarray  # per input: whether `improve` changes it by default
    log_rows: np.ndarray  # the log's label for each row that the surrogate keeps
    validation: Validation

    @property
    def minimize(self) -> bool:
        return self.scale.spread < 0

    @property
    def device(self) -> torch.device:
        return self.surrogate.logged.device

    def __repr__(self) -> str:
        goal = "minimize" if self.minimize else "maximize"
        return f"Model to {goal} {self.schema.target!r} by {len(self.schema.inputs)} inputs. {self.validation}"

    def predict(self, rows: Any) -> np.ndarray:
        """The predicted target for each row."""
        table, size = self.table(rows), 1 + 2**24 // len(self.space.columns)
        blocks = (self.schema.values(table.iloc[i : i + size]) for i in range(0, len(table), size))
        with working_on(self.device):
            labels = [self.surrogate.predict(self.space.encode(block)).mean(0) for block in blocks]
            return self.scale.to_target(torch.cat([torch.empty(0), *labels]).numpy(force=True))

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
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """`n` suggestions for each row, best first. The rows need only hold the fixed columns.

        fixed, adjust: the columns to keep, or the only ones to change.
        bounds: (low, high) by column. The default, also for an end that is None, is the logged range.
        levels: the only values that a column may take.
        steps: a column's suggestions are multiples of this.
        max_change: how far a column may move from the row's own value.
        constraints: linear ones, such as "water <= 0.6 * cement" or "cement <= old(cement)".

        A row that meets the constraints comes back unchanged unless something is credibly better.
        """
        if not (isinstance(n, int | np.integer) and 1 <= n <= MAX_ALTERNATIVES):
            raise ValueError(f"n must be a whole number from 1 to {MAX_ALTERNATIVES}, not {n!r}.")
        table = self.table(rows)
        if fixed is None and adjust is None:
            adjust = [c.name for c, free in zip(self.schema.inputs, self.free, strict=True) if free]
        request = Request(fixed, adjust, bounds, levels, steps, max_change, constraints)
        region = region_for(self.schema, self.space, table, request)
        with working_on(self.device):
            if not len(table):
                designs = np.empty((0, n, len(self.free)))
            elif self.validation.learned:
                designs = self._unless_no_better(region, self.search(region).run(n, progress))
            else:
                own = np.where(
                    np.isnan(region.own), self.space.decode(self.surrogate.logged[:1]), region.own
                )
                designs = np.where(
                    region.own_is_feasible()[:, None], region.own, settle(region, own)
                )
                designs = designs[:, None].repeat(n, 1)
            return self._suggestions(table, region, designs)

    def search(self, region: Region) -> Search:
        settings = self.surrogate.settings
        effort = settings.step, settings.steps, settings.starts
        return Search(self.surrogate.landscape, self.space, region, *effort, plain=settings.paper)

    def logged(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values and scores of the rows that `log_rows` names at these places."""
        x = self.surrogate.logged[places]
        values = self.space.decode(x)
        gaps = x[:, self.space.flags].numpy(force=True) > 0.5
        values[:, self.space.gappy] = np.where(gaps, np.nan, values[:, self.space.gappy])
        return values, self.scale.to_target(self.surrogate.labels[places].numpy(force=True))

    def save(self, path: AnyPath) -> None:
        """Write one file, which includes the training rows."""
        storage.write(vars(self), path)

    def table(self, rows: Any) -> pd.DataFrame:
        """Rows in any accepted form as a DataFrame. An array's columns are the log's, less the target, and with or without the ignored ones."""
        if isinstance(rows, Mapping | pd.Series):
            rows = pd.DataFrame(
                {name: pd.Series(v) if np.ndim(v) else [v] for name, v in rows.items()},
                [getattr(rows, "name", None) or 0] if isinstance(rows, pd.Series) else None,
            )
        table = as_table(rows)
        sources = list(dict.fromkeys(column.source for column in self.schema.columns))
        if not hasattr(rows, "columns"):
            table = table.T if np.ndim(rows) == 1 and len(sources) > 1 else table
            if table.shape[1] == len(sources):
                return table.set_axis(sources, axis=1)
            if not all(isinstance(name, int) for name in sources) or table.shape[1] > len(
                sources
            ) + len(self.schema.ignored) + isinstance(self.schema.target, int):
                raise ValueError(
                    f"The rows have {table.shape[1]} columns, but the model has {len(sources)}."
                )
        return self.schema.align(table)

    def _unless_no_better(self, region: Region, designs: np.ndarray) -> np.ndarray:
        if self.surrogate.settings.paper:
            return designs
        before = self.surrogate.assess(self.space.encode(region.own))
        gains = self.surrogate.predict(self.space.encode(designs[:, 0])) - before.members
        doubt = DISSENT * gains.std(0, correction=0) + NOISE * before.deviation
        stays = (gains.mean(0) <= doubt).numpy(force=True) & region.own_is_feasible()
        return np.where(stays[:, None, None], region.own[:, None], designs)

    def _suggestions(
        self, table: pd.DataFrame, region: Region, designs: np.ndarray
    ) -> pd.DataFrame:
        count, n, width = designs.shape
        source = np.arange(count).repeat(n)
        own, designs = region.own[source], designs.reshape(-1, width)
        found = self.surrogate.assess(self.space.encode(designs))
        labels, deviation = (
            found.members.mean(0).numpy(force=True),
            found.deviation.numpy(force=True),
        )
        predicted = self.scale.to_target(labels)
        before = self.scale.to_target(
            self.surrogate.predict(self.space.encode(region.own)).mean(0).numpy(force=True)
        )
        unchanged = ((designs == own) | ~region.free).all(1)
        gain = np.where(unchanged, 0, (predicted - before[source]) * (-1 if self.minimize else 1))
        ends = (self.scale.to_target(labels + side * deviation) for side in (1, -1))
        unseen = ((designs < 0) & (self.schema.classes > 0)).any(1)
        evidence = self.log_rows[found.evidence[:, :EVIDENCE_ROWS].numpy(force=True)]
        verdicts = {
            "romo_row": table.index[source],
            "romo_predicted": predicted,
            "romo_gain": np.where(np.isnan(own[:, region.free]).all(1), np.nan, gain),
            "romo_uncertainty": abs(np.subtract(*ends)) / 2,
            "romo_support": np.where(unseen, 0, found.support.double().numpy(force=True)),
            "romo_evidence": pd.array(
                [" ".join(map(str, rows)) for rows in evidence.tolist()], dtype="str"
            ),
        }
        if kept := int(unchanged.reshape(count, n).all(1).sum()):
            why = (
                "nothing is credibly better"
                if self.validation.learned
                else "the model learned nothing"
            )
            logger.warning("%s of %s rows come back unchanged: %s.", f"{kept:,}", f"{count:,}", why)
        frame = self.schema.frame(table.iloc[source], own, designs).drop(
            columns=list(verdicts), errors="ignore"
        )
        frame = pd.concat([frame, pd.DataFrame(verdicts)], axis=1)
        return frame.iloc[np.lexsort((-labels, source))].reset_index(drop=True) if n > 1 else frame


def load(path: AnyPath, device: str | torch.device = "cpu") -> Model:
    """Open a file that `Model.save` wrote, on any device."""
    with working_on(checked_device(device)):
        return Model(**storage.read(path))
