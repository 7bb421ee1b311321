"""Loads the compiled core, lends it torch's threads and picks its instruction set."""

import ctypes
import os

import torch

from romo_fast import _core as core
from romo_fast.retrieval import cuda_library, forks

__all__ = ["core", "describe_core", "use_instruction_set"]


def use_instruction_set(name: str) -> None:
    """Run later ridge calls, and indexes built from now on, with this build of the kernels."""
    supported = core.instruction_sets()
    if name not in supported:
        raise ValueError(f"ROMO_FAST_ISA is {name!r}, but this processor runs only {supported}")
    core.use_instruction_set(supported.index(name))


def describe_core() -> dict[str, str]:
    """What the kernels run on."""
    return {
        "torch": torch.__version__,
        "instruction set": core.instruction_set(),
        "also supported": ", ".join(set(core.instruction_sets()) - {core.instruction_set()}),
        "threads": str(torch.get_num_threads()),
        "CUDA kernels": "built" if cuda_library.PATH.exists() else "not built",
    }


def _address_in_torch(function: str) -> int:
    # Looking a name up in torch's extension also searches the libraries that it links.
    found = getattr(ctypes.CDLL(torch._C.__file__), function)
    return ctypes.cast(found, ctypes.c_void_p).value or 0


if not forks.forked:
    core.use_threads(
        _address_in_torch("torch_parallel_for"), _address_in_torch("torch_get_num_threads")
    )
if os.environ.get("ROMO_FAST_ISA"):
    use_instruction_set(os.environ["ROMO_FAST_ISA"])
