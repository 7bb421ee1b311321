"""Runs an ascent's step as a CUDA graph: launching its kernels one by one is most of its cost."""

import threading
from functools import cache

import torch
from torch import Tensor

from romo_fast.optimize.ascent import State, Step

_one_capture = threading.Lock()  # threads share the stream that captures


class Replay:
    """Stands in for a step that never waits for the GPU, and keeps nothing between calls.

    The second of two steps of one size is captured. Each call reuses the last one's tensors.
    """

    def __init__(self, step: Step) -> None:
        self._step, self._graph = step, torch.cuda.CUDAGraph()
        self._size: float | None = None
        self._state: State | None = None

    def __call__(self, size: float | None, *state: Tensor) -> State:
        if size != self._size:
            self._size = size if self._state is None else self._size
            return self._step(size, *state)
        if self._state is None:
            self._state = self._capture(*state)
        if state[0] is not self._state[0]:
            torch._foreach_copy_(self._state, state)
        self._graph.replay()
        return self._state

    def _capture(self, *state: Tensor) -> State:
        """`torch.cuda.graph` would first empty torch's cache, which costs more than an ascent."""
        x, best, values = (tensor.clone() for tensor in state)
        with _one_capture, torch.cuda.stream(_capturing_stream(x.device)):
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                torch._foreach_copy_((x, best, values), self._step(self._size, x, best, values))
            finally:
                self._graph.capture_end()
        return x, best, values


@cache
def _capturing_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all captures, since cuBLAS keeps a workspace for each stream that it meets."""
    stream, one = torch.cuda.Stream(device), torch.ones(2, 2, device=device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        torch.addmm(one[0], one, one @ one)
    stream.synchronize()
    return stream
