"""The model file: safetensors, whose metadata holds a format version, JSON and a checksum."""

import hashlib
import json
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from romo_fast.data.columns import Column
from romo_fast.data.schema import Schema
from romo_fast.data.target import TargetScale
from romo_fast.files import AnyPath, atomic_path
from romo_fast.methods import METHODS, Settings, Surrogate
from romo_fast.methods.device import seeded
from romo_fast.methods.gaussian_process import GaussianProcess
from romo_fast.methods.memory import aggregation_for
from romo_fast.methods.projection import Projection
from romo_fast.methods.settings import SWITCHES
from romo_fast.model.validation import Validation
from romo_fast.space import Space

FORMAT = 1
_SPARE_WEIGHTS = 2**24  # a user's own method need not build the networks that `hidden` lists
_POOL = "blend", "logged", "labels", "variances"
_SPACE = "classes", "gappy", "centre", "scale"


def write(parts: dict[str, Any], path: AnyPath) -> None:
    """Save a `Model`'s fields."""
    surrogate: Surrogate = parts["surrogate"]
    groups = {
        "model": {name: parts[name] for name in ("free", "log_rows")},
        "space": {name: getattr(parts["space"], name) for name in _SPACE},
        "pool": {name: getattr(surrogate, name) for name in _POOL},
        "projection": surrogate.projection._asdict(),
        "process": surrogate.process._asdict() if surrogate.process else {},
        "method": surrogate.method.state_dict(),
        "aggregation": surrogate.aggregation.state_dict(),
    }
    tensors = {
        f"{group}/{name}": torch.as_tensor(value, device="cpu").clone(
            memory_format=torch.contiguous_format
        )
        for group, values in groups.items()
        for name, value in values.items()
    }
    described = {name: asdict(parts[name]) for name in ("schema", "scale", "validation")}
    text = json.dumps(described | {"settings": asdict(surrogate.settings)}, default=_plain)
    metadata = {"romo_fast": str(FORMAT), "json": text, "sha256": _checksum(text, tensors)}
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def read(path: AnyPath) -> dict[str, Any]:
    """A `Model`'s fields, on the default device."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file {path}.")
    problem = "is not a romo_fast model, or it is cut short or corrupt"
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            version = int(metadata["romo_fast"])
            tensors = {name: file.get_tensor(name).clone() for name in names if version <= FORMAT}
        if version > FORMAT:
            problem = f"has format {version}, newer than {FORMAT}. Upgrade romo_fast"
        elif version == FORMAT and metadata["sha256"] == _checksum(metadata["json"], tensors):
            described = json.loads(metadata["json"])
            if (method := described["settings"]["method"]) in METHODS:
                return _assemble(described, tensors)
            problem = f"needs the method {method!r}. Add it to romo_fast.methods.METHODS first"
    except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} {problem}.") from error
    raise ValueError(f"{path} {problem}.")


def _assemble(described: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    def group(prefix: str) -> dict[str, Any]:
        pairs = ((name.split("/"), tensor) for name, tensor in tensors.items())
        return {name: torch.as_tensor(tensor) for (first, name), tensor in pairs if first == prefix}

    def arrays(prefix: str) -> dict[str, Any]:
        return {name: tensor.numpy(force=True) for name, tensor in group(prefix).items()}

    stored = described["settings"]  # whose switches may be of any type, in format 1
    settings = Settings(**stored | {name: bool(stored[name]) for name in SWITCHES})
    projection = Projection(**group("projection"))._replace(clips=bool(tensors["projection/clips"]))
    width, generator = projection(group("pool")["logged"][:1]).shape[1], seeded(0)
    weights = (settings.members or 1) * sum(a * b for a, b in pairwise((width, *settings.hidden)))
    if weights > _SPARE_WEIGHTS + sum(tensor.numel() for tensor in tensors.values()):
        raise ValueError("The settings describe networks larger than the file.")
    method = METHODS[settings.method](torch.ones(width), settings, generator)
    aggregation = aggregation_for(settings, width, generator)
    for name, module in (("method", method), ("aggregation", aggregation)):
        module.requires_grad_(False).load_state_dict(group(name))
    process = GaussianProcess(**group("process")) if group("process") else None
    return arrays("model") | {
        "schema": _schema(**described["schema"]),
        "space": Space(**arrays("space"), logits=settings.paper),
        "scale": TargetScale(**described["scale"]),
        "surrogate": Surrogate(settings, projection, method, aggregation, process, **group("pool")),
        "validation": Validation(**described["validation"]),
    }


def _schema(target: Any, ignored: list[Any], columns: list[Any], missing: list[float]) -> Schema:
    def name(stored: Any) -> Any:  # JSON holds a tuple, such as a MultiIndex's label, as a list
        return tuple(map(name, stored)) if isinstance(stored, list) else stored

    kept = [Column(**column | {"source": name(column["source"])}) for column in columns]
    return Schema(name(target), list(map(name, ignored)), kept, missing)


def _checksum(text: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise ValueError(f"Cannot save the column name {value!r}: names must be text or numbers.")
    return value.item()
