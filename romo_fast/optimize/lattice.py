"""Lattice reduction (Lenstra, Lenstra and Lovász), for integer programs with thin constraints."""

import numpy as np

LOVASZ = 0.75  # the textbook value: nearer 1 takes more swaps for a slightly shorter basis
SWAPS = 200  # per vector. Only rounding errors need more, and a half-reduced basis is still valid


def reduce_basis(basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix of whole numbers and its inverse, which is whole too, such that the columns of
    `basis @ matrix` are short and nearly orthogonal. The longest come last."""
    order = np.argsort(np.linalg.norm(basis, axis=0), kind="stable")
    r, identity = np.linalg.qr(basis[:, order], mode="r"), np.eye(len(order))
    both, inverse = np.vstack([r, identity[:, order]]), identity[order]
    r, matrix = np.vsplit(both, 2)  # views, which take the same operations on their columns
    k, swaps = 1, SWAPS * len(order)
    while k < len(order) and swaps:
        for j in reversed(range(k)):
            if times := round(r.item(j, k) / r.item(j, j)):
                both[:, k] -= times * both[:, j]
                inverse[j] += times * inverse[k]
        a, b = r.item(k - 1, k), r.item(k, k)
        if a * a + b * b >= LOVASZ * r.item(k - 1, k - 1) ** 2:
            k += 1
            continue
        pair = slice(k - 1, k + 1)
        both[:, pair], inverse[pair] = both[:, pair][:, ::-1], inverse[pair][::-1]
        r[pair] = np.array([[a, b], [-b, a]]) / np.hypot(a, b) @ r[pair]  # triangular again
        r[k, k - 1] = 0
        k, swaps = max(k - 1, 1), swaps - 1
    return matrix, inverse
