"""The hand-made derivatives, against autograd."""

import pytest
import torch

from benchmarks.plain_romo import PlainRomo
from romo_fast.methods import METHODS, fit_surrogate, settings_for
from romo_fast.methods.gaussian_process import GaussianProcess
from romo_fast.optimize.landscape import value_and_gradient


def fitted(width=20, **changes):
    x = torch.randn(220, width, generator=torch.Generator().manual_seed(0))
    free = torch.ones(width, dtype=torch.bool)
    settings = settings_for("paper", **{"hidden": (16, 12), "epochs": 3} | changes)
    surrogate = fit_surrogate(x[20:], x[20:, 0], torch.arange(width), free, settings, 0)[0]
    return surrogate, surrogate.landscape(free, free), x[:20]


def assert_follows(slope, value, x):
    for size in (0.1, 0.1, 0.1, 30, 0.1, 0.1):
        wanted = value_and_gradient(value, x)
        torch.testing.assert_close(slope(x), wanted, rtol=1e-3, atol=1e-5)
        x = x + size * wanted[1]


@pytest.mark.parametrize("similarity", ["rbf", "inner", "cosine"])
@pytest.mark.parametrize("shape", [{}, {"width": 90}, {"hidden": (24, 16, 512)}])
def test_an_ascent_matches_plain_torch(similarity, shape):
    surrogate, landscape, x = fitted(similarity=similarity, **shape)
    assert_follows(landscape.slope, PlainRomo(surrogate).predict, x)


@pytest.mark.parametrize("method", ["grad", "coms", "rem", "romo"])
@pytest.mark.parametrize("normalize", ["affine", "l1"])
def test_every_method_with_several_members(method, normalize):
    _, landscape, x = fitted(method=method, normalize=normalize, members=3, beta=0.2)
    assert_follows(landscape.slope, landscape.value, x)


@pytest.mark.parametrize("similarity", ["rbf", "inner", "cosine"])
@pytest.mark.parametrize("beta", [0, 0.5, 1])
def test_from_rows_of_the_pool(similarity, beta):
    surrogate, landscape, _ = fitted(similarity=similarity, beta=beta)
    assert_follows(landscape.slope, landscape.value, surrogate.logged[:20])


def test_other_surrogates_are_left_to_autograd(monkeypatch):
    class Doubled(METHODS["grad"]):
        def forward(self, x, retrieved):
            return 2 * super().forward(x, retrieved)

    monkeypatch.setitem(METHODS, "doubled", Doubled)
    for method in ("doubled", "iom", "romo-attention"):
        assert fitted(method=method)[1].slope is None


def test_the_gaussian_process_in_several_blocks():
    random = torch.Generator().manual_seed(0)
    sizes = (3, 1, 4), (3, 1, 1), (3, 900, 4), (3, 1, 900), (3, 1), (250, 4)
    *parts, x = (0.5 + torch.rand(size, generator=random).double() for size in sizes)
    process = GaussianProcess(*parts)

    def plain(x):
        squares = ((x * process.relevance)[:, :, None] - process.anchors[:, None]).square().sum(3)
        covariance = (1 + squares / process.shape) ** -process.shape
        return (covariance * process.coefficients).sum(2) + process.level

    found, wanted = (value_and_gradient(lambda x, f=f: f(x).prod(0), x) for f in (process, plain))
    torch.testing.assert_close(found, wanted)
