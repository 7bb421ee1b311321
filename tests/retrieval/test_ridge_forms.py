"""The ridge functions on other dtypes and shapes, and under torch's transforms."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import romo_fast as rf
from romo_fast.retrieval.ridge_op import ridge_with_pullback
from tests.retrieval import reference
from tests.retrieval.test_ridge import every_form, problem

# Torch's forward mode loads some of its own rules through its deprecated scripting.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


def plain_problem(**sizes):
    return [tensor.detach().contiguous() for tensor in problem(**sizes)]


def aggregate_in_float64(*inputs, normalize="affine"):
    return reference.ridge(*inputs, 0.1, normalize)[1:]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_results_take_the_inputs_dtype(dtype):
    *values, ids = plain_problem()
    values = [tensor.to(dtype).requires_grad_() for tensor in values]
    x, y = rf.ridge_aggregate(*values, ids)
    wanted = [tensor.to(dtype) for tensor in reference.ridge(*values, ids, 0.1, "affine")]
    torch.testing.assert_close([rf.ridge_weights(*values[:2], ids), x, y], wanted)
    assert {gradient.dtype for gradient in torch.autograd.grad(y.sum(), values)} == {dtype}


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_rows_far_from_the_origin_lose_no_digits(dtype):
    *values, ids = (tensor.numpy() for tensor in plain_problem(scale=20))
    near = [np.round(array).astype(dtype) for array in values]
    far = rf.ridge_aggregate(*(array + 1_700_000_000 for array in near), ids)
    for found, wanted in zip(far, rf.ridge_aggregate(*near, ids), strict=True):
        np.testing.assert_allclose(found - 1_700_000_000, wanted, atol=1e-4)


@every_form
def test_float64_passes_gradcheck_in_both_modes(normalize):
    *values, ids = plain_problem(batch=2, rows=5, width=3, k=3)
    assert torch.autograd.gradcheck(
        lambda *given: rf.ridge_aggregate(*given, ids, normalize=normalize),
        [tensor.double().requires_grad_() for tensor in values],
        check_forward_ad=True,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("leading", [(), (12,), (3, 4), (2, 0, 3)])
def test_leading_dimensions_and_labels_of_several_columns(leading, dtype):
    queries, pool, _, ids = plain_problem(batch=int(np.prod(leading)))
    values = [t.to(dtype).requires_grad_() for t in (queries, pool, pool[:, :2].sin())]
    x, y = rf.ridge_aggregate(values[0].view(*leading, 7), *values[1:], ids.view(*leading, 5))
    assert x.shape == (*leading, 7) and y.shape == (*leading, 2)
    columns = [aggregate_in_float64(*values[:2], column, ids)[1] for column in values[2].T]
    wanted = torch.stack(columns, 1).to(dtype).view(y.shape)
    torch.testing.assert_close(y, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(t.sin().sum(), values) for t in (y, wanted)))


@pytest.mark.parametrize("moved", range(3))
def test_forward_mode(moved):
    def tangents(aggregate):
        inputs = plain_problem()
        with forward_ad.dual_level():
            inputs[moved] = forward_ad.make_dual(inputs[moved], inputs[moved].cos())
            return forward_ad.unpack_dual(aggregate(*inputs)[1]).tangent.float()

    torch.testing.assert_close(tangents(rf.ridge_aggregate), tangents(aggregate_in_float64))


def test_the_kernels_refuse_tangents_that_reach_them():
    queries, pool, labels, ids = plain_problem()
    y = rf.ridge_aggregate(queries.requires_grad_(), pool, labels, ids)[1]
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(queries.detach(), torch.ones_like(queries))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            torch.autograd.grad(y, queries, dual[:, 0])
        for kernel in (ridge_with_pullback, torch.ops.romo_fast.ridge):
            with pytest.raises(NotImplementedError, match="forward"):
                kernel(dual, pool, labels, ids, 0.1, 0)


@every_form
def test_vmap_grad_and_jacobians(normalize):
    queries, pool, labels, ids = plain_problem(offset=1)

    def results(aggregate):
        def y(query, pool, row):
            return aggregate(query[None], pool, labels, row[None], normalize=normalize)[1][
                0
            ].float()

        each = (0, None, 0)
        return (
            torch.vmap(y, each)(queries, pool, ids),
            torch.vmap(y, (None, 0, None))(queries[0], torch.stack([pool, 2 * pool]), ids[0]),
            torch.vmap(torch.func.grad(y, (0, 1)), each)(queries, pool, ids),
            torch.func.jacfwd(y)(queries[0], pool, ids[0]),
        )

    torch.testing.assert_close(results(rf.ridge_aggregate), results(aggregate_in_float64))


def test_bad_values_raise_under_vmap():
    queries, pool, _, ids = plain_problem()
    weights = torch.vmap(rf.ridge_weights, (0, None, 0))
    with pytest.raises(ValueError, match="id -1 is out of range"):
        weights(queries, pool, torch.full_like(ids, -1))
    with pytest.raises(ValueError, match="NaN or infinity"):
        weights(queries * torch.nan, pool, ids)
