"""Time search and ridge aggregation against their peers, through the public calls.

    python -m benchmarks.kernels [TABLE]... [--seed 0]

The tables are search, untuned, build, ridge, scaling, masks and recall.

Prints Markdown tables, and writes kernels.json and kernels.png to benchmarks/out.
"""

import argparse
import json
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from threadpoolctl import ThreadpoolController, threadpool_limits

import romo_fast as rf
from benchmarks import cases, peers
from benchmarks.cases import Case, pool_and_queries
from benchmarks.plain_romo import torch_ridge
from benchmarks.timing import OUT, machine, median_seconds, print_header, print_row, print_summary
from romo_fast.retrieval.native import core
from tests.retrieval import reference

Records = Iterator[dict[str, Any]]
SHAPE = "Data", "Pool", "Queries", "K", "Similarity"


def shape(case: Case) -> tuple[object, ...]:
    return case.data, f"{case.rows:,} × {case.width:,}", f"{case.batch:,}", case.k, case.similarity


def ms(seconds: float) -> str:
    return np.format_float_positional(1e3 * seconds, 3, fractional=False, trim="-")


@cache
def operations_per_second() -> float:
    """The peak of the scan's byte arithmetic, on all threads."""
    count = torch.get_num_threads()
    with ThreadPoolExecutor(count) as threads:
        seconds = median_seconds(lambda: list(threads.map(core.peak_operations, [50_000] * count)))
    return count * core.peak_operations(1) * 50_000 / seconds


