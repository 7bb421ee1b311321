"""Runs an ascent's step as a CUDA graph: launching its kernels one by one is most of its cost."""

import threading

import torch
from torch import Tensor

from romo_fast.optimize.ascent import State, Step

# By device, a thread's capturing stream and latest graph. The next graph reuses that one's memory,
# which torch would otherwise keep until its cache is emptied.
_latest = threading.local()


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
        stream, before = vars(_latest).get(str(x.device)) or (torch.cuda.Stream(x.device), None)
        with torch.cuda.stream(stream):
            self._graph.capture_begin(before and before.pool(), capture_error_mode="thread_local")
            try:
                torch._foreach_copy_((x, best, values), self._step(self._size, x, best, values))
            finally:
                self._graph.capture_end()
        vars(_latest)[str(x.device)] = stream, self._graph
        return x, best, values
