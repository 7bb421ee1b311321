"""Each learner, against a plain reference."""

import numpy as np
import pytest
import torch
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeRegressor

from romo_fast.learners import Observations, symptoms, tuning
from romo_fast.learners.linear import Linear
from romo_fast.learners.product import Product
from romo_fast.learners.radial import Radial
from romo_fast.learners.scale import Scale
from romo_fast.learners.trees import _nodes
from romo_fast.objectives.batches import log_expected_improvement
from romo_fast.progress import silent
from romo_fast.retrieval.learner_ops import descend_trees, product_kernel
from romo_fast.retrieval.native import core, use_instruction_set
from romo_fast.space import Space


def observations(x, y, timed=False):
    x, y = torch.tensor(x), torch.tensor((y - y.mean()) / y.std())
    space, free = Space.fit(x.numpy(), np.zeros(x.shape[1], int)), np.ones(x.shape[1], bool)
    times = torch.linspace(0, 1, len(x), dtype=torch.float64) if timed else None
    return Observations(space, x, y, 0 * y, times, None, free, 0, None, torch.device("cpu"), silent)


def wavy(count=160, width=3, **options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, width))
    return observations(x, np.sin(x[:, 0]) + x[:, 1] + 0.1 * rng.normal(size=count), **options)


@pytest.fixture(params=core.instruction_sets())
def every_build(request):
    before = core.instruction_set()
    use_instruction_set(request.param)
    yield
    use_instruction_set(before)


def plain_product(points, anchors, scales, shares):
    r = ((points[:, None] - anchors).abs() * scales[:, None, None]).clamp(max=1)
    k = (1 - r) ** 5 * (8 * r**2 + 5 * r + 1)
    return (1 + shares[:, None, None] * (k - 1)).prod(3)


@pytest.mark.parametrize("width", [1, 7, 29])
def test_the_product_kernel_on_rows_that_differ_in_few_columns(every_build, width):
    random = torch.Generator().manual_seed(width)
    sizes = (270, width), (133, width), (2, width), (2, width)
    points, *rest = (torch.rand(s, generator=random).double() for s in sizes)
    points = points.where(torch.rand(points.shape, generator=random) < 0.1, points[0])
    together = product_kernel(points, *rest)
    torch.testing.assert_close(together, plain_product(points, *rest), rtol=1e-12, atol=0)
    assert together.equal(torch.cat([product_kernel(row, *rest) for row in points.split(1)], 1))


def test_the_product_kernel_and_its_gradients(every_build):
    random = torch.Generator().manual_seed(0)
    sizes = (5, 3), (19, 3), (2, 3), (2, 3)
    points, anchors, scales, shares = (torch.rand(s, generator=random).double() for s in sizes)
    wanted = plain_product(3 * points, anchors, scales, shares)
    torch.testing.assert_close(product_kernel(3 * points, anchors, scales, shares), wanted)
    inputs = [part.requires_grad_() for part in (3 * points, scales, shares)]
    assert torch.autograd.gradcheck(lambda a, *rest: product_kernel(a, anchors, *rest), inputs)
    with pytest.raises(ValueError, match="shapes"):
        product_kernel(points, anchors[:, :2], scales, shares)


def test_a_tree_descends_as_scikit_learns_and_a_damaged_one_is_refused(every_build):
    x = np.random.default_rng(0).random((301, 4), "f4")
    tree = ExtraTreeRegressor(random_state=0).fit(x[:200], x[:200].prod(1))
    features, following, values = map(torch.tensor, _nodes(tree.tree_))
    nodes = [features.int(), following.int(), values.float(), torch.zeros(1).int()]
    np.testing.assert_allclose(descend_trees(torch.tensor(x), *nodes)[:, 0], tree.predict(x), 1e-6)
    for part, value in ((0, 4), (1, 0), (1, 2**31 - 1), (3, -1)):
        damaged = [torch.full_like(n, value) if at == part else n for at, n in enumerate(nodes)]
        with pytest.raises(ValueError, match="damaged"):
            descend_trees(torch.tensor(x), *damaged)


@pytest.mark.parametrize("kind", [Product, Radial])
@pytest.mark.parametrize("timed", [False, True])
def test_a_process_gives_the_textbook_posterior_and_truly_holds_rows_out(kind, timed):
    rows = wavy(timed=timed)
    process, held_out, _ = kind.fit(rows, torch.arange(len(rows)))
    new = rows.designs[:4] + 0.3
    points = process.points(torch.cat([rows.designs, new]))
    prior = process._prior(process.theta, points, points)[0]
    noise = process.noise._replace(times=rows.times if timed else rows.scores[:0])
    full = noise.added_to(prior[None, :-4, :-4].clone(), process.theta)[0]

    belief, weights = process.belief(new), torch.linalg.solve(full, prior[:-4, -4:])
    close = {"atol": 1e-4, "rtol": 1e-2}
    torch.testing.assert_close(belief.mean, rows.scores @ weights, **close)
    covariance = process.covariance(belief[:, None], belief[None])
    torch.testing.assert_close(covariance, prior[-4:, -4:] - prior[-4:, :-4] @ weights, **close)
    rest = torch.arange(32 if timed else 1, len(rows))
    wanted = prior[0, rest] @ torch.linalg.solve(full[rest][:, rest], rows.scores[rest])
    torch.testing.assert_close(held_out[0], wanted, **close)


