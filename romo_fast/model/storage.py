"""The model file: safetensors, whose metadata holds a format version, JSON and a checksum.

docs/model-file.md gives the schema, and a test holds the two together.
"""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from romo_fast.data.columns import Column, as_text
from romo_fast.data.schema import Roles, Schema
from romo_fast.files import AnyPath, atomic_path
from romo_fast.learners import LEARNERS, Blend
from romo_fast.learners.blend import NEVER_FITTED
from romo_fast.learners.descriptors import Descriptors
from romo_fast.learners.outcome import Outcome
from romo_fast.learners.projection import Projection
from romo_fast.learners.quirks import Quirks
from romo_fast.learners.scale import Scale
from romo_fast.learners.validation import Validation
from romo_fast.methods import METHODS
from romo_fast.methods.device import CPU, working_on
from romo_fast.model.logged import Logged
from romo_fast.model.migration import from_format_1, from_format_2
from romo_fast.model.plan import AUTO, PRESETS, plan_for
from romo_fast.request.brief import LISTS, Brief, with_lists
from romo_fast.request.constraints import PER_COLUMN, Request
from romo_fast.request.goals import Goal
from romo_fast.space import Habits, Space
from romo_fast.space.habits import Gap, Switch
lazy from romo_fast.model.model import Model

FORMAT = 3
ARRAY = "$array"  # in the JSON, {ARRAY: name} stands for the tensor of that name
TABLES: dict[str, dict[str, Any]] = {"method": METHODS, "learner": LEARNERS, "preset": PRESETS}

type Tree = dict[str, Any]
type OwnParts = dict[tuple[str, str], Any]


class RefusalError(ValueError):
    """Of a file that is whole."""


def write(model: Model, path: AnyPath) -> None:
    data = to_bytes(model)
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def read(path: AnyPath, device: torch.device) -> dict[str, Any]:
    """A `Model`'s fields."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file {path}.")
    try:
        return from_bytes(Path(path).read_bytes(), device)
    except RefusalError as error:
        raise RefusalError(f"{path} {error}.") from None
    except torch.OutOfMemoryError, torch.AcceleratorError:  # the GPU's fault, not the file's
        raise
    except (
        safetensors.SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
        ArithmeticError,
        AttributeError,
    ) as error:
        raise ValueError(
            f"{path} is not a romo_fast model, or it is cut short or corrupt."
        ) from error


def to_bytes(model: Model) -> bytes:
    text, tensors = _contents(model)
    metadata = {"romo_fast": str(FORMAT), "json": text, "sha256": checksum(text, tensors)}
    return safetensors.torch.save(tensors, metadata)


def digest(model: Model) -> str:
    """The checksum that its file would have."""
    return checksum(*_contents(model))


def _contents(model: Model) -> tuple[str, dict[str, Tensor]]:
    tensors: dict[str, Tensor] = {}
    return json.dumps(_without_arrays(described(model), "", tensors), default=_plain), tensors


def from_bytes(data: bytes, device: torch.device) -> dict[str, Any]:
    metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
    if (version := int(metadata["romo_fast"])) > FORMAT:
        raise RefusalError(f"has format {version}, newer than {FORMAT}. Upgrade romo_fast")
    with working_on(CPU):
        tensors = {name: tensor.clone() for name, tensor in safetensors.torch.load(data).items()}
        if metadata["sha256"] != checksum(metadata["json"], tensors):
            raise ValueError("The checksum does not match.")
        tree = json.loads(
            metadata["json"],
            object_hook=lambda node: tensors[node[ARRAY]] if ARRAY in node else node,
        )
        tree = from_format_1(tree, tensors) if version == 1 else tree
        return _assembled(from_format_2(tree) if version in (1, 2) else tree, device)


def own_parts(model: Model) -> OwnParts:
    """The model's entries in the tables that users may add to, which another process may lack."""
    names = _needed(described(model))
    return {
        (kind, name): TABLES[kind][name]
        for kind, name in names
        if kind != "preset" or name not in ("default", "paper")
    }


def register(parts: OwnParts) -> None:
    for (kind, name), part in parts.items():
        TABLES[kind].setdefault(name, part)


def described(model: Model) -> Tree:
    schema, plan = model.schema, model.plan
    return {
        "columns": [asdict(column) for column in schema.columns],
        "measured": [asdict(column) for column in schema.outcomes],
        "ignored": schema.ignored,
        "missing": schema.missing,
        "units": [list(pair) for pair in schema.units.items()],
        "goals": [goal._asdict() for goal in model.goals],
        "plan": {"preset": plan.preset, "method": plan.method, "settings": plan.settings},
        "defaults": {"free": model.free, "stated": model.stated, "seed": model.seed},
        "brief": _described_brief(model.brief),
        "space": asdict(model.space),
        "gaps": [gap._asdict() for gap in model.habits.gaps],
        "switches": [switch._asdict() for switch in model.habits.switches],
        "descriptors": model.outcomes[0].descriptors._asdict(),
        "log": vars(model.logged),
        "projection": model.projection._asdict(),
        "outcomes": [
            {
                "encoding": asdict(outcome.blend.space),
                "scale": asdict(outcome.scale),
                "noise": outcome.noise,
                "proven": outcome.proven,
                "validation": asdict(outcome.validation),
                "learners": outcome.blend.stored(),
                "quirks": outcome.quirks._asdict(),
                "failure": outcome.failure.stored() if outcome.failure else {},
            }
            for outcome in model.outcomes
        ],
    }


