"""Search as the torch operator `romo_fast::search`, for `torch.compile` and `torch.func`.

An operator takes only tensors and numbers, so an index goes in as a *handle*. That is a tensor, so
that one compiled graph serves every index, and is random, so that a graph which was saved in
another process finds no index rather than the wrong one.
"""

import secrets
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

_indexes: WeakValueDictionary[int, Any] = WeakValueDictionary()


def register(index: Any) -> Tensor:
    number = secrets.randbits(63)
    _indexes[number] = index
    return torch.from_numpy(np.array([number]))


def is_needed() -> bool:
    """Whether tensors may be stand-ins, whose values only an operator gets to see."""
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def search(
    handle: Tensor, queries: Tensor, k: int, exclude: Any, allow: Any, checked: bool
) -> tuple[Tensor, Tensor]:
    exclude = None if exclude is None else torch.as_tensor(exclude)
    allow = None if allow is None else torch.as_tensor(allow)
    return torch.ops.romo_fast.search(handle, queries.detach(), k, exclude, allow, checked)


def _run(handle: Tensor, *request: Any) -> tuple[Tensor, Tensor]:
    if (index := _indexes.get(int(handle))) is None:
        raise RuntimeError("this graph searches an Index that does not exist in this process")
    return index._search_tensor(*request)


def _allocate(handle: Tensor, queries: Tensor, k: int, *_: Any) -> tuple[Tensor, Tensor]:
    shape = *queries.shape[:-1], k
    return queries.new_empty(shape, dtype=torch.float32), queries.new_empty(
        shape, dtype=torch.int64
    )


def _vectorized(
    info: Any, dims: tuple, handle: Tensor, queries: Tensor, k: int, *rest: Any
) -> tuple[tuple[Tensor, ...], tuple[int, int]]:
    def leading(values: Any, dim: int | None) -> Any:
        if values is None:
            return None
        if dim is None:
            return values.expand(info.batch_size, *values.shape)
        return values.movedim(dim, 0)

    queries, exclude, allow, checked = (
        leading(queries, dims[1]),
        leading(rest[0], dims[3]),
        *rest[1:],
    )
    if dims[4] is None:
        return search(handle, queries, k, exclude, allow, checked), (0, 0)
    answers = [  # a mask each
        search(handle, queries[i], k, None if exclude is None else exclude[i], mask, checked)
        for i, mask in enumerate(allow.unbind(dims[4]))
    ]
    return tuple(torch.stack(each) for each in zip(*answers, strict=True)), (0, 0)


_library = torch.library.Library("romo_fast", "FRAGMENT")
_library.define(
    "search(Tensor handle, Tensor queries, SymInt k, Tensor? exclude, Tensor? allow, bool checked)"
    " -> (Tensor, Tensor)",
    tags=(torch.Tag.cudagraph_unsafe,),
)
_library.impl("search", _run, "CompositeExplicitAutograd")
torch.library.register_fake("romo_fast::search", _allocate, lib=_library)
torch.library.register_vmap("romo_fast::search", _vectorized, lib=_library)
