"""The CPU ridge functions' own tests on the CUDA kernels, and the unchecked operator."""

import pytest
import torch

import romo_fast as rf
from romo_fast.retrieval import ridge_aggregate, ridge_weights
from romo_fast.retrieval.ridge_op import ridge_op
from tests.retrieval import test_ridge
from tests.retrieval.test_ridge import assert_matches_reference, every_form, problem


@pytest.fixture(autouse=True)
def tensors_on_the_device(to_device, monkeypatch):
    def back(tensor):
        return tensor.cpu().as_subclass(torch.Tensor)

    def weights(queries, pool, ids, *settings, **named):
        return back(ridge_weights(*map(to_device, (queries, pool, ids)), *settings, **named))

    def aggregate(queries, pool, labels, ids, *settings, **named):
        tensors = map(to_device, (queries, pool, labels, ids))
        return tuple(map(back, ridge_aggregate(*tensors, *settings, **named)))

    monkeypatch.setattr(rf, "ridge_weights", weights)
    monkeypatch.setattr(rf, "ridge_aggregate", aggregate)


test_identical_neighbours = test_ridge.test_identical_neighbours
test_large_offsets_and_spreads = test_ridge.test_large_offsets_and_spreads
test_stays_finite = test_ridge.test_stays_finite_where_the_ridge_is_lost_in_rounding
test_origin = test_ridge.test_a_query_at_the_origin_gets_uniform_weights_without_gradient
test_each_gradient_alone = test_ridge.test_each_gradient_alone
test_an_empty_batch = test_ridge.test_an_empty_batch
test_a_second_derivative_raises = test_ridge.test_a_second_derivative_raises


@every_form
@pytest.mark.parametrize(
    ("batch", "width", "k"),
    [(1, 1, 1), (9, 3, 10), (7, 31, 2), (8, 32, 9), (3, 5126, 10), (2, 301, 50), (2, 1, 300)],
)
def test_values_and_gradients_match_float64(normalize, batch, width, k):
    assert_matches_reference(problem(batch, k + 10, width, k), normalize)


@every_form
@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, torch.inf, "row 1 of the queries holds NaN"),
        (1, torch.nan, "row 1 of the pool holds NaN"),
        (2, torch.nan, "row 1 of the labels holds NaN"),
        (3, -1, "id -1 is out of range"),
        (3, 3, "id 3 is out of range"),
        (3, 2**62, f"id {2**62} is out of range"),
    ],
)
def test_a_bad_value_raises_or_spoils_its_query_alone(
    normalize, position, value, message, to_device
):
    inputs = [t.detach() for t in problem(batch=2, rows=3)[:3]] + [torch.tensor([[0, 2], [0, 1]])]
    wanted = ridge_aggregate(*inputs, normalize=normalize)
    inputs[position][1] = value
    with pytest.raises(ValueError, match=message):
        rf.ridge_aggregate(*inputs, normalize=normalize)

    leaves = [to_device(tensor).requires_grad_() for tensor in inputs[:3]]
    form = test_ridge.reference.NORMALIZATIONS.index(normalize)
    x, y = ridge_op(*leaves, to_device(inputs[3]), 0.1, form)
    d_queries = torch.autograd.grad(x.sum() + y.sum(), leaves)[0]
    assert x[0].tolist() == pytest.approx(wanted[0][0].tolist())
    assert y.isnan().tolist() == d_queries.isnan().any(1).tolist() == [False, True]


def test_an_empty_pool_is_never_read(to_device):
    leaves = [to_device(torch.ones(shape)).requires_grad_() for shape in [(1, 2), (0, 2), 0]]
    x, y = ridge_op(*leaves, to_device([[0] * 9]), 0.1, 0)
    assert x.isnan().all() and torch.autograd.grad(y, leaves)[0].isnan().all()


def test_the_unchecked_operator_refuses_what_it_would_misread(to_device):
    queries, pool, labels, ids = map(to_device, problem())
    ids = ids.contiguous()
    with pytest.raises(ValueError, match="float32"):
        ridge_op(queries.half(), pool, labels, ids, 0.1, 0)
    with pytest.raises(ValueError, match="contiguous"):
        ridge_op(queries, pool, labels, ids[:, :2], 0.1, 0)
    with pytest.raises(ValueError, match="move them to one"):
        ridge_op(queries, pool.to("meta"), labels, ids, 0.1, 0)
