from fractions import Fraction

import numpy as np
import pytest

from romo_fast.guided import Cell, Reduction


def by_halving(point, order, n_bits):
    """Algorithm 1 as the paper words it, in exact arithmetic."""
    row, low, high = [None] * n_bits, Fraction(0), Fraction(2 ** len(order))
    for position in order:
        middle = (low + high) / 2
        row[position] = int(point >= middle)
        low, high = (middle, high) if point >= middle else (low, middle)
    return row


@pytest.mark.parametrize("n_bits", [1, 8, 53, 54, 65, 1100])
def test_agrees_with_halving_at_any_length(n_bits):
    reduction, size = Reduction(Cell(n_bits), seed=1), 2**n_bits
    for point in [0, 1, size // 2 - 1, size // 2, size - 1, Fraction(size, 3)]:
        row = reduction.assignment(point)
        assert row.tolist() == by_halving(point, reduction.order, n_bits)
        assert reduction.points(row[None])[0] == int(point)


def test_shuffles_are_different_functions_with_the_same_values():
    cell, weights = Cell(6, {1: 1, 4: 0}), 2 ** np.arange(6)
    functions = [Reduction(cell, seed).function(weights.dot, scale=3) for seed in (0, 1)]
    first, second = ([function(point) for point in range(16)] for function in functions)
    assert first != second
    assert sorted(first) == sorted(second) == [3 * n for n in range(64) if n & 0b10010 == 0b10]


def test_refuses_points_outside_and_scales_that_move_the_optimum():
    reduction = Reduction(Cell(3))
    for point in (-1, 8, np.nan):
        with pytest.raises(ValueError, match="must lie in"):
            reduction.assignment(point)
    with pytest.raises(ValueError, match="scale must be positive"):
        reduction.function(sum, scale=-1)
