"""What a model says of some designs. The DataFrame, the summary and the page are views of it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from romo_fast.data.designs import leaves_constants, mutations, to_frame, to_table, to_values
from romo_fast.data.schema import Schema
from romo_fast.learners.outcome import Outcome
from romo_fast.learners.scale import Scale
from romo_fast.methods.device import CPU, working_on
from romo_fast.objectives import aims
from romo_fast.objectives.aims import Aim, Formula
from romo_fast.objectives.cautious import gain_deviation
from romo_fast.objectives.limits import OutcomeLimits
from romo_fast.optimize.objective import evaluate
from romo_fast.request.limits import ColumnLimits
from romo_fast.space import Region
from romo_fast.space.expressions import Condition
from romo_fast.space.rules import Predicted, differ
lazy from romo_fast.model.model import Model

EVIDENCE_ROWS = 5
OK = "ok"  # the `romo_status` of a row that was served
REACH = NormalDist().inv_cdf(0.95)  # deviations, to either end of a 90% interval


class Estimate(NamedTuple):
    """Of a fresh measurement of each design."""

    predicted: np.ndarray
    low: np.ndarray
    high: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class Suggestions:
    """Every array has an entry for each suggestion."""

    model: Model
    schema: Schema  # the model's, with any labels that the request added
    rows: pd.DataFrame  # that each suggestion is for
    before: np.ndarray  # the rows' designs
    after: np.ndarray
    start: np.ndarray  # the first goal's prediction for the rows; NaN if one is incomplete
    goal: Estimate  # the first
    others: dict[Hashable, Estimate]  # the further goals and outcomes, by name
    merit: np.ndarray  # of the first goal: higher is better
    gain: np.ndarray
    chance: np.ndarray
    measured: np.ndarray
    limited: bool  # whether there were limits on outcomes
    limits: tuple[Condition, ...]  # those, if they are known
    feasible: np.ndarray
    support: np.ndarray
    evidence: np.ndarray  # (suggestions, EVIDENCE_ROWS): places in `model.logged`

    def __getitem__(self, wanted: Any) -> Suggestions:
        def taken(estimate: Estimate) -> Estimate:
            return Estimate(*(part[wanted] for part in estimate))

        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays: Any = {n: v[wanted] for n, v in values.items() if isinstance(v, np.ndarray)}
        others = {name: taken(estimate) for name, estimate in self.others.items()}
        return replace(
            self, rows=self.rows.iloc[wanted], goal=taken(self.goal), others=others, **arrays
        )

    def breaches(self, chance: float) -> np.ndarray:
        return self.feasible < chance

    def frame(self) -> pd.DataFrame:
        """As `improve` returns them."""
        said = dict(self._said())
        if any(column.position is not None for column in self.schema.inputs):
            found = (
                mutations(self.schema, *pair) for pair in zip(self.before, self.after, strict=True)
            )
            texts = ("; ".join(" ".join(changes) for changes in each.values()) for each in found)
            said["romo_mutations"] = pd.array(list(texts), dtype="str")
        return self._beside(to_frame(self.schema, self.rows, self.before, self.after), said)

    def sheet(self) -> pd.DataFrame:
        """As `propose` returns them: the log's columns in order, with the outcomes left blank."""
        designs = to_frame(self.schema, self.rows, self.before, self.after)
        designs = designs[[name for name in self.schema.parts if name in designs]]
        empty = {
            name: pd.Series(
                None,
                designs.index,
                "str" if column.kind == "category" else "boolean" if column.levels else float,
            )
            for name, column in self.schema.measured.items()
        }
        said = {
            name: v
            for name, v in self._said()
            if name not in ("romo_row", "romo_gain", "romo_measured")
        }
        return self._beside(designs, empty | said)

    def _beside(self, designs: pd.DataFrame, columns: dict[Any, Any]) -> pd.DataFrame:
        return pd.concat([designs, pd.DataFrame(columns)], axis=1)

    def _said(self) -> Iterator[tuple[str, Any]]:
        cited = self.model.logged.row_ids[self.evidence].tolist()
        yield "romo_row", self.rows.index.to_flat_index()
        yield "romo_predicted", self.goal.predicted
        yield "romo_gain", self.gain
        yield "romo_uncertainty", self.goal.deviation
        yield "romo_support", self.support
        yield "romo_evidence", pd.array([" ".join(map(str, ids)) for ids in cited], dtype="str")
        yield "romo_low", self.goal.low
        yield "romo_high", self.goal.high
        yield "romo_chance", self.chance
        yield "romo_measured", self.measured
        if self.others or self.limited:
            yield "romo_feasible", self.feasible
        for name, estimate in self.others.items():
            for part in Estimate._fields[:3]:
                yield f"romo_{part}_{name}", getattr(estimate, part)


