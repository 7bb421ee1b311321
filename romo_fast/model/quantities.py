"""The goals and the further outcomes, each as one number that people read."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from romo_fast.objectives.aims import Aim, predict
from romo_fast.optimize.objective import evaluate
from romo_fast.space.rules import Predicted
lazy from romo_fast.model.model import Model

LONGEST_FORMULA = 40  # characters: a longer one would bury the sentence that it stands in


class Quantity(NamedTuple):
    name: Hashable  # as in the columns romo_predicted_X
    title: str  # with its unit, if that is known
    label: str | None  # whose probability it is
    is_goal: bool
    aim: Aim  # of an outcome that is no goal, more counts as better
    model: Model

    @property
    def learned(self) -> bool:
        """False for a formula of inputs alone."""
        return any(isinstance(leaf, Predicted) for leaf in self.aim.expression.leaves())

    def predict(self, designs: np.ndarray) -> np.ndarray:
        return evaluate(partial(predict, self.aim.expression, self.model.outcomes), designs)

    def worth(self, values: np.ndarray) -> np.ndarray:
        return self.aim.worth(torch.from_numpy(values)).numpy()


def quantities_of(model: Model) -> list[Quantity]:
    """The goals, then the other outcomes."""

    def quantity(name: Hashable, aim: Aim, is_goal: bool) -> Quantity:
        source, label = name, None
        if isinstance(aim.expression, Predicted):
            source, label = model.schema.predicted[aim.expression.outcome]
        title = model.schema.title(source)
        if source not in model.schema.names and len(title) > LONGEST_FORMULA:
            place = [goal.name for goal in model.goals].index(name) + 1
            title = f"Goal {place}" if model.goals[1:] else "Goal"
        if label is not None:
            title = f"chance of {title}" + f" = {label}" * (label != "True")
        return Quantity(name, title, label, is_goal, aim, model)

    found = [quantity(g.name, aim, True) for g, aim in zip(model.goals, model.aims, strict=True)]
    for number, ((name, label), outcome) in enumerate(
        zip(model.schema.predicted, model.outcomes, strict=True)
    ):
        if all(Predicted(number) != aim.expression for aim in model.aims):
            unit = outcome.validation.baseline_error
            aim = Aim(Predicted(number), 1, None, outcome, outcome.scale, outcome, unit)
            found.append(
                quantity(name if label in (None, "True") else f"{name}={label}", aim, False)
            )
    return found
