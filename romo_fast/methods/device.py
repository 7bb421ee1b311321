"""Where tensors live. Code at the tensor level makes them on torch's default device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from romo_fast.retrieval import cuda_library

CPU = torch.device("cpu")


def checked_device(name: str | torch.device) -> torch.device:
    if str(name) == "cpu":
        return CPU
    kind, _, number = str(name).partition(":")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise ValueError(f"device must be 'cpu', 'cuda' or like 'cuda:1', not {name!r}.")
    if int(number or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"The device is {name}, but torch {torch.__version__} sees {count} GPUs.")
    if not cuda_library.PATH.exists():
        raise ValueError("This build of romo_fast has no CUDA kernels. Use the CPU.")
    return torch.empty(0, device=name).device


@contextmanager
def working_on(device: torch.device, gradients: bool = False) -> Iterator[None]:
    """Work there, whatever the caller's device, autocast and gradient mode. All of these belong
    to the thread. The default dtype does not, so it is left alone, and tensors name their own."""
    with ExitStack() as stack:
        if device != torch.get_default_device():
            stack.enter_context(device)
        for kind in "cpu", "cuda":  # work on the CPU may call networks that are on a GPU
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        yield


def seeded(seed: int) -> torch.Generator:
    return torch.Generator(torch.get_default_device()).manual_seed(seed)
