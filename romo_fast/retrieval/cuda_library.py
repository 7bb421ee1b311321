"""Calls the CUDA kernels: a library of plain C functions that some builds put beside the core."""

import ctypes
import struct
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from romo_fast import _core

PATH = Path(_core.__file__).with_name("libromo_cuda.so")


class Gpu:
    """One device. See csrc/cuda/launch.cuh for the calls, and device.cu for the alarm."""

    def __init__(self, device: torch.device) -> None:
        self.device, description = device, (ctypes.c_int64 * 2)()
        self.call("romo_describe", pack(ctypes.addressof(description)))
        self.alarm_address, self.multiprocessors = description
        self.alarm = ctypes.c_uint.from_address(self.alarm_address)

    def call(self, name: str, arguments: bytes) -> None:
        """Queues the function's work on the device's current stream."""
        if error := _call_on(self.device, _function(name), arguments):
            raise RuntimeError(f"CUDA could not run {name} on {self.device}: {error.decode()}")

    def alarmed(self, since: int) -> bool:
        """Waits for the stream. Has any kernel met a bad value since the alarm had this value?"""
        self.call("romo_wait", bytes(8))
        return self.alarm.value != since


@cache
def gpu_of(device: torch.device) -> Gpu:
    return Gpu(device)


def pack(*fields: Tensor | float | None) -> bytes:
    """As a C struct of addresses, doubles and int64. The tensors must outlive the bytes."""
    kinds = "".join("d" if isinstance(field, float) else "q" for field in fields)
    return struct.pack(kinds, *(f.data_ptr() if isinstance(f, Tensor) else f or 0 for f in fields))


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
    function.argtypes = ctypes.c_char_p, ctypes.c_int64, ctypes.c_void_p
    function.restype = ctypes.c_char_p
    return function


def _call_on(device: torch.device, function: Any, arguments: bytes) -> bytes | None:
    # Torch's public forms of these two questions take longer than a small search.
    if device.type != "cuda":
        raise ValueError(f"the kernels run on the CPU and on CUDA, not on {device}")
    stream = torch._C._cuda_getCurrentRawStream(device.index)
    if torch._C._cuda_getDevice() == device.index:
        return function(arguments, len(arguments), stream)
    with torch.cuda.device(device):
        return function(arguments, len(arguments), stream)
