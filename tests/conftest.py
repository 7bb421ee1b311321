from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf


@pytest.fixture
def shared_data():
    """The real tables, which are not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real tables are not beside this checkout")
    return folder


def plant_log(rows=300, seed=0):
    """Mixed columns. The yield is highest with ligand B, stirring, 8 hours and 80 + 20 load."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(
        {
            "run_id": [f"{i:05}" for i in range(rows)],
            "load": rng.uniform(0, 1, rows),
            "temp": rng.uniform(60, 120, rows),
            "water": rng.uniform(10, 50, rows),
            "cement": rng.uniform(40, 90, rows),
            "hours": rng.integers(1, 21, rows),
            "speed": rng.choice([0.5, 1.0, 2.5], rows),
            "ligand": rng.choice(["A", "B", "None"], rows),
            "stirred": rng.random(rows) < 0.5,
            "site": "north",
        }
    )
    return log.assign(
        purity=rng.random(rows), **{"yield": true_yield(log) + rng.normal(0, 0.3, rows)}
    )


def true_yield(d):
    missed = ((d["temp"] - 80 - 20 * d["load"]) / 10) ** 2 + ((d["hours"] - 8) / 5) ** 2
    mix = (d["cement"] + d["water"] / 2) / 10
    return mix - missed + 3 * (d["ligand"] == "B") + 2 * d["stirred"] + d["speed"]


@pytest.fixture(scope="session")
def log():
    return plant_log()


@pytest.fixture(scope="session")
def model(log):
    return rf.fit(log, maximize="yield", ignore=["purity"])


def hasty(model):
    """With a short search, for what must hold however well the search does."""
    effort = replace(model.plan.effort, steps=9, starts=8)
    return replace(model, plan=replace(model.plan, effort=effort))


@pytest.fixture
def poor(log):
    return log.nsmallest(6, "yield")


# Settings for tests that need some model, but not a good one.
QUICK = {"epochs": 60, "hidden": (16,), "members": 2, "steps": 15}
