import pytest
import torch

import romo_fast as rf
from tests.retrieval.test_ridge import problem


def test_attention_is_equation_5():
    queries, pool, labels, ids = problem()
    attention = rf.nn.AttentionAggregation(7, gamma=3)
    scores = torch.einsum("bki,ij,bj->bk", pool[ids], attention.key @ attention.query.T, queries)
    weights = 3 * (scores / 7**0.5).softmax(1) - 2 / 5
    assert weights.min() < 0
    wanted = torch.einsum("bk,bki->bi", weights, pool[ids]), (weights * labels[ids]).sum(1)
    torch.testing.assert_close(attention(queries, pool, labels, ids), wanted)


def test_members_are_independent_networks():
    networks, x = rf.nn.Networks((3, 5, 2), members=4), torch.randn(6, 3)
    (w1, w2), (b1, b2) = networks.weights, networks.biases
    torch.testing.assert_close(networks(x)[2], (x @ w1[2] + b1[2]).relu() @ w2[2] + b2[2])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_works_under_torch_compile():
    queries, pool, labels, _ = problem()
    index, module = rf.Index(pool), rf.nn.RidgeAggregation(normalize="l1")

    def loss(index, allow):
        ids = index.search(queries * 2, 5, allow=allow)[1]
        x, y = module(queries * 2, pool, labels, ids)
        return x.sum() + y.square().sum() + rf.ridge_weights(queries, pool, ids)[:, 0].sum()

    def results(function, *arguments):
        value = function(*arguments)
        return value, *torch.autograd.grad(value, (queries, pool, labels))

    compiled, allow = torch.compile(loss, fullgraph=True), torch.arange(60) % 3 > 0
    torch.testing.assert_close(results(compiled, index, allow), results(loss, index, allow))
    other = rf.Index(pool.flip(1))
    index.remove(range(20))
    with torch.compiler.set_stance("fail_on_recompile"):
        for each in (index, other):
            torch.testing.assert_close(results(compiled, each, allow), results(loss, each, allow))


def test_search_and_ridge_together_under_vmap_and_grad():
    queries, pool, labels, _ = (tensor.detach() for tensor in problem())
    index, own = rf.Index(pool), torch.arange(11)
    masks = torch.arange(60) % 11 != own[:, None]

    def y(query, own, allow):
        return rf.ridge_aggregate(query, pool, labels, index.search(query, 5, own, allow)[1])[1]

    for allow, dim in [(masks, 0), (masks[0], None)]:
        found = torch.vmap(torch.func.grad(y), (0, 0, dim))(queries, own, allow)
        leaves = queries.clone().requires_grad_()
        sum(map(y, leaves, own, allow.expand(11, -1), strict=True)).backward()
        torch.testing.assert_close(found, leaves.grad)


@pytest.mark.parametrize("module", [rf.nn.RidgeAggregation(), rf.nn.AttentionAggregation(7)])
def test_leading_dimensions_and_labels_of_several_columns(module):
    queries, pool, labels, ids = problem(batch=12)
    x, y = module(queries.view(3, 4, 7), pool, labels[:, None].expand(-1, 2), ids.view(3, 4, 5))
    assert x.shape == (3, 4, 7) and y.shape == (3, 4, 2)
    wanted = module(queries, pool, labels, ids)
    torch.testing.assert_close((x.flatten(0, 1), y[..., 1].flatten()), wanted)
