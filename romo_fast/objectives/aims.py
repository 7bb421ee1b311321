"""Goals as predictors: an outcome, a formula of inputs and outcomes, or nearness to a value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from romo_fast.learners import Belief, Predictor
from romo_fast.learners.outcome import Outcome
from romo_fast.learners.scale import Scale
from romo_fast.space.expressions import Expression, HasLabel, Leaf, Values, Variable
from romo_fast.space.rules import Predicted, design_value

PROBE = 3**0.5  # in deviations: probes this far out give a parabola's mean exactly
UNDEFINED = -1e3  # the score of a design for which a formula has no value


@dataclass
class Formula(Predictor):
    """A function of a design and of some outcomes' values, which are taken to be independent.

    Their uncertainty is carried through it by a probe on either side of each mean.
    """

    outcomes: list[Outcome]
    function: Callable[[Tensor, list[Tensor]], Tensor]  # from designs and those values to a score
    inputs: list[int]  # that the function reads
    knows_covariance = True

    def mean(self, designs: Tensor) -> Tensor:
        return self._at(designs, [outcome.mean(designs) for outcome in self.outcomes])

    def belief(self, designs: Tensor) -> Belief:
        beliefs = [outcome.belief(designs) for outcome in self.outcomes]
        deviations = [o.deviation(b) for o, b in zip(self.outcomes, beliefs, strict=True)]
        function = partial(self._at, designs)
        mean, slopes = propagate(function, [belief.mean for belief in beliefs], deviations)
        return Belief(mean, (*slopes, *beliefs))

    def covariance(self, a: Belief, b: Belief) -> Tensor:
        total, count = 0 * (a.mean + b.mean), len(self.outcomes)
        for at, outcome in enumerate(self.outcomes):
            shared = outcome.covariance(a.parts[count + at], b.parts[count + at])
            total = total + a.parts[at] * b.parts[at] * shared
        return total

    def noise_near(self, belief: Belief, neighbours: Tensor) -> Tensor:
        pairs = zip(self.outcomes, belief.parts, strict=False)
        terms = (slope.square() * o.noise_near(belief, neighbours) for o, slope in pairs)
        return sum(terms, torch.zeros_like(belief.mean))

    def relevant(self) -> np.ndarray:
        own = np.isin(np.arange(len(self.space.classes)), self.inputs)
        return np.any([own, *(outcome.relevant() for outcome in self.outcomes)], 0)

    def _at(self, designs: Tensor, scores: Sequence[Tensor]) -> Tensor:
        values = [o.scale.to_values(s) for o, s in zip(self.outcomes, scores, strict=True)]
        return self.function(designs, values).nan_to_num(UNDEFINED, UNDEFINED, UNDEFINED)


def propagate(
    function: Callable[[Sequence[Tensor]], Tensor], means: list[Tensor], deviations: list[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """A function's mean over independent normal arguments, and its slope by each."""
    middle = function(means)
    mean, slopes = middle, []
    for at, deviation in enumerate(deviations):
        down, up = (
            function([*means[:at], means[at] + side * deviation, *means[at + 1 :]])
            for side in (-PROBE, PROBE)
        )
        mean = mean + (up + down - 2 * middle) / (2 * PROBE**2)
        slopes.append((up - down) / (2 * PROBE * deviation))
    return mean, slopes


class Aim(NamedTuple):
    """A goal, in terms of columns' positions and fitted outcomes."""

    expression: Expression
    sign: int  # 1 to maximize, -1 to minimize, and 0 to match
    wanted: tuple[float, float] | None  # the range to match
    quantity: Outcome | Formula  # the expression, as a score
    scale: Scale  # of that score
    merit: Predictor  # higher is better
    unit: float  # a deviation of the logged values

    @classmethod
    def of(
        cls,
        expression: Expression,
        sign: int,
        wanted: tuple[float, float] | None,
        outcomes: list[Outcome],
        logged: Tensor,
    ) -> Aim:
        """Some `logged` designs give a formula its scale."""
        leaves = expression.leaves()
        inputs = [leaf.key for leaf in leaves if isinstance(leaf, Variable | HasLabel)]
        used = [leaf.outcome for leaf in leaves if isinstance(leaf, Predicted)]

        def formula(score: Callable[[Tensor], Tensor]) -> Formula:
            def function(designs: Tensor, values: list[Tensor]) -> Tensor:
                return score(evaluate(expression, designs, dict(zip(used, values, strict=True))))

            return Formula(outcomes[0].space, [outcomes[k] for k in used], function, inputs)  # type: ignore[arg-type]

        quantity: Outcome | Formula
        if isinstance(expression, Predicted) and sign in (0, outcomes[used[0]].scale.sign):
            quantity, scale = outcomes[used[0]], outcomes[used[0]].scale
            unit = quantity.validation.baseline_error
        else:
            values = predict(expression, outcomes, logged).numpy()
            values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
            centre, unit = float(values.mean()), float(values.std() or 1)
            scale = Scale.straight(centre, (sign or 1) * unit)
            quantity = formula(lambda value: (sign or 1) * (value - centre) / unit)
        merit = quantity if wanted is None else formula(lambda v: -_distance(v, wanted) / unit)
        return cls(expression, sign, wanted, quantity, scale, merit, unit)

    def of_values(self, designs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """The goal's value where the outcomes, (designs, outcomes), were measured."""
        values = dict(enumerate(torch.from_numpy(outcomes).T))
        return evaluate(self.expression, torch.from_numpy(designs), values).numpy()

    def worth(self, values: Tensor) -> Tensor:
        """In the goal's own units, turned so that more is better."""
        return self.sign * values if self.wanted is None else -_distance(values, self.wanted)


def evaluate(expression: Expression, designs: Tensor, outcomes: dict[int, Tensor]) -> Tensor:
    """On designs, given their outcomes' values."""

    def lookup(leaf: Leaf) -> Values:
        return (
            outcomes[leaf.outcome] if isinstance(leaf, Predicted) else design_value(designs, leaf)
        )

    return expression.evaluate(lookup) + designs.new_zeros(len(designs))


def predict(expression: Expression, outcomes: list[Outcome], designs: Tensor) -> Tensor:
    used = [leaf.outcome for leaf in expression.leaves() if isinstance(leaf, Predicted)]
    values = {k: outcomes[k].scale.to_values(outcomes[k].mean(designs)) for k in used}
    return evaluate(expression, designs, values)


def _distance(values: Tensor, wanted: tuple[float, float]) -> Tensor:
    return (values - values.clamp(*wanted)).abs()
