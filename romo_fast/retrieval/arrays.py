"""Brings whatever callers pass to the contiguous float32 and int64 that the kernels read."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

_FLOAT32 = np.dtype(np.float32)


def float_array(values: Any, name: str) -> np.ndarray:
    if type(values) is not np.ndarray and isinstance(values, Tensor):  # the first test is quicker
        values = float_tensor(values, name).numpy(force=True)
    if type(values) is np.ndarray and values.dtype is _FLOAT32:
        return values if values.flags.c_contiguous and values.flags.aligned else values.copy()
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
    with np.errstate(over="ignore"):  # the kernels report the row that became infinite
        return values.astype(np.float32, order="C")


def float_tensor(values: Any, name: str) -> Tensor:
    if not isinstance(values, Tensor):
        return _wrap(float_array(values, name))
    if values.dtype is not torch.float32:
        if values.is_complex():
            raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
        values = values.float()
    return values.contiguous()


def id_tensor(values: Any, name: str) -> Tensor:
    if not isinstance(values, Tensor):
        values = np.asarray(values)
        if values.size and values.dtype.kind not in "iu":
            raise TypeError(f"{name} must hold integers, not {values.dtype}")
        return _wrap(values.astype(np.int64, order="C"))
    if values.dtype is not torch.int64:
        if values.is_floating_point() or values.is_complex() or values.dtype is torch.bool:
            raise TypeError(f"{name} must hold integers, not {values.dtype}")
        values = values.long()
    return values.contiguous()


def _wrap(array: np.ndarray) -> Tensor:
    # Torch warns of read-only memory, and refuses a negative stride even along a single row.
    plain = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy(array if plain else array.copy())
