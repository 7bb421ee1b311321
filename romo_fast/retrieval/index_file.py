"""An index's file: safetensors, with the layout that docs/kernels.md gives.

It holds the rows and nothing that was derived from them, so it suits any processor, and no file
can make the kernels misread memory.
"""

import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FORMAT, VERSION = "romo-fast index", 1
SETTINGS = "similarity", "sigma", "backend", "factory"


def write(
    path: str | os.PathLike[str], rows: np.ndarray, ids: np.ndarray, settings: dict[str, Any]
) -> None:
    from safetensors import SafetensorError  # only on use: the kernels run without it
    from safetensors.numpy import save_file

    from romo_fast.files import atomic_path

    text = json.dumps(settings)
    header = {"format": FORMAT, "version": str(VERSION), "settings": text}
    header["checksum"] = _checksum(text, rows, ids)
    with atomic_path(path) as temporary:
        mode = temporary.stat().st_mode
        try:
            save_file({"rows": rows, "ids": ids}, temporary, header)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        temporary.chmod(mode)  # safetensors leaves a file private


def read[T](path: str | os.PathLike[str], restore: Callable[..., T]) -> T:
    """What restore(rows, ids, settings) makes of the file."""
    from safetensors import SafetensorError, safe_open

    Path(path).open("rb").close()  # for the system's own word on a file that cannot be read
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            if header.get("format") != FORMAT:
                raise ValueError("Index.save did not write it")
            if (version := int(header["version"])) == VERSION:
                return restore(*_checked(header, file.get_tensor("rows"), file.get_tensor("ids")))
    except (SafetensorError, ValueError, TypeError, KeyError, OverflowError) as error:
        raise ValueError(f"{path} is damaged, or is not an index file: {error}") from error
    raise ValueError(
        f"{path} is in version {version} of the index format, but this romo_fast reads version "
        f"{VERSION}: the file needs a newer release, or is damaged"
    )


def _checked(header: dict[str, str], rows: np.ndarray, ids: np.ndarray) -> tuple:
    if header["checksum"] != _checksum(header["settings"], rows, ids):
        raise ValueError("its checksum does not match")
    settings = json.loads(header["settings"])
    if rows.ndim != 2 or not rows.shape[1] or rows.dtype not in (np.float32, np.float64):
        raise ValueError("its rows are not a matrix of float32 or float64")
    if ids.shape != rows.shape[:1] or ids.dtype != np.int64:
        raise ValueError("its rows do not each have an id")
    end = settings["next_id"]
    if type(end) is not int or not 0 < end < 2**62 or (np.diff(ids, 1, 0, -1, end) <= 0).any():
        raise ValueError("its ids are out of order")
    if settings["backend"] == "faiss" and end != len(ids):
        raise ValueError("its ids have gaps, which FAISS's cannot")
    if settings["similarity"] == "rbf" and settings["sigma"] is None:
        raise ValueError("it has no sigma")
    if not isinstance(settings["factory"], str | None):
        raise ValueError("its factory is not text")
    return rows, ids, settings


def _checksum(settings: str, rows: np.ndarray, ids: np.ndarray) -> str:
    return f"{zlib.crc32(ids, zlib.crc32(rows, zlib.crc32(settings.encode()))):08x}"
