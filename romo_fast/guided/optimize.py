"""`maximize`: spends a budget on the search's assignments, and keeps every score safe."""

import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path

import numpy as np

from romo_fast.guided.evaluations import Evaluation, Evaluations, as_text
from romo_fast.guided.experts import Expert, FittedExpert
from romo_fast.guided.journal import append_to_journal, resume_journal
from romo_fast.guided.process import ACQUISITIONS
from romo_fast.guided.reduction import Cell, Objective
from romo_fast.guided.search import METHODS, Search

MOST_BITS = 10_000


@dataclass(frozen=True, eq=False)
class Result:
    """The best assignment, its score, and every (x, value) pair in the order of evaluation."""

    x: np.ndarray
    value: float
    evaluations: list[Evaluation] = field(repr=False)


def maximize(
    objective: Objective,
    n_bits: int,
    budget: int = 2000,
    expert: Expert | None = None,
    seed: int = 0,
    *,
    fixed: Mapping[int, int] | None = None,
    target: float = math.inf,
    journal: str | Path | None = None,
    method: str = "bits",
    acquisition: str | None = None,
) -> Result:
    """Look for the array of `n_bits` zeros and ones that `objective` scores highest.

    Args:
        budget: The most evaluations to make, counting those already in the journal.
        expert: Gives a `Prior` for each cell; a `FittedExpert` by default.
        fixed: Bits to hold, as {position: 0 or 1}.
        target: Stop once a score reaches this.
        journal: A file to resume from, and to add each evaluation to. Without one, a run that is
            interrupted writes a temporary journal and names it in a note on the exception.
        method: "bits", or "paper" for a kernel on a shuffled interval and a split after each prior.
        acquisition: "ei" (the default for "bits"), "ucb2" (for "paper") or "ei2".
    """
    if not (isinstance(n_bits, Integral) and 1 <= n_bits <= MOST_BITS):
        raise ValueError(f"the number of bits must be from 1 to {MOST_BITS}, not {n_bits!r}")
    if not (isinstance(budget, Integral) and budget >= 1):
        raise ValueError(f"the budget must be a whole number, at least 1, not {budget!r}")
    if not (expert is None or callable(expert)):
        raise ValueError("the expert must be callable; pass a model as FittedExpert(model)")
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}: choose from {', '.join(METHODS)}")
    if (acquisition := acquisition or METHODS[method].acquisition) not in ACQUISITIONS:
        raise ValueError(f"unknown acquisition {acquisition!r}: use {', '.join(ACQUISITIONS)}")

    root, evaluations = Cell(int(n_bits), dict(fixed or {})), Evaluations(n_bits)
    if journal is not None:
        resume_journal(Path(journal), evaluations)
    saved, best = len(evaluations), evaluations.inside(root)[1].max(initial=-math.inf)
    rng = np.random.default_rng([seed, saved])
    expert = expert or FittedExpert()
    search = Search(evaluations, expert, METHODS[method], ACQUISITIONS[acquisition], rng)
    assignments = search.assignments(root)
    try:
        while len(evaluations) < budget and best < target:
            if (row := next(assignments, None)) is None:
                break
            evaluations[row] = score = _score(objective, row)
            best = max(best, score)
            if journal is not None:
                append_to_journal(Path(journal), [Evaluation(row, score)])
                saved += 1
    except BaseException as error:
        if saved < len(evaluations):
            journal = Path(tempfile.mkdtemp(prefix="romo-guided-")) / "journal.jsonl"
            append_to_journal(journal, evaluations.to_list())
        if len(evaluations):
            error.add_note(f"To resume after {len(evaluations)} evaluations, use journal {journal}")
        raise

    rows, scores = evaluations.inside(root)
    if not len(rows):
        raise ValueError("no evaluation in the journal has these fixed bits: raise the budget")
    return Result(rows[0].astype(int), float(scores[0]), evaluations.to_list())


def _score(objective: Objective, row: np.ndarray) -> float:
    answer = objective(row.astype(int))
    try:
        score = float(answer)
    except TypeError, ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise ValueError(
            f"the objective gave {answer!r} for {as_text(row)}: it must return one finite number. "
            "Give an assignment that fails a low score"
        )
    return score
