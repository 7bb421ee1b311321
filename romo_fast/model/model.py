"""A fitted model, and what users ask of it."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from romo_fast.data.designs import leaves_constants, to_frame, to_table, to_values
from romo_fast.data.schema import Names, Schema, listed
from romo_fast.data.target import TargetScale
from romo_fast.files import AnyPath
from romo_fast.methods import Surrogate
from romo_fast.methods.device import checked_device, working_on
from romo_fast.model import storage
from romo_fast.model.validation import Validation
from romo_fast.model.verdicts import credibly_better, verdicts
from romo_fast.optimize import Search
from romo_fast.optimize.repair import settle
from romo_fast.progress import Progress, silent
from romo_fast.request.constraints import Request, region_for
from romo_fast.space import Region, Space

MAX_ALTERNATIVES = 100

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
        return self.scale.sign < 0

    @property
    def device(self) -> torch.device:
        return self.surrogate.logged.device

    def __repr__(self) -> str:
        goal = "minimize" if self.minimize else "maximize"
        return f"Model to {goal} {self.schema.target!r}. {self.validation}"

    def predict(self, rows: Any) -> np.ndarray:
        """The predicted target for each row."""
        table, size = to_table(self.schema, rows), 1 + 2**24 // len(self.space.columns)
        blocks = (
            to_values(self.schema, table.iloc[i : i + size]) for i in range(0, len(table), size)
        )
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

        fixed, adjust: more columns to keep, or the only ones to change.
        bounds: (low, high) by column. An end that is None, or not given, is the logged one.
        levels: the only values that a column may take.
        steps: a column's suggestions are multiples of this.
        max_change: how far a column may move from the row's own value.
        constraints: linear ones, such as "water <= 0.6 * cement" or "cement <= old(cement)".

        A row that meets the constraints comes back unchanged unless something is credibly better.
        """
        if not (isinstance(n, int | np.integer) and 1 <= n <= MAX_ALTERNATIVES):
            raise ValueError(f"n must be a whole number from 1 to {MAX_ALTERNATIVES}, not {n!r}.")
        table = to_table(self.schema, rows)
        request = Request(
            self.held(fixed, adjust), adjust, bounds, levels, steps, max_change, constraints
        )
        region = region_for(self.schema, self.space, table, request)
        source = np.arange(len(table)).repeat(n)
        with working_on(self.device):
            designs = self._designs(region, n, progress).reshape(len(source), len(self.free))
            said = verdicts(
                self.surrogate, self.space, self.scale, self.log_rows, region[source], designs
            )
        said = pd.DataFrame({"romo_row": table.index[source].to_flat_index()} | said)
        said.loc[leaves_constants(self.schema, table)[source], "romo_support"] = 0.0
        _point_out_losses(said["romo_gain"].to_numpy().reshape(-1, n), region)
        frame = to_frame(self.schema, table.iloc[source], region.own[source], designs)
        frame = pd.concat([frame.drop(columns=list(said), errors="ignore"), said], axis=1)
        best_first = np.lexsort((-self.scale.sign * said["romo_predicted"], source))
        return frame.iloc[best_first].reset_index(drop=True)

    def held(self, fixed: Names, adjust: Names) -> Names:
        """Unless `adjust` says otherwise, the columns that were fixed in `fit` stay fixed."""
        if adjust is not None:
            return fixed
        return [*listed(fixed), *(self.schema.inputs[n].name for n in np.flatnonzero(~self.free))]

    def search(self, region: Region) -> Search:
        """A column that the surrogate does not see stays as it is, unless a constraint needs it."""
        settings, logged = self.surrogate.settings, self.surrogate.logged[:1]
        used = self.surrogate.projection.used(logged).numpy(force=True)[self.space.first]
        if (idle := ~used & ~region.coupled).any():
            region = region.holding(idle, self.space.decode(logged))
        effort = settings.step, settings.steps, settings.starts
        return Search(self.surrogate.landscape, self.space, region, *effort, plain=settings.paper)

    def logged(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values and scores of the rows that `log_rows` names at these places."""
        x = self.surrogate.logged[places.tolist()]
        values = self.space.decode(x)
        gaps = x[:, self.space.flags].numpy(force=True) > 0.5
        values[:, self.space.gappy] = np.where(gaps, np.nan, values[:, self.space.gappy])
        return values, self.scale.to_target(
            self.surrogate.labels[places.tolist()].numpy(force=True)
        )

    def save(self, path: AnyPath) -> None:
        """Write one file, which includes the training rows."""
        storage.write(vars(self), path)

    def _designs(self, region: Region, n: int, progress: Progress) -> np.ndarray:
        """(rows, n, inputs)"""
        own, stays = region.own, region.own_is_feasible()
        if self.validation.learned and len(own):
            found = self.search(region).run(n, progress)
            if self.surrogate.settings.paper:
                return found
            stays &= ~credibly_better(self.surrogate, self.space, own, found[:, 0])
            why = "nothing is credibly better"
        else:
            found = settle(region, region.nearest_own(self.space.decode(self.surrogate.logged[:1])))
            found, why = found[:, None].repeat(n, 1), "the model learned nothing"
        if stays.any():
            counts = f"{stays.sum():,} of {len(own):,}"
            logger.warning("%s rows come back unchanged: %s.", counts, why)
        return np.where(stays[:, None, None], own[:, None], found)


def _point_out_losses(gains: np.ndarray, region: Region) -> None:
    if forced := ((gains < 0).all(1) & ~region.own_is_feasible()).sum():
        message = "%s rows move at a predicted loss, to meet the constraints or the logged range."
        logger.warning(message, f"{forced:,}")


def load(path: AnyPath, device: str | torch.device = "cpu") -> Model:
    """Open a file that `Model.save` wrote, on any device."""
    with working_on(checked_device(device)):
        return Model(**storage.read(path))
