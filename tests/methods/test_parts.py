"""The surrogate's parts, against plain references."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from romo_fast.methods import PAPER, Settings
from romo_fast.methods.adam import Adam
from romo_fast.methods.batches import Batches, split_rows
from romo_fast.methods.memory import Memory
from romo_fast.methods.romo import Romo
from romo_fast.methods.soap import Soap
from romo_fast.nn import RidgeAggregation
from romo_fast.progress import silent


@pytest.fixture
def random():
    return torch.Generator().manual_seed(0)


def test_the_loss_is_equation_10_and_the_dual_is_never_negative(random):
    romo = Romo(torch.ones(3), replace(PAPER, hidden=(8,), alignment=2.0, tau=5.0), random)
    x, retrieved, y = torch.randn(1, 30, 8, generator=random).split([3, 4, 1], 2)
    f, g = romo(x, retrieved)
    wanted = ((f + g) / 2 - y[..., 0]).square().mean() + 2 * (f - g).square().mean()
    torch.testing.assert_close(
        romo.loss(x, retrieved, y[..., 0]), wanted + 0.1 * ((f - g).mean() - 5)
    )
    for tau, multiplier in ((5.0, 0), (-500.0, pytest.approx(0.3, abs=0.1))):
        romo.dual.tau = tau
        for _ in range(30):
            romo.loss(x, retrieved, y[..., 0])
        assert romo.dual.multiplier.item() == multiplier


@pytest.mark.parametrize("similarity", ["rbf", "inner", "cosine"])
def test_a_logged_row_does_not_retrieve_itself(similarity, random):
    rows = torch.randn(200, 3, generator=random)
    memory = Memory(rows, rows[:, 0], Settings(similarity=similarity))
    assert memory.neighbours(rows).equal(
        memory.index.search(rows, 10, exclude=torch.arange(200))[1]
    )
    assert memory.neighbours(rows + 0.01).equal(memory.index.search(rows + 0.01, 10)[1])


def test_a_held_out_block_of_time_retrieves_nothing_from_itself(random):
    x = torch.arange(100.0)[:, None]
    split = split_rows(100, 1, 5, Settings(), torch.arange(100), random)
    assert sorted(split.checked.sort().values.tolist()) == np.arange(100).reshape(5, 20).tolist()
    for held in split.checked:
        labels = torch.isin(torch.arange(100), held).float()
        batches = Batches(x, labels, split)
        batches.retrieve(
            Memory(x[split.pool], labels[split.pool], Settings()),
            RidgeAggregation(),
            Settings(),
            silent,
        )
        _, retrieved, y = batches.held_out()
        assert (retrieved[..., -1][y == 1] == 0).all()


def test_a_row_with_twins_does_not_retrieve_its_own_label(random):
    x, labels, settings = torch.arange(60.0)[:, None] // 3, torch.eye(60)[7], Settings(k=2)
    split = split_rows(60, 1, 2, settings, None, random)
    batches, memory = Batches(x, labels, split), Memory(x[split.pool], labels[split.pool], settings)
    batches.retrieve(memory, RidgeAggregation(), settings, silent)
    assert batches.of(torch.tensor([6, 7, 8]))[1][:, -1].tolist() == [0.5, 0, 0.5]


def test_soap_beats_adam_on_badly_conditioned_least_squares(random):
    x = (
        torch.randn(100, 8, generator=random)
        * torch.logspace(0, -2, 8)
        @ torch.randn(8, 8, generator=random)
    )
    wanted, losses = torch.randn(1, 8, 8, generator=random), []
    for kind in (Soap, Adam):
        weights = torch.zeros(1, 8, 8, requires_grad=True)
        optimizer = kind([weights], 0.1, 0)
        for step in range(200):
            optimizer.rate = 0.1 * (1 - step / 200)
            optimizer.minimize(loss := (x @ (weights - wanted)).square().mean())
        losses.append(loss.item())
    assert losses[0] < losses[1] / 5 < 0.01
