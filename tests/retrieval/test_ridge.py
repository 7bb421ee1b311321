import numpy as np
import pytest
import torch

import romo_fast as rf
from tests.retrieval import reference

pytestmark = pytest.mark.usefixtures("instruction_set")
every_form = pytest.mark.parametrize("normalize", reference.NORMALIZATIONS)


def problem(batch=11, rows=60, width=7, k=5, offset=0.0, scale=1.0):
    random = torch.Generator().manual_seed(0)
    shapes = (batch, width), (rows, width), (rows,)
    values = [offset + scale * torch.randn(shape, generator=random) for shape in shapes]
    ids = torch.rand(batch, rows, generator=random).argsort(1)[:, :k]
    return *(tensor.requires_grad_() for tensor in values), ids


def ours(queries, pool, labels, ids, ridge, normalize):
    weights = rf.ridge_weights(queries, pool, ids, ridge, normalize)
    return weights, *rf.ridge_aggregate(queries, pool, labels, ids, ridge, normalize)


def values_and_gradients(function, inputs, normalize, ridge=0.1):
    outputs = function(*inputs, ridge, normalize)
    random = torch.Generator().manual_seed(1)
    loss = sum((output * torch.randn(output.shape, generator=random)).sum() for output in outputs)
    return *outputs, *torch.autograd.grad(loss, inputs[:3])


def assert_matches_reference(inputs, normalize, tolerance=2e-5):
    found, wanted = (values_and_gradients(f, inputs, normalize) for f in (ours, reference.ridge))
    for a, b in zip(found, wanted, strict=True):
        torch.testing.assert_close(
            a, b.float(), rtol=0, atol=tolerance * b.abs().max().item() + 1e-9
        )


@every_form
@pytest.mark.parametrize(
    ("batch", "width", "k"),
    [(1, 1, 1), (9, 3, 10), (7, 2, 2), (33, 24, 9), (300, 138, 10), (3, 5126, 10), (5, 301, 50)],
)
def test_values_and_gradients_match_float64(normalize, batch, width, k):
    assert_matches_reference(problem(batch, 60, width, k), normalize)


@every_form
def test_identical_neighbours(normalize):
    *tensors, ids = problem()
    inputs = (*tensors, ids[:, [0, 0, 0, 1]])
    assert_matches_reference(inputs, normalize)


@pytest.mark.parametrize(
    ("normalize", "offset", "scale"),
    [("affine", 1e3, 1), ("affine", 1e6, 1), ("affine", 0, 1e3), ("l1", 1e3, 1), ("sum", 1e3, 1)],
)
@pytest.mark.parametrize("width", [3, 40])
def test_large_offsets_and_spreads(normalize, offset, scale, width):
    assert_matches_reference(
        problem(width=width, k=10, offset=offset, scale=scale), normalize, 1e-4
    )


@every_form
@pytest.mark.parametrize("scale", [1e-30, 1e10, 1e30])
def test_stays_finite_where_the_ridge_is_lost_in_rounding(normalize, scale):
    queries, pool, _, ids = problem(width=3, k=10, scale=scale)
    weights = rf.ridge_weights(queries, pool, ids, normalize=normalize)
    total = (weights.abs() if normalize == "l1" else weights).sum(1)
    torch.testing.assert_close(total, torch.ones(11), rtol=0, atol=1e-3)


@pytest.mark.parametrize("normalize", ["l1", "sum"])
def test_a_query_at_the_origin_gets_uniform_weights_without_gradient(normalize):
    _, pool, labels, ids = problem(batch=1)
    origin = torch.zeros(1, 7, requires_grad=True)
    x, y = rf.ridge_aggregate(origin, pool, labels, ids, normalize=normalize)
    torch.testing.assert_close(x, pool[ids].mean(1))
    (x.sum() + y.sum()).backward()
    assert (origin.grad == 0).all()
    torch.testing.assert_close(pool.grad[ids[0]], torch.full((5, 7), 0.2))


