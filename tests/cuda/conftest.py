"""Runs each test of the CUDA kernels on the CPU through the shim, and on a GPU if there is one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import romo_fast as rf
from romo_fast.retrieval import Index, cuda_index, cuda_library, cuda_plan, cuda_pool
from romo_fast.retrieval.index import _restore

SOURCES = Path(__file__).resolve().parents[2] / "csrc"


class ShimTensor(torch.Tensor):
    """Host memory that romo_fast takes for a GPU's. Torch's operations keep the class."""

    is_cpu, is_cuda = False, True


@pytest.fixture(scope="session")
def shim_library(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the shim's fibers need Linux")
    library = tmp_path_factory.mktemp("shim") / "libromo_cuda.so"
    flags = "-std=c++20 -O2 -fno-strict-aliasing -shared -fPIC -fvisibility=hidden"
    flags += " -U_FORTIFY_SOURCE -fcf-protection=none"  # these forbid jumps between stacks
    includes = f"-I{Path(__file__).parent / 'shim'}", f"-I{SOURCES}"
    sources = "-xc++", *SOURCES.glob("cuda/*.cu")
    compiler = os.environ.get("CXX", "c++").split()
    subprocess.run([*compiler, *flags.split(), *includes, *sources, "-o", library], check=True)
    return library


@pytest.fixture
def use_library(monkeypatch):
    def use(path):
        monkeypatch.setattr(cuda_library, "PATH", path)
        monkeypatch.setattr(cuda_library, "_call_on", lambda _, f, given: f(given, len(given), 0))
        cuda_library._function.cache_clear()
        return lambda values: torch.as_tensor(values).as_subclass(ShimTensor)

    yield use
    cuda_library._function.cache_clear()


@pytest.fixture
def to_gpu():
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return lambda values: torch.as_tensor(values).cuda()


@pytest.fixture
def to_shim(shim_library, use_library):
    return use_library(shim_library)


@pytest.fixture(params=["shim", "gpu"] if torch.cuda.is_available() else ["shim"])
def to_device(request):
    """Moves values to where the kernels run. Empty tensors hold NaN, so a missed write shows."""
    move = request.getfixturevalue(f"to_{request.param}")
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield move
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def pools_on_the_device(to_device, monkeypatch):
    def index(pool, *settings, **named):
        return Index(to_device(pool), *settings, **named)

    def load(path):
        rows, *rest = Index.load(path)._state()
        return _restore(to_device(rows), *rest)

    index.load = load
    monkeypatch.setattr(rf, "Index", index)


@pytest.fixture(params=["direct", "bytes", "int16"])
def every_path(request, monkeypatch):
    """Takes each way through a search, whatever would be fastest."""
    planes = 2 if request.param == "int16" else 1
    monkeypatch.setattr(cuda_pool, "screen_pays", lambda *_: request.param != "direct")
    monkeypatch.setattr(cuda_index, "_doubtful_rows", lambda pool: 1e9 * (pool.planes < planes))
    yield
    cuda_plan.plan_for.cache_clear()
