"""From a preset, a method and some settings to the parts that a model is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from romo_fast.checks import check_numbers, check_switches
from romo_fast.learners import LEARNERS, Predictor
from romo_fast.learners.process import Process
from romo_fast.learners.scale import Scale
from romo_fast.methods import METHODS, PAPER, Settings
from romo_fast.objectives.cautious import cautious, plain
from romo_fast.optimize import Effort, Objective
from romo_fast.space import Region

AUTO = "auto"
NETWORK_SETTINGS = [f.name for f in fields(Settings) if f.name not in ("method", "recipe", "step")]
SEARCH_SETTINGS = [f.name for f in fields(Effort)]
OTHER_SETTINGS = ["guard", "gaussian_process"]


@dataclass(frozen=True)
class Plan:
    preset: str
    objective: Callable[[Predictor, Region], Objective]
    scale_of: Callable[[np.ndarray, int], Scale]
    networks: Settings | None  # None unless a method is named, or implied
    effort: Effort
    guard: float  # scales the charges for leaving the logged rows
    gaussian_process: bool | None = None  # by default, only where no method is named
    as_published: bool = False  # one plain ascent, whose answer stands whatever it gains
    settings: dict[str, Any] = field(default_factory=dict)  # as the user gave them

    def __post_init__(self) -> None:
        check_numbers(self, float, 0, 1e12, "guard")
        if self.gaussian_process is not None:
            check_switches(self, "gaussian_process")

    @property
    def method(self) -> str:
        return self.networks.method if self.networks else AUTO

    @property
    def learners(self) -> list[str]:
        processes = [name for name, kind in LEARNERS.items() if issubclass(kind, Process)]
        if self.networks:
            return ["networks", *(processes if self.gaussian_process else [])]
        return [
            name for name in LEARNERS if name not in processes or self.gaussian_process is not False
        ]


PRESETS = {
    "default": Plan("default", cautious, Scale.robust, None, Effort(), guard=1.0),
    "paper": Plan("paper", plain, Scale.plain, PAPER, Effort(0.05, 50, 0), 0.0, as_published=True),
}


def plan_for(preset: str = "default", method: str = AUTO, **settings: Any) -> Plan:
    """A network's setting, with no method, means ROMO."""
    if preset not in PRESETS:
        raise ValueError(f"preset must be one of {list(PRESETS)}, not {preset!r}")
    if method != AUTO and method not in METHODS:
        raise ValueError(f"method must be one of {[AUTO, *METHODS]}, not {method!r}")
    names = NETWORK_SETTINGS + SEARCH_SETTINGS + OTHER_SETTINGS
    if unknown := [name for name in settings if name not in names]:
        raise ValueError(f"There is no setting {unknown[0]!r}. The settings are {names}.")
    of_networks, of_search, others = (
        {name: settings[name] for name in group if name in settings}
        for group in (NETWORK_SETTINGS, SEARCH_SETTINGS, OTHER_SETTINGS)
    )
    plan = replace(PRESETS[preset], effort=replace(PRESETS[preset].effort, **of_search), **others)
    if method != AUTO or of_networks or plan.networks:
        named: dict[str, Any] = {} if method == AUTO else {"method": method}
        networks = replace(
            plan.networks or Settings(), step=plan.effort.step, **named | of_networks
        )
        plan = replace(plan, networks=networks)
        if not networks.standardize:
            plan = replace(plan, scale_of=lambda values, sign: Scale.straight(0, sign or 1))
    alone = not (plan.guard or plan.effort.starts or plan.gaussian_process)
    return replace(plan, as_published=plan.as_published and alone, settings=settings)
