"""Write demo/log.csv: 600 runs of a made-up reaction.

Its yield is highest with the ligand XPhos, for 8 hours, at 70 °C plus 40 times the moisture.
"""

from pathlib import Path

import numpy as np
import pandas as pd

rng, runs = np.random.default_rng(0), 600
log = pd.DataFrame(
    {
        "run": [f"R{number:04}" for number in range(runs)],
        "substrate": rng.choice(["bromide", "chloride"], runs),
        "moisture": rng.uniform(0, 1, runs).round(2),
        "temp": rng.uniform(60, 120, runs).round(1),
        "hours": rng.integers(1, 25, runs),
        "ligand": rng.choice(["XPhos", "SPhos", "dppf"], runs),
    }
)
missed = ((log["temp"] - 70 - 40 * log["moisture"]) / 30) ** 2 + np.log(log["hours"] / 8) ** 2 / 3
most = log["ligand"].map({"XPhos": 92, "SPhos": 78, "dppf": 55}) - 15 * (
    log["substrate"] == "chloride"
)
log["yield"] = (most * np.exp(-missed) + rng.normal(0, 2, runs)).clip(0).round(1)
Path("demo").mkdir(exist_ok=True)
log.to_csv("demo/log.csv", index=False)
