"""Calls the CUDA kernels: a library of plain C functions that some builds put beside the core."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from romo_fast import _core

PATH = Path(_core.__file__).with_name("libromo_cuda.so")


def launch(name: str, device: torch.device, *arguments: Tensor | float | None) -> None:
    """Queue a function of csrc/cuda on the device's current stream, which is its last argument."""
    function = _function(name)
    converted = [_as_c(argument, device) for argument in arguments]
    with _current_stream(device) as stream:
        error = function(*converted, ctypes.c_void_p(stream))
    if error:
        raise RuntimeError(f"CUDA could not launch {name} on {device}: {error.decode()}")


def refuse_non_finite(values: Tensor, name: str, used: Tensor | None = None) -> None:
    """Raises as the CPU kernels do, for any row or only the `used` ones. The host waits."""
    rows = values if used is None else values[used]
    if not (finite := rows.float().isfinite()).all():
        row = int((~finite).nonzero()[0, 0])
        raise ValueError(
            f"row {row if used is None else int(used[row])} of the {name} holds NaN or infinity "
            "(or a value too large for float32)"
        )


@cache
def _function(name: str) -> Any:
    if not PATH.exists():
        raise ValueError(
            "this build of romo_fast has no CUDA kernels: move the tensors to the CPU, or install "
            "nvcc and run `pip install . -C cmake.define.ROMO_CUDA=ON` in the source folder"
        )
    function = ctypes.CDLL(str(PATH))[name]
    function.restype = ctypes.c_char_p
    return function


@contextmanager
def _current_stream(device: torch.device) -> Iterator[int]:
    if device.type != "cuda":
        raise ValueError(f"the kernels run on the CPU and on CUDA, not on {device}")
    with torch.cuda.device(device):
        yield torch.cuda.current_stream().cuda_stream


def _as_c(argument: Tensor | float | None, device: torch.device) -> Any:
    if isinstance(argument, Tensor):
        if argument.device != device:
            raise ValueError(
                f"tensors are on both {device} and {argument.device}: move them to one"
            )
        if not argument.is_contiguous():
            raise ValueError("the kernels need contiguous tensors")
        return ctypes.c_void_p(argument.data_ptr())
    if argument is None:
        return None
    return ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int64(argument)
