"""OpenMP's threads do not survive a fork, and a child that calls on them waits forever."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import torch

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC, in the ninth field of a process's `stat`
_AS_USUAL = nullcontext()


def _born_of_a_fork() -> bool:
    try:
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
    except OSError:  # not Linux, so torch's OpenMP is LLVM's, which restarts its threads
        return False
    return bool(int(after_name.split()[6]) & _FORKED_WITHOUT_EXEC)


forked = _born_of_a_fork()  # this module may be loaded only after the fork
os.register_at_fork(after_in_child=lambda: globals().update(forked=True))


def serial_if_forked() -> AbstractContextManager[None]:
    """For torch's own operations within a public call. The kernels look after themselves."""
    return _one_torch_thread() if forked and not torch.compiler.is_compiling() else _AS_USUAL


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
