"""Time the CUDA kernels against plain float32 torch on the same GPU.

    python -m benchmarks.gpu

Prints Markdown tables, and writes gpu.json to benchmarks/out. It needs no peer library.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import romo_fast as rf
from benchmarks import cases
from benchmarks.cases import Case, pool_and_queries
from benchmarks.plain_romo import torch_ridge
from benchmarks.timing import OUT, median_seconds, print_header, print_row, print_summary
from romo_fast.retrieval.ridge_op import ridge_op
from tests.retrieval import reference

ASCENT = [  # the pools of Hartmann, TF Bind 8, CIO and Hopper
    Case("gaussian", 3_000, 3, 100),
    Case("gaussian", 6_480, 24, 128, 10, "inner"),
    Case("gaussian", 30_000, 138, 256),
    Case("gaussian", 540, 5126, 128, 10, "cosine"),
]
STEPS = 50

# Ours through the public calls, ours through the unchecked ones, and plain torch.
Contenders = tuple[Callable[[], object], Callable[[], object], Callable[[], object]]


def plain_search(pool: Tensor, similarity: str) -> Callable[[Tensor, int], tuple[Tensor, Tensor]]:
    rows = nn.functional.normalize(pool) if similarity == "cosine" else pool
    if similarity == "rbf":
        offset = -0.5 * rows.square().sum(1)
        return lambda queries, k: torch.addmm(offset, queries, rows.T).topk(k)
    return lambda queries, k: (queries @ rows.T).topk(k)


plain_ridge = partial(torch_ridge, cholesky=False)
RIDGES = rf.ridge_aggregate, lambda *tensors: ridge_op(*tensors, 0.1, 0), plain_ridge


def search(case: Case, pool: Tensor, queries: Tensor) -> Contenders:
    index, few = rf.Index(pool, case.similarity), queries[: max(1, min(8, 2**24 // pool.numel()))]
    answer = tuple(part[: len(few)].numpy(force=True) for part in index.search(queries, case.k))
    reference.assert_exact(index, pool.numpy(force=True), few.numpy(force=True), case.k, answer)
    calls = index.search, index.search_unchecked, plain_search(pool, case.similarity)
    return tuple(partial(call, queries, case.k) for call in calls)


def ridge(case: Case, pool: Tensor, queries: Tensor) -> Contenders:
    ids = rf.Index(pool).search(queries, case.k)[1]
    inputs = queries.requires_grad_(), pool, pool[:, 0].contiguous(), ids
    upstream = torch.ones_like(queries), queries.new_ones(len(queries))
    torch.testing.assert_close(rf.ridge_aggregate(*inputs), plain_ridge(*inputs), atol=0.01, rtol=0)

    def step(aggregate: Callable) -> object:
        return torch.autograd.grad(aggregate(*inputs), queries, upstream)

    return tuple(partial(step, aggregate) for aggregate in RIDGES)


def ascent(case: Case, pool: Tensor, queries: Tensor) -> Contenders:
    """Each step searches, aggregates, and climbs one small network that all contenders share."""
    index, labels = rf.Index(pool, case.similarity), pool[:, 0].contiguous()
    layers = nn.Linear(2 * case.width + 1, 64), nn.ReLU(), nn.Linear(64, 1)
    network = nn.Sequential(*layers).to(pool.device).requires_grad_(False)

    def climb(find: Callable, aggregate: Callable) -> Tensor:
        x = queries
        for _ in range(STEPS):
            ids = find(x, case.k)[1]
            moving = x.detach().requires_grad_()
            rows, label = aggregate(moving, pool, labels, ids)
            value = network(torch.cat([moving, rows, label[:, None]], 1)).sum()
            x = x.add(torch.autograd.grad(value, moving)[0], alpha=0.01)
        return x

    finders = index.search, index.search_unchecked, plain_search(pool, case.similarity)
    return tuple(partial(climb, *pair) for pair in zip(finders, RIDGES, strict=True))


def seconds(call: Callable[[], object]) -> float:
    return median_seconds(lambda: (call(), torch.cuda.synchronize()))


def table(
    prepare: Callable[..., Contenders], shapes: list[Case], target: int
) -> list[dict[str, Any]]:
    columns = "Public, ms", "Unchecked, ms", "torch, ms", "torch / unchecked"
    print_header(f"{prepare.__name__}: the target is {target}x", *Case._fields, *columns)
    records = []
    for case in shapes:
        pool, queries = (torch.from_numpy(rows).cuda() for rows in pool_and_queries(case, seed=0))
        times = [seconds(call) for call in prepare(case, pool, queries)]
        ratio = times[2] / times[1]
        print_row(*case, *(f"{1e3 * time:.3f}" for time in times), f"{ratio:.1f}x")
        records.append(case._asdict() | {"seconds": times, "ratio": ratio})
    print_summary([record["ratio"] for record in records])
    return records


def main() -> None:
    machine = f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    print(machine)
    torch.manual_seed(0)
    results = {
        "machine": machine,
        "search": table(search, cases.available(cases.SEARCH), target=2),
        "ridge": table(ridge, cases.RIDGE, target=5),
        "ascent": table(ascent, ASCENT, target=5),
    }
    OUT.mkdir(exist_ok=True)
    (OUT / "gpu.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
