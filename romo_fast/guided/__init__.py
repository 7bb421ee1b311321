"""Expert-guided Bayesian optimization of n yes/no choices, when each evaluation is costly.

`maximize` (optimize.py) pays for the assignments that a branch-and-bound search (search.py)
proposes. For each cell of assignments (reduction.py), the search asks an expert (experts.py) for
a prior, and runs a Gaussian process (process.py) with a kernel on the bits or, as in the paper
"Power of human-in-the-loop Bayesian optimization", on a shuffled interval (kernels.py).
"""

from romo_fast.guided.evaluations import Evaluation, Evaluations
from romo_fast.guided.experts import Expert, FittedExpert, TerminalExpert
from romo_fast.guided.journal import read_journal
from romo_fast.guided.maxsat import MaxSat, read_dimacs
from romo_fast.guided.optimize import Result, maximize
from romo_fast.guided.process import Prior
from romo_fast.guided.reduction import Cell, Reduction

__all__ = [
    "Cell",
    "Evaluation",
    "Evaluations",
    "Expert",
    "FittedExpert",
    "MaxSat",
    "Prior",
    "Reduction",
    "Result",
    "TerminalExpert",
    "maximize",
    "read_dimacs",
    "read_journal",
]
