"""`romo-fast guided`: MaxSAT by expert-guided Bayesian optimization."""

import re
import sys
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
lazy import numpy as np

from romo_fast.cli import shared
from romo_fast.progress import silent
from romo_fast.terminal import progress_bars
lazy from romo_fast.guided import TerminalExpert, maximize, read_dimacs, read_journal


def guided(
    problem: Annotated[Path, Argument(description="A DIMACS CNF file.")],
    budget: Annotated[int, Option(ge=1, description="The most assignments to evaluate.")] = 1000,
    ask: Annotated[
        bool, Option("--ask", description="Be the expert: give each prior yourself.")
    ] = False,
    fix: Annotated[str, Option(description="Literals to hold true, such as 3,-7.")] = "",
    journal: Annotated[
        Path | None, Option(description="Record evaluations here, and resume.")
    ] = None,
    method: Annotated[str, Option(description="bits, or paper for the published form.")] = "bits",
    seed: shared.Seed = 0,
) -> None:
    """Satisfy as many clauses of a formula as a budget of evaluations allows.

    Example: romo-fast guided uf20-01.cnf --budget 300 --journal run.jsonl
    """
    formula = read_dimacs(problem)
    fixed = _fixed_bits(fix, formula.n_bits)
    earlier = read_journal(journal) if journal and journal.exists() else []
    if any(len(x) != formula.n_bits or formula(x) != value for x, value in earlier):
        raise ValueError(f"{journal} is the journal of another problem: name a new file")

    done = count(len(earlier) + 1)
    with nullcontext(silent) if ask else progress_bars() as progress:

        def objective(x: np.ndarray) -> float:
            progress("Searching", next(done), budget)
            return formula(x)

        try:
            result = maximize(
                objective,
                formula.n_bits,
                budget,
                TerminalExpert() if ask else None,
                seed,
                fixed=fixed,
                target=len(formula.clauses),
                journal=journal,
                method=method,
            )
        except KeyboardInterrupt as interrupt:
            print("", *getattr(interrupt, "__notes__", []), sep="\n", file=sys.stderr)
            raise

    satisfied = f"{result.value:.0f} of {len(formula.clauses)} clauses satisfied"
    print(f"c {satisfied} after {len(result.evaluations)} evaluations")
    print("s SATISFIABLE" if result.value == len(formula.clauses) else "s UNKNOWN")
    print("v", *(variable if bit else -variable for variable, bit in enumerate(result.x, 1)), 0)


def _fixed_bits(literals: str, n_bits: int) -> dict[int, int]:
    fixed: dict[int, int] = {}
    for word in literals.replace(",", " ").split():
        if not (re.fullmatch(r"-?\d+", word) and 1 <= abs(int(word)) <= n_bits):
            raise ValueError(f"--fix takes variables from 1 to {n_bits}, as in 1,-2, not {word!r}")
        bit = int(int(word) > 0)
        if fixed.setdefault(abs(int(word)) - 1, bit) != bit:
            raise ValueError(f"--fix holds both {word} and its negation: keep one")
    return fixed
