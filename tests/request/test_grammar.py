"""Texts become trees, and trees become numbers."""

import random
import re
from contextlib import suppress

import numpy as np
import pytest
import torch

from romo_fast.request.grammar import DEEPEST, parse_condition, parse_formula
from romo_fast.space.expressions import Changed, HasLabel, Number, Variable

COLUMNS = ["a", "b", "c", "kind", "E", "score", "E-score", "Age", "Age (day)", "w/c", "log(P)"]
COLUMNS += ["old", "min", "note", "fly ash", 0]


def labels(name):
    return ["p", "q"] if name == "kind" else None


def formula(text):
    return parse_formula(text, COLUMNS, labels)


def condition(text):
    return parse_condition(text, COLUMNS, labels)


def given(**values):
    return lambda leaf: values[leaf.key]


def test_awkward_names_and_chains():
    text = "1 <= -(age (DAY) - 2*Age)/4 < old(E-score) + `w/c` * 1e1"
    first, second = condition(text).conjuncts()
    day, age = Variable("Age (day)"), Variable("Age")
    assert (first.relation, second.relation) == ("<=", "<")
    assert first.difference.linear() == {None: 1, day: 0.25, age: -0.5}
    rest = {Variable("E-score", old=True): -1, Variable("w/c"): -10}
    assert second.difference.linear() == {day: -0.25, age: 0.5} | rest


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("2*E-score", ["E-score"]),
        ("2*E - score", ["E", "score"]),
        ("log(P) + log(a)", ["log(P)", "a"]),
        ("min(min, old)", ["min", "old"]),
        ("not e > 1", ["E"]),
        ("a > FLY_ASH and flyash < 1", ["a", "fly ash"]),
        ("`0` + 0", [0]),
        (0, [0]),
        ("KIND[ 3 ] + 'kind[-1]'", ["kind[3]", "kind[-1]"]),
    ],
)
def test_a_name_wins_over_a_formula_that_is_spelt_the_same(text, keys):
    assert [leaf.key for leaf in formula(text).leaves()] == keys


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-a^2", -4),
        ("a ** -1", 0.5),
        ("a^b^a", 512),
        ("12 / a / b * 5", 10),
        ("a − −b × a", 8),
        ("sum(a, b, 1) + nonzero(a, b - 3, -1)", 8),
        ("10 * (a < b) - (a ≥ b or a ≠ 2)", 10),
        ("sqrt(-a) + a / 0", np.nan),
    ],
)
def test_arithmetic(text, value):
    np.testing.assert_equal(formula(text).evaluate(given(a=2, b=3)), value)


@pytest.mark.parametrize("text", ["a * b", "1 / a", "a / 0", "a ^ 2", "abs(a)", "2 * (a > 1)"])
def test_what_is_not_linear_has_no_linear_form(text):
    assert formula(text).linear() is None


def test_leaves_can_be_listed_and_replaced():
    tree = condition("changed() <= 2 * a and (old(kind) == Q or a > 1)")
    assert tree.leaves() == [Changed(), Variable("a"), HasLabel("kind", "q", old=True)]
    ones = tree.map_leaves(lambda leaf: Number(1))
    assert not ones.leaves() and ones.holds(given())
    assert condition("kind != old(kind)").leaves() == [Variable("kind"), Variable("kind", True)]


@pytest.mark.parametrize(
    ("text", "distance"),
    [
        ("a <= 2 <= b", 0),
        ("a >= 5 and b == 1", 5),
        ("a >= 5 or b == 1", 2),
        ("not (a < 5 or b > 1)", 5),
        ("a != 2", 1),
        ("c < 1", np.inf),
        ("c < 1 or a < 3", 0),
    ],
)
def test_a_violation_is_the_distance_from_holding(text, distance):
    assert condition(text).violation(given(a=2, b=3, c=np.nan)) == distance