def _assembled(tree: Tree, device: torch.device) -> dict[str, Any]:
    for kind, name in _needed(tree):
        if name not in TABLES[kind]:
            home = {"method": "methods.METHODS", "learner": "learners.LEARNERS"}.get(
                kind, "model.PRESETS"
            )
            raise RefusalError(f"needs the {kind} {name!r}. Add it to romo_fast.{home} first")
    space, descriptors = Space.restored(tree["space"]), Descriptors(**tree["descriptors"])

    def columns(stored: list[Tree]) -> list[Column]:
        return [Column(**column | {"source": _name(column["source"])}) for column in stored]

    def outcome(stored: Tree) -> Outcome:
        encoding = Space.restored(stored["encoding"])
        blend = Blend.restore(encoding, stored["learners"], device)
        failure = Blend.restore(encoding, stored["failure"], device) if stored["failure"] else None
        rest = (
            Scale(**stored["scale"]),
            stored["noise"],
            stored["proven"],
            Validation(**stored["validation"]),
        )
        return Outcome(space, descriptors, blend, Quirks(**stored["quirks"]), failure, *rest)

    ignored, plan = [_name(name) for name in tree["ignored"]], tree["plan"]
    units = {_name(name): unit for name, unit in tree["units"]}
    return tree["defaults"] | {
        "free": np.asarray(tree["defaults"]["free"]),
        "schema": Schema(
            columns(tree["measured"]), ignored, columns(tree["columns"]), tree["missing"], units
        ),
        "goals": [Goal(**goal | {"name": _name(goal["name"])}) for goal in tree["goals"]],
        "brief": _brief(tree["brief"]),
        "space": space,
        "habits": Habits(
            [Gap(**gap) for gap in tree["gaps"]], [Switch(**s) for s in tree["switches"]]
        ),
        "logged": Logged(**{name: np.asarray(array) for name, array in tree["log"].items()}),
        "projection": Projection(**tree["projection"]),
        "outcomes": [outcome(stored) for stored in tree["outcomes"]],
        "plan": plan_for(plan["preset"], plan["method"], **plan["settings"]),
        "device": device,
    }


def _described_brief(brief: Brief) -> Tree:
    """What is given by column is a list of pairs, since JSON's keys can only be text."""

    def pairs(given: Any) -> list[list[Any]]:
        return [list(pair) for pair in given.items()]

    tables = {
        name: [as_text(table.index.to_series()).tolist(), table.to_numpy(copy=True)]
        for name, table in (brief.descriptors or {}).items()
    }
    return {
        "roles": {role: getattr(brief.roles, role) for role in (*LISTS, "group", "order")},
        "ranges": pairs(brief.ranges or {}),
        "descriptors": pairs(tables),
        "limits": {option: pairs(brief.limits.by_column(option)) for option in PER_COLUMN},
        "constraints": brief.limits.constraints,
    }


def _brief(stored: Tree) -> Brief:
    def by_name(pairs: list[list[Any]]) -> dict[Any, Any]:
        return {_name(name): value for name, value in pairs}

    tables = {
        name: pd.DataFrame(np.asarray(numbers), labels)
        for name, (labels, numbers) in by_name(stored["descriptors"]).items()
    }
    limits: Any = {option: by_name(stored["limits"][option]) for option in PER_COLUMN}
    return Brief(
        with_lists(Roles(**{role: _name(names) for role, names in stored["roles"].items()})),
        by_name(stored["ranges"]),
        tables,
        Request(**limits, constraints=stored["constraints"]),
    )


def _needed(tree: Tree) -> list[tuple[str, str]]:
    blends = [outcome[part] for outcome in tree["outcomes"] for part in ("learners", "failure")]
    learners = [("learner", name) for blend in blends for name in blend if name not in NEVER_FITTED]
    method = [("method", tree["plan"]["method"])] * (tree["plan"]["method"] != AUTO)
    return [("preset", tree["plan"]["preset"]), *method, *learners]


def _name(stored: Any) -> Any:
    """JSON holds a tuple, such as a MultiIndex's label, as a list."""
    return tuple(map(_name, stored)) if isinstance(stored, list) else stored


def _without_arrays(node: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    """Moves them to `tensors`, each under its path."""
    if isinstance(node, np.ndarray | Tensor):
        tensor = torch.from_numpy(node) if isinstance(node, np.ndarray) else node.detach().cpu()
        tensors[path[1:]] = tensor.clone(memory_format=torch.contiguous_format)
        return {ARRAY: path[1:]}
    if isinstance(node, dict):
        return {key: _without_arrays(part, f"{path}/{key}", tensors) for key, part in node.items()}
    if isinstance(node, list):
        return [_without_arrays(part, f"{path}/{at}", tensors) for at, part in enumerate(node)]
    return node


def checksum(text: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise ValueError(f"Cannot save {value!r}: names and levels must be text or numbers.")
    return value.item()