@pytest.mark.parametrize("width", [5, 90])
def test_the_linear_learner_is_a_ridge_regression(width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, width))
    rows = observations(x, x.sum(1) + rng.normal(size=60))
    linear, held_out, _ = Linear.fit(rows, torch.arange(60))
    features, y, mean = (
        rows.features.double().numpy(),
        rows.scores.numpy(),
        linear.mean(rows.designs),
    )
    penalty = float((y - mean.numpy()) @ mean.numpy() / linear.weights.square().sum())
    np.testing.assert_allclose(mean, Ridge(penalty).fit(features, y).predict(features), atol=0.01)
    without = Ridge(penalty).fit(features[1:], y[1:]).predict(features[:1])
    assert held_out[0] == pytest.approx(without[0], abs=0.05)


def test_the_sampler_draws_from_a_known_density():
    def density(theta):
        return -((theta - 1) / 0.5).square().sum(1) / 2, -(theta - 1) / 0.25

    random, start = torch.Generator().manual_seed(0), torch.zeros(500, 2, dtype=torch.float64)
    assert (tuning.peak(density, start[:1], 45, lambda: None) - 1).abs().max() < 0.05
    drawn = tuning.samples(density, start, 12, random, lambda: None)[-1]
    assert drawn.mean() == pytest.approx(1, abs=0.06) and drawn.std() == pytest.approx(
        0.5, abs=0.05
    )


def test_expected_improvement_keeps_its_digits():
    z = np.array([-20, -3, 0, 2, 8.0])
    found = log_expected_improvement(torch.tensor(2 * z), torch.tensor(2.0).double(), 0)
    np.testing.assert_allclose(found, np.log(2 * (z * norm.cdf(z) + norm.pdf(z))), 1e-6)


@pytest.mark.parametrize("sign", [1, -1, 0])
def test_a_scale_bends_only_a_poor_tail_and_can_be_undone(sign):
    values = np.exp(np.random.default_rng(0).normal(size=200))
    scale = Scale.robust(values, sign)
    assert (scale.bend > 1e5) == (sign == 1)
    np.testing.assert_allclose(scale.to_values(torch.tensor(scale.to_scores(values))), values, 1e-6)
    far = torch.tensor([-30, 0, 30]).double()
    torch.testing.assert_close(scale.threshold(scale.to_values(far)), far)


def test_penalties_are_failures_but_rare_hits_and_zeros_are_measurements():
    usual = np.linspace(5, 8, 50)
    for penalty in ([-1000] * 70, [-np.inf], [-1e3, -1e9], [-np.finfo(float).max]):
        assert symptoms.failures(np.r_[usual, penalty], 1).tolist() == [0] * 50 + [1] * len(penalty)
    hits = np.r_[usual, 90 + np.arange(6) / 10]
    assert not (symptoms.failures(hits, 1) | symptoms.blunders(hits, 1)).any()
    assert not symptoms.failures(np.r_[usual, 0, 0, 0], 1).any()


def test_a_range_is_inferred_only_where_values_pile_up():
    normal = np.random.default_rng(0).normal(size=300)
    assert symptoms.possible_range(normal) == (-np.inf, np.inf)
    assert symptoms.possible_range(50 + 10 * normal) == (-np.inf, np.inf)
    assert symptoms.possible_range((20 + 40 * normal).clip(0, 93)) == (0, 93)
    assert symptoms.possible_range(abs(normal) / abs(normal).max() * 95) == (0, 100)
    assert symptoms.possible_range(normal.clip(None, 0.7)) == (-np.inf, 0.7)


def test_drift_is_noticed_but_sorting_and_grids_are_none():
    rng = np.random.default_rng(0)
    x = rng.random((300, 2))
    y = np.sin(6 * x[:, 0]) + 0.1 * rng.normal(size=300)
    assert symptoms.drifts(observations(x, y + rng.normal(0, 0.2, 300).cumsum()))
    for order in (np.arange(300), y.argsort(), x[:, 0].argsort()):
        assert not symptoms.drifts(observations(x[order], y[order]))
    grid = np.mgrid[:15, :15].reshape(2, -1).T * 1.0
    assert not symptoms.drifts(observations(grid, np.sin(grid.prod(1) / 30)))


def test_separate_paths_are_no_drift_unless_the_score_carries_over():
    rng = np.random.default_rng(0)
    paths = rng.normal(size=(8, 1, 20)) + rng.normal(0, 0.03, (8, 60, 20)).cumsum(1)
    x, steps = paths.reshape(-1, 20), rng.normal(0.1, 0.3, (8, 60))
    assert not symptoms.drifts(observations(x, steps.cumsum(1).ravel()))
    assert symptoms.drifts(observations(x, steps.cumsum()))
    assert symptoms.drifts(observations(x[:, :2], steps.cumsum(1).ravel()))  # these paths meet
