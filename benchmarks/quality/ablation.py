"""The default less one part at a time, on a few problems of each judge.

python -m benchmarks.quality.ablation [PART ...] [--seeds 2]
"""

import argparse
import logging
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.quality import measured, others, score, trust
from benchmarks.quality.tables import TABLES
from benchmarks.timing import print_header, print_row
from romo_fast.learners import LEARNERS
from romo_fast.model import PRESETS
from romo_fast.optimize import Effort


def without_learner(name: str) -> object:
    return patch.dict(LEARNERS, {n: kind for n, kind in LEARNERS.items() if n != name}, clear=True)


def with_plan(**changes: object) -> object:
    return patch.dict(PRESETS, default=replace(PRESETS["default"], **changes))


PARTS = {
    "nothing": with_plan(),
    **{name: without_learner(name) for name in ("product", "radial", "trees")},
    "quirks": patch("romo_fast.learners.quirks.ON_A_GRID", 0),
    "caution": patch("romo_fast.objectives.cautious.CAUTION", ([0], [0])),
    "undo": patch("romo_fast.optimize.undo.MOST_CHANGES", 0),
    "guard": with_plan(guard=0),
    "starts": with_plan(effort=Effort(starts=0)),
}
COLUMNS = "Tables", "Small plant", "harmed", "Needless moves", "Thin sheet", "Bumps"


def figures(seeds: int) -> list[float]:
    def trusted(name: str) -> dict[str, float]:
        return trust.summary(
            pd.concat(trust.trial(trust.AWKWARD[name](s), s) for s in range(seeds))
        )

    tables = [TABLES[name] for name in ("arylation", "storm", "red")]
    skill = np.mean([measured.improve(t, "romo_fast", s) for t in tables for s in range(seeds)])
    plant, idle = trusted("small_plant"), trusted("idle_columns")
    sheet, bumps = (
        score.measure(make, "romo_fast", seeds)[0]
        for make in (lambda seed: others.sheet(seed, 400, 30, 3), others.bumps)
    )
    return [skill, plant["poor"], plant["harmed"], idle["needless"], sheet, bumps]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print_header("The default, less one part", "Without", *COLUMNS)
    for part in arguments.parts:
        with PARTS[part]:
            print_row(part, *(f"{value:.2f}" for value in figures(arguments.seeds)))
