"""Everything that can be set, and the two presets."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from romo_fast.retrieval.ridge_op import NORMALIZATIONS


@dataclass(frozen=True)
class Settings:
    """The default preset. Where a setting is None, it is chosen from the data."""

    method: str = "romo"
    preset: str = "default"
    standardize: bool = True
    # Retrieval and aggregation.
    k: int = 10
    similarity: str = "rbf"
    ridge: float | None = None  # λ
    normalize: str = "affine"
    gamma: float = 2.0
    # Eq. 10. An alignment of 1/4 makes the loss the mean of f's and g's own errors.
    beta: float | None = None
    alignment: float = 0.25
    tau: float = 0.01
    # Training.
    hidden: tuple[int, ...] = (64, 64, 64)
    members: int | None = None  # each holds out another fold of the rows
    epochs: int | None = None
    batch: int = 256
    learning_rate: float = 0.03
    valid_share: float = 0.2  # of the rows outside the pool, if there is only one member
    pool_share: float = 0.0  # set aside for retrieval; at 0, a row retrieves from all the others
    gaussian_process: bool = True
    # Search.
    step: float = 0.25
    steps: int = 60
    starts: int = 32  # retrieved rows to start from, beside the row itself
    guard: float = 1.0

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    def __post_init__(self) -> None:
        for name, (kind, low, high) in _RANGES.items():
            if isinstance(value := getattr(self, name), np.generic):
                value = value.item()
            if value is None and getattr(Settings, name) is None:
                continue
            if type(value) not in (int, kind) or not low <= value <= high:
                what = "a whole number" if kind is int else "a number"
                raise ValueError(f"{name} must be {what} from {low} to {high}, not {value!r}")
            object.__setattr__(self, name, kind(value))
        for name in SWITCHES:
            if (value := getattr(self, name)) not in (True, False):
                raise ValueError(f"{name} must be true or false, not {value!r}")
        if self.normalize not in NORMALIZATIONS:
            raise ValueError(f"normalize must be one of {NORMALIZATIONS}, not {self.normalize!r}")
        sizes = tuple(self.hidden) if isinstance(self.hidden, tuple | list) else (self.hidden,)
        if not all(isinstance(size, int) and 0 < size <= 2**14 for size in sizes):
            raise ValueError(f"hidden must list layer sizes up to 16384, not {self.hidden!r}")
        object.__setattr__(self, "hidden", sizes)
        if round((1 - self.valid_share) * (1 - self.pool_share), 9) < 0.1:
            raise ValueError(
                "valid_share and pool_share must leave a tenth of the rows to train on"
            )


SWITCHES = "standardize", "gaussian_process"
_RANGES: dict[str, tuple[type, float, float]] = {
    **dict.fromkeys(["epochs", "batch", "steps"], (int, 1, math.inf)),
    **dict.fromkeys(["k", "members"], (int, 1, 1024)),
    **dict.fromkeys(["ridge", "learning_rate", "step"], (float, 1e-12, 1e12)),
    **dict.fromkeys(["gamma", "alignment", "tau", "guard"], (float, 0, 1e12)),
    **dict.fromkeys(["beta", "valid_share", "pool_share"], (float, 0, 1)),
    "starts": (int, 0, 1024),
}

PRESETS = {
    "default": Settings(),
    # The paper's method, with the authors' sizes for Hartmann. Each task overrides what differs.
    "paper": Settings(
        preset="paper",
        ridge=0.1,
        normalize="sum",
        beta=0.5,
        alignment=4.0,
        hidden=(128,) * 4,
        members=1,
        epochs=200,
        batch=2048,
        learning_rate=3e-4,
        valid_share=2 / 7,
        pool_share=0.3,
        gaussian_process=False,
        step=0.05,
        steps=50,
        starts=0,
        guard=0.0,
    ),
}


def settings_for(preset: str = "default", **changes: Any) -> Settings:
    if preset not in PRESETS:
        raise ValueError(f"preset must be one of {list(PRESETS)}, not {preset!r}")
    names = [field.name for field in fields(Settings)]
    if unknown := [name for name in changes if name not in names]:
        raise ValueError(f"There is no setting {unknown[0]!r}. The settings are {names[2:]}.")
    return replace(PRESETS[preset], **changes)
