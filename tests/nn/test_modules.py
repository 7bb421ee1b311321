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

    def aggregate(ids):
        x, y = module(queries * 2, pool, labels, ids)
        return x.sum() + y.square().sum() + rf.ridge_weights(queries, pool, ids)[:, 0].sum()

    def results(search, function):
        value = function(search(queries, 5)[1])
        return value, *torch.autograd.grad(value, (queries, pool, labels))

    compiled = (
        torch.compile(index.search, backend="eager"),
        torch.compile(aggregate, fullgraph=True),
    )
    torch.testing.assert_close(results(*compiled), results(index.search, aggregate))
