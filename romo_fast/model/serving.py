"""`improve` for rows that nobody has looked at: some cannot be served, and some are unfamiliar."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from romo_fast.checks import check_count, keeps
from romo_fast.data.designs import to_table
from romo_fast.io import is_ours
from romo_fast.methods.device import CPU, working_on
from romo_fast.model import improving
from romo_fast.model.roles import refuse_unstated_outcomes
from romo_fast.model.suggestions import OK, Suggestions
from romo_fast.progress import Progress, silent
from romo_fast.request.constraints import Request, region_for, region_of_some
from romo_fast.space import Region
lazy from romo_fast.model.model import Model

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Served:
    rows: pd.DataFrame  # all that were given
    n: int
    found: Suggestions  # for those that could be served
    unfamiliar: list[str]  # for each of those: how its conditions differ from the log's, or ""
    reasons: dict[int, str] | None  # why the others could not, by position; None if that raises

    def frame(self) -> pd.DataFrame:
        frame = self.found.frame()
        if self.reasons is None:
            return frame
        frame["romo_status"] = pd.array([OK] * len(frame), "str")
        frame["romo_unfamiliar"] = pd.array(np.repeat(self.unfamiliar, self.n).tolist(), "str")
        if not self.reasons:
            return frame
        places = np.arange(len(self.rows)).repeat(self.n)
        unserved = np.isin(places, list(self.reasons))
        kept = self.rows.iloc[places[unserved]]
        kept = kept[[name for name in frame if name in kept and not is_ours(name)]].assign(
            romo_row=kept.index.to_flat_index(),
            romo_status=[self.reasons[place] for place in places[unserved]],
            romo_unfamiliar="",
        )
        # Numbers beside a bad row's words stay text, which any file can hold.
        words = {
            n: kind for n, kind in kept.dtypes.items() if kind != "object" and is_string_dtype(kind)
        }
        # A suggestion may have added a category.
        labels = {n: frame[n].dtype for n in kept.select_dtypes("category")}
        whole = pd.concat([frame.astype(words), kept.astype(labels)], ignore_index=True)
        return whole.iloc[unserved.argsort(stable=True).argsort()].reset_index(drop=True)


def try_request(
    model: Model, rows: pd.DataFrame, request: Request, n: int, errors: str
) -> tuple[Region, dict[int, str] | None]:
    """All that `serve` can refuse, with no search. Gives the region of the rows that can be
    served and, if errors are kept, why the others cannot."""
    check_count(n, improving.MAX_ALTERNATIVES)
    table, request = to_table(model.schema, rows), model.in_full(request)
    asked = model.schema, model.space, model.habits, table, request
    with working_on(CPU):
        found = region_of_some(*asked) if keeps(errors) else (region_for(*asked), None)
        refuse_unstated_outcomes(model, table, request)
    return found


def serve(
    model: Model, rows: Any, request: Request, n: int, errors: str, progress: Progress = silent
) -> Served:
    table = to_table(model.schema, rows)
    region, reasons = try_request(model, table, request, n, errors)
    good = table.iloc[np.delete(np.arange(len(table)), list(reasons))] if reasons else table
    with working_on(CPU):
        unfamiliar = model.familiar.differences(good, region.own, ~region.free)
    if reasons:
        message = "%s of %s rows cannot be served, and are kept as they are: see romo_status. %s"
        logger.warning(message, f"{len(reasons):,}", f"{len(table):,}", reasons[min(reasons)])
    if strange := np.flatnonzero(unfamiliar).tolist():
        logger.warning(
            "The conditions of %s of %s rows have left what the model has seen. In row %s, %s.",
            f"{len(strange):,}",
            f"{len(table):,}",
            good.index[strange[0]],
            unfamiliar[strange[0]],
        )
    return Served(
        table, n, improving.improve(model, good, region, n, progress), unfamiliar, reasons
    )
