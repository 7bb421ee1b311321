"""Tries the kernels against the CPU on each device, before they answer anyone.

They are built for more kinds of GPU than they could be tested on.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from romo_fast.retrieval import cuda_ridge
from romo_fast.retrieval.cuda_library import Gpu, gpu_of, pack
from romo_fast.retrieval.cuda_pool import CudaPool
from romo_fast.retrieval.native import core

ROWS, WIDTH, BATCH, K = 200, 40, 9, 5  # more than one of everything that the kernels tile by


@cache
def checked_gpu(device: torch.device) -> Gpu:
    gpu, rng = gpu_of(device), np.random.default_rng(0)
    rows, queries = (rng.standard_normal((count, WIDTH), np.float32) for count in (ROWS, BATCH))
    for name, agrees in ("search", _search_agrees), ("ridge solve", _ridge_agrees):
        if not agrees(gpu, rows, queries):
            raise RuntimeError(
                f"romo_fast's CUDA kernels failed a check on {device}: a small {name} differs "
                "from the CPU's. Move the tensors to the CPU, and please report the kind of GPU."
            )
    return gpu


def _search_agrees(gpu: Gpu, rows: np.ndarray, queries: np.ndarray) -> bool:
    there, asked = _copy(rows, gpu), _copy(queries, gpu)
    for similarity, planes, batch in (0, 1, BATCH), (1, 2, BATCH), (2, 1, 1), (0, 2, 1):
        pool = CudaPool(gpu, there, similarity, 1.0, planes, ROWS)
        pool = pool.extended(there, _copy(np.arange(ROWS), gpu))
        scores, ids = pool.search(asked[:batch], K, pack(0.0), screened=True)
        wanted = core.Index(rows, similarity).search(queries[:batch], K, 0.0)
        if ids.tolist() != wanted[1].tolist() or not np.allclose(scores.tolist(), wanted[0]):
            return False
    return True


def _ridge_agrees(gpu: Gpu, rows: np.ndarray, queries: np.ndarray) -> bool:
    """Of the weights, and of the queries' gradient with those weights as their own gradient."""

    def solve(device: torch.device) -> list[float]:
        ids, saved = np.arange(BATCH * K), np.zeros(core.ridge_saved_size(BATCH, K))
        arrays = queries, rows, ids, saved, np.zeros((BATCH, K), np.float32), 0 * queries
        *inputs, weights, gradient = (torch.tensor(array, device=device) for array in arrays)
        at, outputs = [tensor.data_ptr() for tensor in inputs], (weights.data_ptr(), 0, 0)
        problem = (*at[:2], 0, *at[2:]), (BATCH, ROWS, WIDTH, K), 0.1, 0
        if device is gpu.device:
            cuda_ridge.forward(gpu, problem, outputs)
            cuda_ridge.backward(gpu, problem, outputs, inputs[2], (gradient, None, None))
        else:
            core.ridge_forward(problem, outputs)
            core.ridge_backward(problem, outputs, (gradient.data_ptr(), 0, 0))
        return torch.cat([weights, gradient], 1).tolist()

    return np.allclose(solve(gpu.device), solve(torch.device("cpu")), rtol=1e-4, atol=1e-6)


def _copy(array: np.ndarray, gpu: Gpu) -> Tensor:
    return torch.tensor(array, device=gpu.device)
