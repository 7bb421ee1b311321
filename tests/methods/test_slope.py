"""The hand-made derivatives, against autograd."""

from dataclasses import replace

import pytest
import torch

from benchmarks.plain_romo import PlainRomo
from romo_fast.methods import METHODS, PAPER, fit_ensemble
from romo_fast.methods.slope import DirectSlope
from romo_fast.optimize.ascent import value_and_gradient


def fitted(width=20, **changes):
    x = torch.randn(220, width, generator=torch.Generator().manual_seed(0))
    free = torch.ones(width, dtype=torch.bool)
    settings = replace(PAPER, **{"hidden": (16, 12), "epochs": 3} | changes)
    return fit_ensemble(x[20:], x[20:, 0], free, settings, 0)[0], x[:20]


def assert_follows(slope, value, x):
    for size in (0.1, 0.1, 0.1, 30, 0.1, 0.1):
        wanted = value_and_gradient(value, x)
        torch.testing.assert_close(slope(x), wanted, rtol=1e-3, atol=1e-5)
        x = x + size * wanted[1]


@pytest.mark.parametrize("similarity", ["rbf", "inner", "cosine"])
@pytest.mark.parametrize("shape", [{}, {"width": 90}, {"hidden": (24, 16, 512)}])
def test_an_ascent_matches_plain_torch(similarity, shape):
    ensemble, x = fitted(similarity=similarity, **shape)
    assert_follows(ensemble.slope(), PlainRomo(ensemble).predict, x)


@pytest.mark.parametrize("method", ["grad", "coms", "rem", "romo"])
@pytest.mark.parametrize("normalize", ["affine", "l1"])
def test_every_method_with_several_members(method, normalize):
    ensemble, x = fitted(method=method, normalize=normalize, members=3, beta=0.2)
    assert_follows(ensemble.slope(), lambda x: ensemble(x).mean(0), x)


@pytest.mark.parametrize("similarity", ["rbf", "inner", "cosine"])
@pytest.mark.parametrize("beta", [0, 0.5, 1])
def test_from_rows_of_the_pool(similarity, beta):
    ensemble, _ = fitted(similarity=similarity, beta=beta)
    assert_follows(ensemble.slope(), lambda x: ensemble(x).mean(0), ensemble.pool[:20])


def test_other_surrogates_are_left_to_autograd(monkeypatch):
    class Doubled(METHODS["grad"]):
        def forward(self, x, retrieved):
            return 2 * super().forward(x, retrieved)

    monkeypatch.setitem(METHODS, "doubled", Doubled)
    for method in ("doubled", "iom", "romo-attention"):
        assert not isinstance(fitted(method=method)[0].slope(), DirectSlope)
    assert isinstance(fitted()[0].slope(), DirectSlope)