def test_gradients_do_not_depend_on_the_threads(set_threads):
    inputs, results = problem(batch=500, rows=90, width=64), []
    for threads in (1, 3):
        set_threads(threads)
        results.append(values_and_gradients(ours, inputs, "affine"))
    assert all(map(torch.equal, *results, strict=True))


@pytest.mark.parametrize("wanted", range(3))
def test_each_gradient_alone(wanted):
    inputs = [tensor.detach() for tensor in problem()]
    inputs[wanted].requires_grad_()
    found, expected = (
        torch.autograd.grad(f(*inputs, 0.1, "affine")[2].sum(), inputs[wanted])
        for f in (ours, reference.ridge)
    )
    torch.testing.assert_close(found, expected)


def test_an_empty_batch():
    queries, pool, labels, ids = problem(batch=0)
    x, y = rf.ridge_aggregate(queries, pool, labels, ids)
    (x.sum() + y.sum()).backward()
    assert x.shape == (0, 7) and y.shape == (0,) and (pool.grad == 0).all()


def test_a_second_derivative_raises():
    queries, pool, labels, ids = problem()
    y = rf.ridge_aggregate(queries, pool, labels, ids)[1]
    with pytest.raises(RuntimeError, match="differentiate"):
        (gradient,) = torch.autograd.grad(y.sum(), queries, create_graph=True)
        (gradient.square().sum() + y.sum()).backward()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ids": [[0, 4]]}, "id 4 is out of range"),
        ({"ids": [[-1, 0]]}, "id -1 is out of range"),
        ({"ids": [[0.0, 1.0]]}, "integers"),
        ({"ids": [[0], [1]]}, "each of the 1 queries"),
        ({"ids": [[]]}, "1 to 1024 neighbours"),
        ({"queries": [[1.0]]}, "same width"),
        ({"queries": [[np.inf, 0]]}, "row 0 of the queries holds NaN"),
        ({"queries": [[np.nan, 0]], "normalize": "sum"}, "row 0 of the queries holds NaN"),
        ({"pool": [[0, 0], [0, np.nan], [0, 0], [0, 0]]}, "row 1 of the pool holds NaN"),
        ({"labels": [0, np.nan, 0, 0]}, "row 1 of the labels holds NaN"),
        ({"labels": [0, 0]}, "each of the 4 pool rows"),
        ({"ridge": 0}, "ridge must be positive"),
        ({"normalize": "l2"}, "normalize"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_errors_name_their_cause(change, message, dtype):
    good = {"queries": [[1, 2]], "pool": np.ones((4, 2)), "labels": np.ones(4), "ids": [[0, 1]]}
    given = good | change
    floats = {name: np.array(given[name], dtype) for name in ("queries", "pool", "labels")}
    with pytest.raises((ValueError, TypeError), match=message):
        rf.ridge_aggregate(**given | floats)


@pytest.mark.filterwarnings("ignore")
def test_export_and_tensors_without_values():
    queries, pool, _, ids = (tensor.detach().contiguous() for tensor in problem())

    def weights(queries):
        return rf.ridge_weights(queries, pool, ids)

    class Weights(torch.nn.Module):
        def forward(self, queries):
            return weights(queries)

    exported = torch.export.export(Weights(), (queries + 1,)).module()
    assert exported(queries).equal(weights(queries))
    assert weights(queries.numpy()[::-1][::-1]).tolist() == weights(queries).tolist()
    torch.testing.assert_close(torch.func.functionalize(weights)(queries), weights(queries))
    with pytest.raises(ValueError, match="contiguous float32"):
        torch.ops.romo_fast.ridge(queries.bfloat16(), pool, None, ids, 0.1, 0)


@pytest.mark.parametrize("with_labels", [True, False])
def test_opcheck(with_labels):
    queries, pool, labels, ids = problem()
    arguments = queries, pool, labels if with_labels else None, ids.contiguous(), 0.1, 0
    results = torch.library.opcheck(torch.ops.romo_fast.ridge.default, arguments)
    assert set(results.values()) == {"SUCCESS"}
