"""From each older format's contents to the next one's. The model predicts what it did.

Format 1 kept features and scores, and not the logged values. Those are decoded, to six digits; a
score that had been clipped is unknown. It has no record of which designs were measured.
"""

from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from romo_fast.data.columns import LEARNED, Column
from romo_fast.learners.outcome import GROSS
from romo_fast.learners.projection import Projection, fit_projection, no_projection
from romo_fast.learners.quirks import Quirks
from romo_fast.learners.scale import FARTHEST as CLIPPED_SCORE
from romo_fast.learners.scale import Scale
from romo_fast.model.plan import OTHER_SETTINGS
from romo_fast.request.constraints import PER_COLUMN
from romo_fast.space import Space
from romo_fast.space.space import FARTHEST

DIGITS = 6  # within a column's deviation: what float32 kept


def from_format_1(described: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    def group(prefix: str) -> dict[str, Tensor]:
        pairs = ((name.split("/"), tensor) for name, tensor in tensors.items())
        return {name: tensor for (first, name), tensor in pairs if first == prefix}

    schema, settings, pool = described["schema"], dict(described["settings"]), group("pool")
    preset, method = settings.pop("preset"), settings.pop("method")
    settings |= {name: bool(settings[name]) for name in ("standardize", "gaussian_process")}
    classes, blanks, centre, spread = (
        group("space")[name].numpy() for name in ("classes", "gappy", "centre", "scale")
    )
    encoding = Space(classes, blanks, np.zeros(len(classes)), centre, spread, preset == "paper")
    scale, projection = Scale(**described["scale"]), _projection(**group("projection"))
    designs = _designs(encoding, pool["logged"])
    values = _rounded(scale.to_values(pool["labels"].double()).numpy()[:, None])
    values[pool["labels"].abs().numpy() >= CLIPPED_SCORE] = np.nan
    space, generator = Space.fit(designs, classes), torch.Generator().manual_seed(0)

    process, shares = group("process"), pool["blend"]
    unrelated = "steps", "starts", *OTHER_SETTINGS
    networks = {
        "weight": 1.0,
        "encoding": asdict(encoding),
        "projection": projection._asdict(),
        "settings": {name: value for name, value in settings.items() if name not in unrelated}
        | {"method": method, "recipe": preset},
        "weights": group("method"),
        "aggregation": group("aggregation"),
        "shares": shares[:-1] if process else shares,
        "pool": projection(pool["logged"]),
        "labels": pool["labels"],
    } | ({"process": process | {"share": shares[-1]}} if process else {})
    return {
        "columns": schema["columns"],
        "measured": [{"source": schema["target"], "kind": "real"}],
        "ignored": schema["ignored"],
        "missing": schema["missing"],
        "goals": [
            {"direction": "maximize" if scale.sign > 0 else "minimize", "name": schema["target"]}
        ],
        "plan": {"preset": preset, "method": method, "settings": settings},
        "defaults": {"free": tensors["model/free"], "stated": True, "seed": 0},
        "space": asdict(space),
        "gaps": [],
        "switches": [],
        "descriptors": {"columns": [], "tables": []},
        "log": {
            "designs": designs,
            "row_ids": tensors["model/log_rows"],
            "values": values,
            "fingerprints": np.empty(0, np.int64),
            "means": np.empty((0, 1)),
            "pending": designs[:0],
        },
        "projection": fit_projection(
            space.encode(designs), pool["labels"], space, generator
        )._asdict(),
        "outcomes": [
            {
                "encoding": asdict(space),
                "scale": described["scale"],
                "noise": pool["variances"].double(),
                "proven": [float(pool["labels"].quantile(share)) for share in (1 - GROSS, GROSS)],
                "validation": described["validation"],
                "learners": {"format1" if process else "networks": networks},
                "quirks": Quirks.none()._asdict(),
                "failure": {},
            }
        ],
    }


def from_format_2(tree: dict[str, Any]) -> dict[str, Any]:
    """Format 2 kept no brief, so this is one that gives the columns the roles that they had."""
    columns = [Column(**column) for column in tree["columns"]]
    inputs = [column for column in columns if column.kind in LEARNED]
    free = np.asarray(tree["defaults"]["free"])
    ties = {kind: [c.source for c in columns if c.kind == kind] for kind in ("group", "order")}
    roles = {kind: next(iter(names), None) for kind, names in ties.items()} | {
        "outcomes": [column["source"] for column in tree["measured"]],
        "ignore": tree["ignored"],
        "sequences": [column.source for column in columns if column.position == 0],
        "adjust": [c.name for c in compress(inputs, free)] if tree["defaults"]["stated"] else None,
        "fixed": [column.name for column in compress(inputs, ~free)],
    }
    described = zip(tree["descriptors"]["columns"], tree["descriptors"]["tables"], strict=True)
    tables = [
        [inputs[number].source, [inputs[number].levels, table]]
        for number, table in described
        if inputs[number].position is None  # each position kept only its own letters
    ]
    limits: dict[str, list[Any]] = {option: [] for option in PER_COLUMN}
    brief = {"roles": roles, "ranges": [], "descriptors": tables, "limits": limits}
    return tree | {"brief": brief | {"constraints": []}, "units": []}


def _projection(clips: Tensor, centre: Tensor, basis: Tensor, inverse: Tensor) -> Projection:
    plain = no_projection(FARTHEST) if clips else no_projection()
    return plain._replace(centre=centre, basis=basis) if basis.numel() else plain


def _designs(space: Space, features: Tensor) -> np.ndarray:
    designs, blanks = _rounded(space.decode(features)), features[:, space.flags].numpy() > 0.5
    designs[:, space.has_blanks] = np.where(blanks, np.nan, designs[:, space.has_blanks])
    for column in () if space.logits else space.categorical:
        designs[~features[:, space.columns == column].any(1).numpy(), column] = np.nan
    return designs


def _rounded(table: np.ndarray) -> np.ndarray:
    power = 10.0 ** (DIGITS - np.ceil(np.log10(table.std(0).clip(1e-100))))
    return np.rint(table * power) / power
