"""What a model says of the designs that a search found."""

from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.target import TargetScale
from romo_fast.methods import Surrogate
from romo_fast.space import Region, Space

EVIDENCE_ROWS = 5
DOUBT = 0.5  # the share of its uncertainty that a credible gain must exceed


def credibly_better(
    surrogate: Surrogate, space: Space, own: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Per row: whether the members' mean gain outweighs the reasons to doubt it."""
    x = space.encode(own)
    before, after = surrogate.predict(x), surrogate.assess(space.encode(new))
    gains = after.members - before
    # A logged row that scored more than the model expects may really be that good.
    measured = surrogate.memory.own_labels(surrogate.projection(x))
    underrated = (measured - before.mean(0)).nan_to_num().relu()
    doubt = gains.std(0, correction=0) + DOUBT * (after.deviation + underrated)
    return (gains.mean(0) > doubt).numpy(force=True)


def verdicts(
    surrogate: Surrogate,
    space: Space,
    scale: TargetScale,
    log_rows: np.ndarray,
    region: Region,
    designs: np.ndarray,
) -> dict[str, Any]:
    """The result's columns, for one design per row of the region."""
    x = space.encode(designs)
    members, deviation, support, others = (part.numpy(force=True) for part in surrogate.assess(x))
    labels = members.mean(0)
    before = surrogate.predict(space.encode(region.own)).numpy(force=True).mean(0)
    gain = (scale.to_target(labels) - scale.to_target(before)) * scale.sign
    unchanged = (designs == region.own)[:, region.free].all(1)
    gain[unchanged] = 0
    # The model can only stand in for a missing setting if the log had such gaps.
    missing = np.isnan(region.own[:, region.free])
    gain[missing.all(1) | (missing & ~space.gappy[region.free]).any(1)] = np.nan
    # If a suggestion was itself logged, that row is its best evidence.
    nearest = surrogate.memory.index.search(surrogate.projection(x), others.shape[1])[1]
    evidence = np.where(unchanged[:, None], others, nearest.numpy(force=True))
    high, low = scale.to_target(labels + deviation), scale.to_target(labels - deviation)
    unseen = ((designs < 0) & (space.classes > 0)).any(1)
    cited = log_rows[evidence[:, :EVIDENCE_ROWS]].tolist()
    return {
        "romo_predicted": scale.to_target(labels),
        "romo_gain": gain,
        "romo_uncertainty": abs(high - low) / 2,
        "romo_support": np.where(unseen, 0, support.astype(float)),
        "romo_evidence": pd.array([" ".join(map(str, rows)) for rows in cited], dtype="str"),
    }
