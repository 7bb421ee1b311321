"""Write demo/plant.csv and demo/protein.csv, both made up, for docs/examples.md."""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
Path("demo").mkdir(exist_ok=True)

# A boiler. Less air makes less NOx but more CO, and the best tilt follows the load.
hours = pd.date_range("2026-01-01", periods=400, freq="h")
load, air, tilt = rng.uniform([50, 2, -10], [100, 6, 10], (len(hours), 3)).T
nox = 0.5 * load + 6 * air + 0.1 * (tilt - (load - 75) / 4) ** 2 + rng.normal(0, 1, len(hours))
co = 0.5 + 40 * np.exp(-air) * load / 75 + rng.normal(0, 0.1, len(hours))
plant = pd.DataFrame({"load": load, "air": air, "tilt": tilt, "NOx": nox, "CO": co}).round(1)
plant.set_axis(hours).rename_axis("time").to_csv("demo/plant.csv")

# Variants of a peptide. Each letter at each position adds its own amount to the binding.
LETTERS, PARENT = np.array(list("ADKLSW")), [0, 3, 2, 4, 1, 3, 0, 2]
effects = rng.normal(0, 1, (len(PARENT), len(LETTERS)))
mutated = rng.random((200, len(PARENT))) < 0.35
codes = np.unique(np.where(mutated, rng.integers(6, size=mutated.shape), PARENT), axis=0)
codes = rng.permutation(codes)
binding = effects[np.arange(len(PARENT)), codes].sum(1) + rng.normal(0, 0.2, len(codes))
protein = {"peptide": ["".join(row) for row in LETTERS[codes]], "binding": binding.round(2)}
pd.DataFrame(protein).to_csv("demo/protein.csv", index=False)