def assess(
    model: Model, schema: Schema, rows: pd.DataFrame, region: Region, designs: np.ndarray
) -> Suggestions:
    """Of one design for each row of the region."""
    aim, own, each = model.aims[0], region.own, np.arange(len(designs))
    unchanged, support = ~differ(designs, own).any(1), model.support
    near = evaluate(support.neighbours, designs).astype(int).reshape(len(designs), support.memory.k)
    # If a suggestion was itself logged, that row is its best evidence.
    nearest = evaluate(support.nearest, designs).astype(int).reshape(near.shape)
    gain = np.where(unchanged, 0, gains(aim, model.outcomes, own, designs))
    gain[~region.complete] = np.nan
    chance = evaluate(partial(_chance, aim, model.outcomes), designs, own) * ~unchanged
    feasible = np.ones(len(designs))
    if region.outcome_limits:
        feasible = evaluate(OutcomeLimits(model.outcomes, region).chance, designs, each)
    untried = [len(c.levels) - c.untried if c.categorical else np.inf for c in schema.inputs]
    unseen = (((designs < 0) | (designs >= untried)) & (schema.classes > 0)).any(1)
    goal, *further = (
        _estimate(a.quantity, a.scale, designs, near)._replace(
            predicted=evaluate(partial(aims.predict, a.expression, model.outcomes), designs)
        )
        for a in model.aims
    )
    others = dict(zip((stated.name for stated in model.goals[1:]), further, strict=True))
    for number, ((name, label), outcome) in enumerate(
        zip(schema.predicted, model.outcomes, strict=True)
    ):
        if all(Predicted(number) != other.expression for other in model.aims):
            name = name if label in (None, "True") else f"{name}={label}"
            others[name] = _estimate(outcome, outcome.scale, designs, near)
    return Suggestions(
        model=model,
        schema=schema,
        rows=rows,
        before=own,
        after=designs,
        start=np.where(
            region.complete,
            evaluate(partial(aims.predict, aim.expression, model.outcomes), own),
            np.nan,
        ),
        goal=goal,
        others=others,
        merit=aim.worth(torch.from_numpy(goal.predicted)).numpy(),
        gain=gain,
        chance=np.where(gain == gain, chance, np.nan),
        measured=np.where(
            model.logged.has(designs),
            aim.of_values(designs, model.logged.measured(designs)),
            np.nan,
        ),
        limited=bool(region.outcome_limits),
        limits=region.outcome_limits,
        feasible=feasible,
        support=~(unseen | leaves_constants(schema, rows))
        / evaluate(support.remoteness, designs).astype(float),
        evidence=np.where(unchanged[:, None], near, nearest)[:, :EVIDENCE_ROWS],
    )


def were_served(suggestions: pd.DataFrame) -> np.ndarray:
    """Per row of a frame that `improve` returned."""
    if "romo_status" not in suggestions:
        return np.ones(len(suggestions), bool)
    return (suggestions["romo_status"] == OK).to_numpy(bool, na_value=False)


def reassess(model: Model, rows: Any, suggestions: pd.DataFrame) -> Suggestions:
    """Of a frame that `improve` returned for these rows, which may have been filtered or edited.

    Only the chance of keeping the limits is taken from the frame, since those are not known here.
    Rows that were not served are left out.
    """
    table, new = to_table(model.schema, rows), to_table(model.schema, suggestions)
    if "romo_row" not in new:
        raise ValueError("The suggestions need their romo_row, which says what row each is for.")
    labels, n = table.index.to_flat_index(), len(new) // max(len(table), 1)
    if labels.repeat(n).tolist() == new["romo_row"].tolist():
        source = np.arange(len(table)).repeat(n)
    elif not labels.is_unique or ((source := labels.get_indexer(new["romo_row"])) < 0).any():
        raise ValueError("The suggestions are not for these rows: each romo_row must label one.")
    served = were_served(new)
    new, source = new[served], source[served]
    given = [c.source in table for c in model.schema.inputs]
    designs, rows = to_values(model.schema, new), table.iloc[source]
    with working_on(CPU):
        free = differ(designs, to_values(model.schema, rows, np.logical_not(given))).any(0)
        region = ColumnLimits(
            model.schema, model.space, model.habits, rows, free | ~np.array(given)
        ).region
        found = assess(model, model.schema, rows, region, designs)
    if "romo_feasible" not in new or (new["romo_feasible"] == 1).all():
        return found
    return replace(found, limited=True, feasible=new["romo_feasible"].to_numpy(float))


def gains(aim: Aim, outcomes: list[Outcome], before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """In the goal's own units; positive is better."""

    def worth(designs: Tensor) -> Tensor:
        return aim.worth(aims.predict(aim.expression, outcomes, designs))

    return evaluate(worth, after) - evaluate(worth, before)


def _chance(aim: Aim, outcomes: list[Outcome], designs: Tensor, own: Tensor) -> Tensor:
    """That a design is truly better than its row: it succeeds, and gains or the row fails."""
    after, before = aim.merit.belief(designs), aim.merit.belief(own)
    quirks = aim.merit.quirk_variance(after) + aim.merit.quirk_variance(before)
    deviation = (gain_deviation(aim.merit, after, before).square() + quirks).sqrt()
    better = torch.special.ndtr((after.mean - before.mean) / deviation)
    succeeds, succeeded = (
        torch.stack([1 - o.failing(x) for o in outcomes]).prod(0) for x in (designs, own)
    )
    return succeeds * (1 - succeeded * (1 - better))


def _estimate(
    quantity: Outcome | Formula, scale: Scale, designs: np.ndarray, near: np.ndarray
) -> Estimate:
    def estimate(designs: Tensor, near: Tensor) -> Tensor:
        belief = quantity.belief(designs)
        noise = quantity.noise_near(belief, near)
        deviation = (quantity.covariance(belief, belief).clamp(min=0) + noise).sqrt()
        middle = quantity.mean(designs)
        steps = middle.new_tensor([0, -REACH, REACH, -1, 1]) * scale.sign
        scores = middle[:, None] + steps * deviation[:, None]
        unbounded = replace(scale, floor=-np.inf, ceiling=np.inf).to_values(scores[:, 3:])
        return torch.column_stack([scale.to_values(scores[:, :3]), unbounded.diff() / 2])

    return Estimate(*evaluate(estimate, designs, near).reshape(len(designs), 4).T.copy())
