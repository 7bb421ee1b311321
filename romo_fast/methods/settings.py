"""The networks' settings."""

import math
from dataclasses import dataclass

from romo_fast.checks import check_numbers, check_switches
from romo_fast.methods.recipes import PUBLISHED, ROBUST, Recipe
from romo_fast.retrieval.ridge_op import NORMALIZATIONS

WIDEST_LAYER = 2**14
LEAST_TRAINING_SHARE = 0.1


@dataclass(frozen=True)
class Settings:
    """Where a setting is None, it is chosen from the data."""

    method: str = "romo"
    recipe: Recipe = ROBUST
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
    step: float = 0.25  # of the ascents within COMs' and IOM's training

    def __post_init__(self) -> None:
        check_numbers(self, int, 1, math.inf, "epochs", "batch")
        check_numbers(self, int, 1, 1024, "k", "members")
        check_numbers(self, float, 1e-12, 1e12, "ridge", "learning_rate", "step")
        check_numbers(self, float, 0, 1e12, "gamma", "alignment", "tau")
        check_numbers(self, float, 0, 1, "beta", "valid_share", "pool_share")
        check_switches(self, "standardize")
        if self.normalize not in NORMALIZATIONS:
            raise ValueError(f"normalize must be one of {NORMALIZATIONS}, not {self.normalize!r}")
        sizes = tuple(self.hidden) if isinstance(self.hidden, tuple | list) else (self.hidden,)
        if not all(isinstance(size, int) and 0 < size <= WIDEST_LAYER for size in sizes):
            raise ValueError(
                f"hidden must list layer sizes up to {WIDEST_LAYER}, not {self.hidden!r}"
            )
        object.__setattr__(self, "hidden", sizes)
        if round((1 - self.valid_share) * (1 - self.pool_share), 9) < LEAST_TRAINING_SHARE:
            raise ValueError(
                "valid_share and pool_share must leave a tenth of the rows to train on"
            )


# With the authors' sizes for Hartmann. Each task overrides what differs.
PAPER = Settings(
    recipe=PUBLISHED,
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
    step=0.05,
)
