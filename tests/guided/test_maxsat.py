import itertools

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from romo_fast.cli.guided import guided
from romo_fast.guided import MaxSat, read_dimacs, read_journal

CLAUSES = [[1, -2], [2, 3], [-3]]
SATLIB = b"c made by mcnf\nc\nc    horn? no \np cnf 3  3 \n 1 -2 0\n2 3 0\n-3 0\n%\n0\n\n"


@pytest.fixture
def problem(tmp_path):
    (path := tmp_path / "problem.cnf").write_bytes(SATLIB)
    return path


def run(*arguments, typed=None):
    app = typer.Typer()
    app.command()(guided)
    return CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False)


@pytest.mark.parametrize(
    "content",
    [
        SATLIB,
        SATLIB.replace(b"\n", b"\r\n"),
        b"p cnf 3 3\n1\t-2\n0\n2\nc 50% done, St\xfctzle\n3 0 -3",
        b"\xef\xbb\xbfp cnf 3 3\n1 -2 0 2 3 0 -3 0\n0\n",
    ],
)
def test_reads_the_layouts_in_use(content, problem):
    problem.write_bytes(content)
    formula = read_dimacs(problem)
    assert (formula.n_bits, formula.clauses) == (3, CLAUSES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not DIMACS"),
        (b"p wcnf 2 1 9\n9 1 0\n", "not DIMACS"),
        (b"p cnf 2 1\n1 3 0\n", "clause 1 holds '3'"),
        (b"p cnf 2 2\n1 0 x 0\n", "clause 2 holds 'x'"),
        (b"p cnf 2 2\n1 0\n", "declares 2 clauses but holds 1"),
        (b"p cnf 2 1\n1 0 2 0\n", "declares 1 clauses but holds 2"),
        (b"p cnf 99999999999 1\nx 0\n", "99,999,999,999 variables, and the limit is 10,000"),
        (b"p cnf 2 99999999999\n1 0\n", "declares 99999999999 clauses but holds 1"),
    ],
)
def test_names_what_is_wrong_with_a_file(content, message, problem):
    problem.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_dimacs(problem)


def test_a_mangled_file_is_refused_or_gives_a_usable_formula(problem):
    rng, outcomes = np.random.default_rng(0), set()
    scraps = [
        b"",
        b"9" * 30,
        b"9" * 5000,
        "٣²".encode(),
        b"p cnf ",
        *(b"%c" % c for c in b"01-+%c \n\r\0\xff"),
    ]
    for _ in range(2000):
        content = bytearray(SATLIB)
        for at in rng.integers(len(SATLIB), size=rng.integers(1, 4)):
            content[at : at + rng.integers(3)] = scraps[rng.integers(len(scraps))]
        problem.write_bytes(content)
        try:
            formula = read_dimacs(problem)
        except ValueError as error:
            assert problem.name in str(error)
            outcomes.add("refused")
        else:
            true = sum(max(clause, default=0) > 0 for clause in formula.clauses)
            assert formula(np.ones(formula.n_bits, int)) == true
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def test_counts_satisfied_clauses():
    clauses = [*CLAUSES, [], [1, 1], [2, -2]]
    for x in itertools.product([0, 1], repeat=3):
        true = {variable if bit else -variable for variable, bit in enumerate(x, 1)}
        assert MaxSat(3, clauses)(np.array(x)) == sum(bool(true & set(c)) for c in clauses)


@pytest.mark.parametrize("options", [[], ["--method", "paper"], ["--ask"]])
def test_command_prints_the_solution(options, problem):
    result = run(problem, *options, typed="2\n1\n0.5\n")
    assert result.stdout.splitlines()[1:] == ["s SATISFIABLE", "v 1 2 -3 0"]
    assert ("typical score" in result.stderr) == ("--ask" in options)


def test_command_fixes_literals(problem):
    assert run(problem, "--fix", "-1,3").stdout.splitlines() == [
        "c 2 of 3 clauses satisfied after 2 evaluations",
        "s UNKNOWN",
        "v -1 -2 3 0",
    ]
    for literals in ("0", "4", "x", "1,-1"):
        with pytest.raises(ValueError, match="--fix"):
            run(problem, "--fix", literals)


def test_command_resumes_only_its_own_journal(problem, tmp_path):
    journal = tmp_path / "run.jsonl"
    for budget in (2, 4):
        run(problem, "--fix", "-1", "--budget", budget, "--journal", journal)
        assert len(read_journal(journal)) == budget
    problem.write_text("p cnf 3 1\n1 0\n")
    with pytest.raises(ValueError, match="another problem"):
        run(problem, "--journal", journal)
