"""Where the tasks keep what is slow to download or to compute."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
lazy from platformdirs import user_cache_dir

from romo_fast.files import atomic_path


def cache_path(name: str) -> Path:
    """The place of `name` under $ROMO_FAST_CACHE, or else in the user's cache folder."""
    path = Path(os.environ.get("ROMO_FAST_CACHE") or user_cache_dir("romo-fast")) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.absolute()


def cached_array(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The array in the .npy file at `path`, which `compute` fills if it is missing or damaged."""
    with suppress(FileNotFoundError, EOFError, ValueError):
        return np.load(path, allow_pickle=False)
    array = compute()
    with atomic_path(path) as temporary:
        np.save(temporary, array, allow_pickle=False)
    return array