@cache
def bytes_per_second(size: int) -> float:
    """How fast the threads read a buffer of this size, from whichever cache holds it."""
    buffer = torch.ones(size // 4)
    return size / median_seconds(buffer.sum)


def share_of_limit(case: Case, index: rf.Index, seconds: float) -> str:
    """The layout; and for a scan of every column, the time that its arithmetic or one reading of
    its sketch needs, over ours."""
    layout = repr(index).rpartition(", ")[2].removesuffix(")")
    if layout not in ("byte scan", "int16 scan"):
        return layout.removeprefix("byte scan after ")
    sketch = (1 if layout == "byte scan" else 2) * case.rows * case.width
    arithmetic = 2 * case.batch * sketch / operations_per_second()
    memory = sketch / bytes_per_second(sketch) if sketch > 2**20 else 0
    limit, name = max((arithmetic, "arithmetic"), (memory, "memory"))
    return f"{layout.split()[0]}, {limit / seconds:.0%} {name}"


def against_peers(case: Case, seed: int, with_build: bool) -> dict[str, Any]:
    pool, queries = pool_and_queries(case, seed)
    case = case._replace(width=pool.shape[1])
    index = rf.Index(pool, case.similarity)
    checked = max(1, min(32, int(3e7 / pool.size)))
    answer = tuple(part[:checked] for part in index.search(queries, case.k))
    reference.assert_exact(index, pool, queries[:checked], case.k, answer)

    def timed(build: Callable[[], Callable], hopeless: float) -> float:
        call = (lambda: build()(queries)) if with_build else partial(build(), queries)
        return median_seconds(call, hopeless)

    ours = timed(lambda: partial(rf.Index(pool, case.similarity).search, k=case.k), math.inf)
    times: dict[str, float] = {}
    for name, peer in peers.SEARCH_PEERS.items():
        for build in peer(pool, case.similarity, case.k, case.batch):
            seconds = timed(build, 1.5 * min(times.values(), default=math.inf))
            times[name] = min(seconds, times.get(name, math.inf))
    fastest = min(times, key=times.__getitem__)
    ratio = times[fastest] / ours
    limit = [] if with_build else [share_of_limit(case, index, ours)]
    print_row(*shape(case), ms(ours), f"{ms(times[fastest])} {fastest}", f"{ratio:.1f}x", *limit)
    return case._asdict() | {
        "seconds": ours,
        "peers": times,
        "ratio": ratio,
        "tree": "tree" in repr(index),
    }


def search(seed: int) -> Records:
    print_header("Search", *SHAPE, "Ours, ms", "Fastest peer, ms", "Ratio", "Layout")
    for case in cases.available(cases.SEARCH):
        yield against_peers(case, seed, with_build=False)


def untuned(seed: int) -> Records:
    print_header(
        "Search, on other shapes", *SHAPE, "Ours, ms", "Fastest peer, ms", "Ratio", "Layout"
    )
    for case in cases.UNTUNED:
        yield against_peers(case, seed, with_build=False)


def build(seed: int) -> Records:
    print_header("Build, then search", *SHAPE, "Ours, ms", "Fastest peer, ms", "Ratio")
    for case in cases.available(cases.BUILD):
        yield against_peers(case, seed, with_build=True)


def ridge(seed: int) -> Records:
    columns = "Ours, ms", "torch, ms", "Ratio", "With pool and label gradients"
    print_header("Ridge aggregation, forward and backward", *SHAPE[1:4], *columns)
    for case in cases.RIDGE:
        pool, queries = map(torch.from_numpy, pool_and_queries(case, seed))
        inputs = queries.requires_grad_(), pool, pool[:, 0].clone()
        ids = rf.Index(pool).search(queries, case.k)[1]
        upstream = torch.ones_like(queries), torch.ones(case.batch)
        wanted = reference.ridge(*inputs, ids, 0.1, "affine")[1:]
        torch.testing.assert_close(rf.ridge_aggregate(*inputs, ids), [w.float() for w in wanted])

        def step(
            aggregate: Callable,
            leaves: tuple,
            given: tuple = (*inputs, ids),
            upstream: tuple = upstream,
        ) -> None:
            torch.autograd.grad(aggregate(*given), leaves, upstream)

        plain = [partial(torch_ridge, cholesky=cholesky) for cholesky in (False, True)]
        pairs = []
        for leaves in (inputs[:1], inputs):
            for leaf in leaves:
                leaf.requires_grad_()
            times = [median_seconds(partial(step, f, leaves)) for f in (rf.ridge_aggregate, *plain)]
            pairs.append((times[0], min(times[1:])))
        ratio, full = (theirs / ours for ours, theirs in pairs)
        print_row(*shape(case)[1:4], *map(ms, pairs[0]), f"{ratio:.1f}x", f"{full:.1f}x")
        yield case._asdict() | {"seconds": pairs[0][0], "ratio": ratio, "all_gradients": full}


def scaling(seed: int) -> Records:
    threads = torch.get_num_threads()
    columns = "Build, ms", "Search, ms", f"Gain from {threads} threads", "Index, MB", "Of the pool"
    print_header("Ten times each task's pool", *SHAPE[1:], *columns)
    for case in cases.SCALING:
        pool, queries = pool_and_queries(case, seed)
        building = median_seconds(partial(rf.Index, pool, case.similarity))
        index, times = rf.Index(pool, case.similarity), []
        for count in (1, threads):
            torch.set_num_threads(count)
            times.append(median_seconds(partial(index.search, queries, case.k)))
        gain, size = times[0] / times[1], index.nbytes
        memory = f"{size / 1e6:.1f}", f"{size / pool.nbytes:.2f}x"
        print_row(*shape(case)[1:], ms(building), ms(times[1]), f"{gain:.2f}x", *memory)
        yield case._asdict() | {"seconds": times[1], "thread_gain": gain, "bytes": size}


def masks(seed: int) -> Records:
    shares = 1, 0.5, 0.1, 0.01, 0.001
    print_header("Masks: ms, by the share allowed", *SHAPE[1:3], *(f"{s:.1%}" for s in shares))
    for case in cases.MASKS:
        pool, queries = pool_and_queries(case, seed)
        index, draws = rf.Index(pool), np.random.default_rng(seed).random(case.rows)
        allowed = [None if share == 1 else draws < share for share in shares]
        times = [median_seconds(partial(index.search, queries, allow=mask)) for mask in allowed]
        print_row(*shape(case)[1:3], *map(ms, times))
        yield case._asdict() | {"seconds": times}


def recall(seed: int) -> Records:
    case = Case("low rank", 200_000, 64, 1024, 10, "cosine")
    print_header(f"Approximate search: {shape(case)}", "Index", "Search, ms", "Recall")
    pool, queries = pool_and_queries(case, seed)
    exact = rf.Index(pool, "cosine")
    wanted = exact.search(queries)[1]
    for factory in (None, "IVF512,Flat,nprobe=1", "IVF512,Flat,nprobe=8", "HNSW16,efSearch=32"):
        index = rf.Index(pool, "cosine", backend="faiss", factory=factory) if factory else exact
        seconds = median_seconds(partial(index.search, queries))
        found = (index.search(queries)[1][:, :, None] == wanted[:, None]).any(2).mean()
        print_row(factory or "native, exact", ms(seconds), f"{found:.3f}")
        yield {"factory": factory, "seconds": seconds, "recall": found}


def draw_chart(results: dict[str, list[dict[str, Any]]]) -> None:
    bars = [(name, r) for name, records in results.items() for r in records if "ratio" in r]
    figure = Figure(figsize=(9, 1 + 0.2 * len(bars)), layout="constrained")
    axes = figure.subplots()
    labels = [
        f"{n}: {r['data']} {r['rows']}×{r['width']}, {r['batch']}, K={r['k']}" for n, r in bars
    ]
    axes.barh(range(len(bars)), [record["ratio"] for _, record in bars], tick_label=labels)
    axes.axvline(1, color="black")
    axes.set(xscale="log", xlabel="fastest peer's time / ours", title=machine(), ymargin=0.01)
    axes.invert_yaxis()
    figure.savefig(OUT / "kernels.png")


def main() -> None:
    tables = {t.__name__: t for t in (search, untuned, build, ridge, scaling, masks, recall)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    threadpool_limits(torch.get_num_threads())
    # scikit-learn calls SciPy's BLAS from threads of its own, and is slowed if that starts more.
    ThreadpoolController().select(threading_layer="pthreads").limit(limits=1)
    print(f"{machine()}; byte peak {operations_per_second() / 1e9:.0f} Gop/s")
    results = {}
    for name in arguments.tables:
        results[name] = list(tables[name](arguments.seed))
        if rated := [record for record in results[name] if "ratio" in record]:
            # A tree's rare wins of over 10x would flatter the mean.
            print_summary([r["ratio"] for r in rated if r["ratio"] <= 10 or not r.get("tree")])
    OUT.mkdir(exist_ok=True)
    (OUT / "kernels.json").write_text(json.dumps({"machine": machine(), **results}, indent=1))
    draw_chart(results)


if __name__ == "__main__":
    main()
