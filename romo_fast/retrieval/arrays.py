"""Brings whatever callers pass to the contiguous floats and int64 that the kernels read."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from romo_fast.retrieval import forks

_FLOAT32 = np.dtype(np.float32)
_NUMPY_FLOATS = torch.float16, torch.float32, torch.float64


def real_array(values: Any, name: str) -> np.ndarray:
    """Any real dtype and layout. It starts none of torch's threads, which a fork may have lost."""
    if isinstance(values, Tensor):
        if values.is_floating_point() and values.dtype not in _NUMPY_FLOATS:
            with forks.serial_if_forked():
                values = values.float()
        values = values.numpy(force=True)
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
    return values


def float_array(values: Any, name: str) -> np.ndarray:
    """Contiguous float32, or float64 for a dtype that float32 cannot hold."""
    if type(values) is not np.ndarray or values.dtype is not _FLOAT32:
        values = real_array(values, name)
        dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
        with np.errstate(over="ignore"):  # the kernels report the row that became infinite
            values = values.astype(dtype, order="C", copy=False)
    flags = values.flags
    return values if flags.c_contiguous and flags.aligned else values.copy()


def real_tensor(values: Any, name: str) -> Tensor:
    if not isinstance(values, Tensor):
        values = real_array(values, name)
        dtype = values.dtype.newbyteorder("=") if values.itemsize <= 8 else np.float64
        return _wrap(np.require(values, dtype, "A"))
    if values.is_complex():
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
    return values


def float_dtype(values: Tensor) -> torch.dtype:
    """Its own if it is floating, and otherwise the narrowest that the kernels can hold it in."""
    if values.is_floating_point():
        return values.dtype
    return torch.float32 if values.dtype.itemsize <= 2 else torch.float64


def float_tensor(values: Any, name: str, device: torch.device) -> Tensor:
    """As `float_array`, on that device."""
    if not (isinstance(values, Tensor) and values.dtype is torch.float32):
        values = real_tensor(values, name)
        values = values.to(torch.promote_types(float_dtype(values), torch.float32))
    if values.requires_grad:
        values = values.detach()
    return (values if values.device == device else values.to(device)).contiguous()


def id_array(values: Any, name: str) -> np.ndarray:
    values = real_array(values, name) if isinstance(values, Tensor) else np.asarray(values)
    if values.size and values.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {values.dtype}")
    return values.astype(np.int64, order="C")


def mask(values: Any, name: str, length: int, device: torch.device | None) -> Any:
    """A tensor on the device, or without one an array."""
    values = real_tensor(values, name).to(device) if device else real_array(values, name)
    if values.dtype != (torch.bool if device else np.bool_):
        raise TypeError(f"{name} must hold a boolean for each id, not {values.dtype}")
    if values.shape != (length,):
        raise ValueError(
            f"{name} must hold a boolean for each of the {length} ids, removed ones included, "
            f"but its shape is {tuple(values.shape)}"
        )
    return values


def id_tensor(values: Any, name: str) -> Tensor:
    if not isinstance(values, Tensor):
        return _wrap(id_array(values, name))
    if values.dtype is not torch.int64:
        if values.is_floating_point() or values.is_complex() or values.dtype is torch.bool:
            raise TypeError(f"{name} must hold integers, not {values.dtype}")
        values = values.long()
    return values.contiguous()


def _wrap(array: np.ndarray) -> Tensor:
    # Torch warns of read-only memory, and refuses a negative stride even along a single row.
    plain = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy(array if plain else array.copy())
