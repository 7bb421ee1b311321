"""Training and the paper's ascent on a GPU."""

from dataclasses import replace

import pytest
import torch

from romo_fast.methods import METHODS, PAPER, Settings, fit_ensemble
from romo_fast.methods.ascent import climb
from romo_fast.methods.device import working_on
from romo_fast.optimize.ascent import ascend
from romo_fast.optimize.polytope import Polytope


def fitted(to_gpu, settings, width):
    x = to_gpu(torch.randn(400, width, generator=torch.Generator().manual_seed(0)))
    with working_on(x.device, gradients=True):
        return x, *fit_ensemble(x, x[:, 0], torch.ones(width, dtype=torch.bool), settings, 0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(method, to_gpu):
    settings = Settings(method=method, hidden=(16, 16), members=2, epochs=40)
    x, _, held_out = fitted(to_gpu, settings, 3)
    assert (held_out - x[:, 0]).abs().nanmedian() < 0.4


@pytest.mark.parametrize(("similarity", "width"), [("rbf", 3), ("inner", 24), ("cosine", 900)])
def test_a_replayed_ascent_is_the_plain_one(similarity, width, to_gpu):
    settings = replace(PAPER, hidden=(32, 32), epochs=3, similarity=similarity)
    x, ensemble, _ = fitted(to_gpu, settings, width)
    start, sums = x[:20], x.new_full((20, 1), 0.5)
    polytope = Polytope(start - 1, start + 1, x.new_full((1, width), width**-0.5), -sums, sums)
    sizes, ours, plain = [0.5] * 4 + [0.1, 0.1, 0.5], [], []
    with working_on(x.device):
        best = climb(ensemble, start, polytope, sizes, lambda x: ours.append(x.clone()))
        wanted = ascend(ensemble.slope(), start, polytope, sizes, plain.append)[0]
    assert not torch.equal(plain[-1], plain[-2])
    torch.testing.assert_close([best, *ours], [wanted, *plain])

    reserved = []
    for _ in range(6):
        climb(ensemble, start, polytope, sizes, lambda _: None)
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[2]
