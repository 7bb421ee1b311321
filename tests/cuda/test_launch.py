"""How the kernels are started: builds, streams, waits and sizes."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import romo_fast as rf
from romo_fast.retrieval import cuda_check, cuda_library, cuda_ridge, describe_core
from romo_fast.retrieval.cuda_pool import CudaPool
from romo_fast.retrieval.ridge_op import ridge_op
from tests.retrieval.reference import assert_exact, draw, ridge

narrow_and_wide = pytest.mark.parametrize("width", [3, 40])


def step(index, pool, queries, k=5):
    """What an ascent step asks of the kernels."""
    queries = queries.detach().requires_grad_()
    ids = index.search_unchecked(queries, k)[1]
    y = ridge_op(queries, pool, pool[:, 0].contiguous(), ids, 0.1, 0)[1]
    return ids, y, *torch.autograd.grad(y.sum(), queries)


def test_a_build_without_the_kernels_says_so(use_library, tmp_path):
    ones = use_library(tmp_path / "absent.so")(torch.ones(2, 2))
    assert describe_core()["CUDA kernels"] == "not built"
    with pytest.raises(ValueError, match="no CUDA kernels"):
        rf.Index(ones)
    with pytest.raises(ValueError, match="no CUDA kernels"):
        rf.ridge_weights(ones, ones, ones.long())


def test_a_failed_launch_raises(to_device):
    gpu = cuda_library.gpu_of(to_device(0).device)
    with pytest.raises(RuntimeError, match=r"could not run romo_ridge_forward.*too large"):
        cuda_ridge.forward(gpu, ((0,) * 5, (2**40, 1, 1, 1), 0.1, 0), (0, 0, 0))
    with pytest.raises(RuntimeError, match="another version"):
        gpu.call("romo_search", bytes(8))


@pytest.mark.parametrize(
    ("owner", "name", "spoil", "message"),
    [
        (CudaPool, "search", lambda answer, *_: answer[1][-1, -1].add_(1), "search differs"),
        (CudaPool, "search", lambda answer, *_: answer[0].mul_(1.01), "search differs"),
        (cuda_ridge, "backward", lambda _, *given: given[-1][0].mul_(1.01), "solve differs"),
    ],
)
def test_a_device_that_answers_wrongly_is_refused(
    owner, name, spoil, message, to_device, monkeypatch
):
    right = getattr(owner, name)

    def faulty(*given, **named):
        spoil(answer := right(*given, **named), *given)
        return answer

    monkeypatch.setattr(owner, name, faulty)
    cuda_check.checked_gpu.cache_clear()
    ones = to_device(torch.ones(2, 2))
    for call in rf.Index, lambda rows: rf.ridge_weights(rows, rows, rows.long()):
        with pytest.raises(RuntimeError, match=message):
            call(ones)


class RefuseWaits(TorchDispatchMode):
    """Refuses the operators whose result or its shape the host must wait for."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        assert not waits & set(operator.tags), f"{operator} waits"
        return operator(*args, **kwargs or {})


@narrow_and_wide
def test_only_the_public_calls_wait(width, to_device, every_path, monkeypatch):
    pool, queries = map(to_device, draw("gaussian", 50, 3, width))
    index = rf.Index(pool)
    monkeypatch.setattr(cuda_library.Gpu, "alarmed", lambda *_: pytest.fail("waits"))
    with RefuseWaits():
        step(index, pool, queries)
    with pytest.raises(pytest.fail.Exception, match="waits"):
        index.search(queries)


@narrow_and_wide
def test_a_step_can_be_captured_as_a_graph(width, to_gpu, every_path):
    """Capture fails on any wait, and would miss a launch on another stream."""
    pool, queries = map(to_gpu, draw("gaussian", 500, 9, width))
    index, graph, given = rf.Index(pool), torch.cuda.CUDAGraph(), torch.zeros_like(queries)
    wanted = [tensor.detach() for tensor in step(index, pool, queries)]
    with torch.cuda.graph(graph):
        found = step(index, pool, given)
    given.copy_(queries)
    graph.replay()
    assert all(map(torch.equal, found, wanted))


def test_search_is_exact_under_tf32_and_autocast(to_gpu, monkeypatch):
    pool, queries = draw("near duplicates", 2000, 64, 256)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    with torch.autocast("cuda"):
        assert_exact(rf.Index(to_gpu(pool)), pool, queries, 10)


def test_the_tensors_choose_the_device(to_gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    pool, queries = map(to_gpu, draw("gaussian", 500, 9, 40))
    there = step(rf.Index(pool.cuda(1)), pool.cuda(1), queries.cuda(1))
    assert all(map(torch.equal, step(rf.Index(pool), pool, queries), [t.cuda(0) for t in there]))


def test_opcheck(to_gpu):
    pool, queries = (to_gpu(rows).requires_grad_() for rows in draw("gaussian", 50, 3, 7))
    arguments = (
        queries,
        pool,
        pool[:, 0].detach().clone(),
        rf.Index(pool).search(queries)[1],
        0.1,
        0,
    )
    results = torch.library.opcheck(torch.ops.romo_fast.ridge.default, arguments)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.slow
def test_more_than_65535_blocks(to_device, every_path):
    pool, queries = map(torch.tensor, draw("gaussian", 3, 65_537, 33))
    found = step(rf.Index(to_device(pool)), to_device(pool), to_device(queries), 2)
    ids = rf.Index(pool).search(queries, 2)[1]
    y = ridge(queries.requires_grad_(), pool, pool[:, 0], ids, 0.1, "affine")[2].float()
    for ours, wanted in zip(found, (ids, y, *torch.autograd.grad(y.sum(), queries)), strict=True):
        torch.testing.assert_close(ours.cpu(), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("width", [32, 1024])
def test_offsets_past_two_to_the_31_elements(width, to_gpu):
    if torch.cuda.get_device_properties(0).total_memory < 60e9:
        pytest.skip("this needs 60 GB on the GPU")
    pool = torch.zeros(2**31 // width + 100, width, device="cuda")
    pool[-50:] = to_gpu(draw("gaussian", 50, 0, width)[0])
    ids, y, _ = step(rf.Index(pool), pool, pool[-50:], 1)
    assert ids[:, 0].tolist() == list(range(len(pool) - 50, len(pool)))
    assert torch.equal(y, pool[-50:, 0])
