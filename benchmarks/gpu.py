"""Time the CUDA kernels and the paper's ascent against plain float32 torch on the same GPU.

    python -m benchmarks.gpu [FOLDER] [--seed 0] [--rehearse]

Prints Markdown tables, and writes gpu.json to the folder. Every call is timed until the GPU has
finished it. It needs only torch and NumPy.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import romo_fast as rf
from benchmarks import cases
from benchmarks.ascents import SHAPES, ascents, gaussian_log
from benchmarks.cases import Case, pool_and_queries
from benchmarks.plain_romo import torch_ridge
from benchmarks.timing import OUT, median_seconds, print_header, print_row, print_summary
from romo_fast.methods import PAPER, fit_ensemble
from romo_fast.methods.device import working_on
from tests.retrieval import reference

SIMILARITIES = {"tfbind8": "inner", "hopper": "cosine"}  # where the paper does not use RBF
Race = tuple[dict[str, Any], Callable[[], object], Callable[[], object]]  # a shape, ours, torch's


def plain_search(pool: Tensor, similarity: str) -> Callable[[Tensor, int], tuple[Tensor, Tensor]]:
    columns = (nn.functional.normalize(pool) if similarity == "cosine" else pool).T
    if similarity == "rbf":
        offset = -0.5 * pool.square().sum(1)
        return lambda queries, k: torch.addmm(offset, queries, columns).topk(k)
    return lambda queries, k: (queries @ columns).topk(k)


def search(case: Case, pool: Tensor, queries: Tensor) -> Race:
    index, count = rf.Index(pool, case.similarity), max(1, min(8, 2**23 // pool.numel()))
    answer = tuple(part[:count].numpy(force=True) for part in index.search(queries, case.k))
    reference.assert_exact(index, pool.numpy(force=True), queries[:count].cpu(), case.k, answer)
    calls = index.search, plain_search(pool, case.similarity)
    return case._asdict(), *(partial(call, queries, case.k) for call in calls)


def ridge(case: Case, pool: Tensor, queries: Tensor) -> Race:
    ids = rf.Index(pool).search(queries, case.k)[1]
    inputs = queries.requires_grad_(), pool, pool[:, 0].contiguous(), ids
    upstream = torch.ones_like(queries), queries.new_ones(len(queries))
    calls = rf.ridge_aggregate, partial(torch_ridge, cholesky=False)
    torch.testing.assert_close(*(call(*inputs) for call in calls), atol=0.01, rtol=0)

    def step(aggregate: Callable) -> object:
        return torch.autograd.grad(aggregate(*inputs), queries, upstream)

    return case._asdict(), *(partial(step, call) for call in calls)


def ascent(task: str, width: int, steps: int, device: str) -> Race:
    x, y, free = gaussian_log(task, device)
    similarity, share = SIMILARITIES.get(task, "rbf"), 540 / 3200 if task == "hopper" else 0.3
    settings = replace(
        PAPER, hidden=(width,) * 2, epochs=1, similarity=similarity, pool_share=share
    )
    with working_on(x.device, gradients=True):
        ensemble = fit_ensemble(x, y, free, settings, 0)[0]
    shape = {"task": task, "networks": f"2 × {width}", "steps": steps}
    return shape, *ascents(ensemble, x[: SHAPES[task][3]] + 0.1, free, steps)


def table(title: str, target: int, races: Iterator[Race], wait: Callable) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = []
    for shape, *calls in races:
        if not records:
            print_header(f"{title}: the target is {target}x", *shape, "Ours, ms", "torch", "Ratio")
        try:
            ours, theirs = (median_seconds(lambda c=c: (c(), wait()), brief=True) for c in calls)
        except torch.OutOfMemoryError:  # torch's scores take up to 16 GB
            print_row(*shape.values(), "out of memory", "", "")
            continue
        print_row(
            *shape.values(), f"{1e3 * ours:.3f}", f"{1e3 * theirs:.3f}", f"{theirs / ours:.1f}x"
        )
        records.append(shape | {"ours": ours, "torch": theirs, "ratio": theirs / ours})
    print_summary([record["ratio"] for record in records])
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=OUT)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rehearse", action="store_true", help="a few small cases, on the CPU")
    folder, seed, rehearse = vars(parser.parse_args()).values()
    device, some = ("cpu", slice(2)) if rehearse else ("cuda", slice(None))
    wait = (lambda: None) if rehearse else torch.cuda.current_stream().synchronize
    machine = f"{'CPU' if rehearse else torch.cuda.get_device_name()}, torch {torch.__version__}"
    print(machine)

    embedded = cases.EMBEDDINGS.exists()  # making them needs a network

    def races(race: Callable[..., Race], shapes: list[Case]) -> Iterator[Race]:
        for case in [c for c in cases.available(shapes) if c.data != "sentences" or embedded][some]:
            rows = pool_and_queries(case, seed)
            yield race(case, *(torch.from_numpy(part).to(device) for part in rows))

    climbs = [(task, width) for width in (128, 2048) for task in SHAPES][some]
    tables = {
        "search": (2, races(search, cases.SEARCH)),
        "other search": (2, races(search, cases.UNTUNED)),
        "ridge": (5, races(ridge, cases.RIDGE)),
        "ascent": (5, (ascent(*climb, 5 if rehearse else 250, device) for climb in climbs)),
    }
    folder.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"machine": machine}
    for name, given in tables.items():
        results[name] = table(name, *given, wait)
        (folder / "gpu.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