def test_gradients_pass_through_tensors_mixed_with_arrays():
    a = torch.tensor([1.0, 4.0, 9.0], dtype=torch.float64, requires_grad=True)
    tree = condition("b * max(sqrt(a), 0.5) <= 3 or a >= 10")
    violation = tree.violation(given(a=a, b=np.full(3, 2.0)))
    violation.sum().backward()
    assert violation.tolist() == [0, 1, 1] and a.grad.tolist() == [0, 0.5, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + b", "needs a comparison"),
        ("a > 1 and kind", "needs a comparison"),
        ("a <=", "missing before the end"),
        ("(a < 1", "bracket"),
        ("2 a < 1", "operator is missing before 'a < 1'"),
        ("scor > 1 or a > 1", "Did you mean 'score'"),
        ("kind == r(1) or a > 1", r"no value 'r\(1\)'"),
        ("exp(a) < 1", "functions are old, changed, sum"),
        ("abs(a, b) < 1", "takes 1 argument"),
        ("min() < 1", "at least 1"),
        ("a < 1e999", "too large"),
        ("0 < (0 < a < 1) < 1", "middle of a chain"),
        *((piece * 500 + "a > 1", "too deeply") for piece in ["(", "-", "not ", "a^", "abs("]),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(ValueError, match=f"Cannot read.*{message}"):
        condition(text)


def test_the_longest_and_deepest_texts_do_not_overflow_the_stack():
    assert formula("a" + " * a / a - 1" * 700).evaluate(given(a=1)) == -699
    tree = condition("a > 9 or a > 0 and 0 < 3 - 1 / 1 * abs(" * DEEPEST + "a" + ")" * DEEPEST)
    assert tree.map_leaves(lambda leaf: leaf) == tree and tree.holds(given(a=1))


def random_sum(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "c", "1", "2", "0.5"])
    forms = ["{} + {}", "{} - {}", "{} * {}", "({}) / 4", "-{}", "({}) ** 2", "({} - {})"]
    form = rng.choice([*forms, "abs({})", "min({}, {})", "max({}, {})"])
    return form.format(*(random_sum(rng, rng.randrange(depth)) for _ in range(2)))


def random_condition(rng, depth):
    if not depth:
        links = (f" {rng.choice(['<', '<=', '==', '!=', '>=', '>'])} " for _ in range(2))
        chain = [link + random_sum(rng, 2) for link in links]
        return random_sum(rng, 3) + "".join(chain[: rng.randint(1, 2)])
    form = rng.choice(["{} and {}", "{} or {}", "not {}", "not ({})", "({})"])
    return form.format(*(random_condition(rng, rng.randrange(depth)) for _ in range(2)))


def test_random_texts_mean_what_they_mean_to_python():
    rng, rows = random.Random(0), np.random.default_rng(0).integers(-2, 3, (12, 3))
    columns = dict(zip("abc", rows.T * 1.0, strict=True))
    tensors = {name: torch.as_tensor(values) for name, values in columns.items()}
    for make in [random_sum, random_condition] * 150:
        tree = formula(text := make(rng, 3))
        wanted = [eval(text, dict(zip("abc", row, strict=True))) for row in rows.tolist()]
        for values in columns, tensors:
            assert (np.asarray(tree.evaluate(given(**values))) == wanted).all(), text
        if (form := tree.linear()) is not None:
            total = sum(c * (columns[leaf.key] if leaf else 1) for leaf, c in form.items())
            np.testing.assert_allclose(total, wanted)


def test_damaged_texts_raise_only_value_errors():
    rng, strays = random.Random(0), [*"()[]'`\",.=!^≤\n_", "kind ==", "old(", "changed()", ""]
    for _ in range(1000):
        pieces = re.findall(r"\w+|\W", random_condition(rng, 2))
        pieces[rng.randrange(len(pieces))] = rng.choice(strays)
        with suppress(ValueError):
            condition("".join(pieces)).violation(lambda leaf: np.arange(3.0))
