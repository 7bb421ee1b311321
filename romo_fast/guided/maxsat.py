"""MaxSAT problems, read from DIMACS files."""

import re
from pathlib import Path

import numpy as np

from romo_fast.guided.optimize import MOST_BITS


class MaxSat:
    """An objective that counts satisfied clauses. Literal v is bit v − 1, and −v its negation."""

    def __init__(self, n_bits: int, clauses: list[list[int]]) -> None:
        self.n_bits, self.clauses = n_bits, clauses
        self._literals = np.array([literal for clause in clauses for literal in clause], int)
        self._owners = np.repeat(np.arange(len(clauses)), [len(clause) for clause in clauses])

    def __call__(self, x: np.ndarray) -> float:
        holds = x[abs(self._literals) - 1] == (self._literals > 0)
        return float(np.count_nonzero(np.bincount(self._owners[holds])))


def read_dimacs(path: str | Path) -> MaxSat:
    """Read a CNF file. Clauses may span or share lines, and a `%` line ends them, as in SATLIB."""
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    text = re.sub(r"(?m)^[ \t]*c.*", "", text).partition("%")[0]
    if not (header := re.match(r"\s*p\s+cnf\s+(\d{1,99})\s+(\d{1,99})\b", text)):
        raise ValueError(f"{path} is not DIMACS CNF: it must open with 'p cnf VARIABLES CLAUSES'")
    n_bits, n_clauses = map(int, header.groups())
    if n_bits > MOST_BITS:
        raise ValueError(f"{path} has {n_bits:,} variables, and the limit is {MOST_BITS:,}")

    clauses: list[list[int]] = [[]]
    for word in text[header.end() :].split():
        if not re.fullmatch(r"[-+]?\d{1,9}", word) or abs(int(word)) > n_bits:
            raise ValueError(
                f"{path}: clause {len(clauses)} holds {word[:20]!r}, "
                f"but a literal is a whole number from -{n_bits} to {n_bits}"
            )
        if literal := int(word):
            clauses[-1].append(literal)
        else:
            clauses.append([])
    if not clauses[-1]:  # the last clause need not end in 0
        clauses.pop()
    if len(clauses) < n_clauses or any(clauses[n_clauses:]):
        raise ValueError(
            f"{path} declares {n_clauses} clauses but holds {len(clauses)}: "
            "check that the file is whole and that each clause ends in 0"
        )
    return MaxSat(n_bits, clauses[:n_clauses])
