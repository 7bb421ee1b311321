"""The one grammar of formulas, constraints and filters. A text is parsed, never evaluated.

    either     = both ("or" both)*
    both       = negation ("and" negation)*
    negation   = "not" negation | comparison
    comparison = column ("==" | "!=") label | sum (relation sum)*
    sum        = product (("+" | "-") product)*
    product    = power (("*" | "/") power)*
    power      = ("+" | "-") power | atom (("**" | "^") power)?
    atom       = number | column | "(" either ")" | function "(" (argument ("," argument)*)? ")"
    argument   = either | pattern

The leaves' keys are the columns' own names, or text such as "dna[3]" for a position in a sequence.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from romo_fast.request.scanner import NUMBER, Scanner, Vocabulary
from romo_fast.space.expressions import (
    FUNCTIONS,
    And,
    Call,
    Changed,
    Comparison,
    Condition,
    Expression,
    HasLabel,
    Leaf,
    Number,
    Or,
    Variable,
)

# The labels of a column or a position, or None if it holds numbers. This tells `kind == q`, and
# `day == 2024-03-01`, from arithmetic.
type Labels = Callable[[Hashable], Iterable[str] | None]

DEEPEST = 30  # of brackets, signs and powers: a dozen calls each stay within Python's 1,000
_RELATION = "<=|>=|==|!=|[<>=≤≥≠]"


def parse_formula(text: Hashable, columns: Iterable[Hashable], labels: Labels) -> Expression:
    """Such as "3 * cement + 0.4 * slag", or one column's name, however that is spelt."""
    parser = _Parser(str(text), columns, labels)
    with suppress(ValueError):
        return Variable(parser.scanner.columns.find(text))
    with _reading(text):
        return parser.whole()


def parse_condition(text: str, columns: Iterable[Hashable], labels: Labels) -> Condition:
    """Such as "water <= 0.6 * old(cement)" or "not (kind == q and 1 < hours < 5)"."""
    parser = _Parser(str(text), columns, labels)
    with _reading(text):
        return parser.as_condition(parser.whole())


@contextmanager
def _reading(text: Hashable) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {text!r}. {error}") from None


class _Parser:
    """A method for each line of the grammar."""

    def __init__(self, text: str, columns: Iterable[Hashable], labels: Labels) -> None:
        self.scanner, self.labels, self.depth = Scanner(text, columns), labels, 0
        self.vocabularies: dict[Hashable, Vocabulary | None] = {}

    def whole(self) -> Expression:
        tree = self._either()
        if not self.scanner.peek("$"):
            raise self.scanner.missing("A bracket or an operator")
        return tree

    def as_condition(self, node: Expression) -> Condition:
        """A boolean column can stand alone, as in "stirred and not heated"."""
        if isinstance(node, Condition):
            return node
        labels = self._labels_of(node)
        if isinstance(node, Variable) and labels and labels.spellings <= {"true", "false"}:
            return _has_label(node, "==", "True")
        raise ValueError("It needs a comparison, such as <=, >= or ==.")

    def _either(self) -> Expression:
        parts = [self._both()]
        while self.scanner.take(r"or\b"):
            parts.append(self._both())
        return Or(tuple(map(self.as_condition, parts))) if parts[1:] else parts[0]

    def _both(self) -> Expression:
        parts = [self._negation()]
        while self.scanner.take(r"and\b"):
            parts.append(self._negation())
        return And(tuple(map(self.as_condition, parts))) if parts[1:] else parts[0]

    def _negation(self) -> Expression:
        if self.scanner.keyword(r"not\b"):
            return self.as_condition(self._nested(self._negation)).negated()
        return self._comparison()

    def _comparison(self) -> Expression:
        left, links = self._sum(), list[Condition]()
        while relation := self.scanner.symbol(_RELATION):
            relation = "==" if relation == "=" else relation
            labels = self._labels_of(left) if relation in ("==", "!=") and not links else None
            if isinstance(left, Variable) and labels and not self.scanner.peek(r"old\s*\("):
                return _has_label(left, relation, self.scanner.label(labels))
            if links and any(isinstance(node, Condition) for node in left.walk()):
                # Two links share the middle, so nested chains would double the tree at each level.
                raise ValueError("A condition cannot be in the middle of a chain. Use `and`.")
            right = self._sum()
            links.append(Comparison(relation, (left, right)))
            left = right
        return And(tuple(links)) if links[1:] else links[0] if links else left

    def _sum(self) -> Expression:
        terms = [self._product()]
        while sign := self.scanner.symbol("[-+−]"):
            terms.append(_signed(sign, self._product()))
        return _joined("sum", terms)

    def _product(self) -> Expression:
        """As one fraction, so that a long product makes no deep tree."""
        above, below = [self._power()], list[Expression]()
        while symbol := self.scanner.symbol("[*/×]"):
            (above if symbol == "*" else below).append(self._power())
        product = _joined("*", above)
        return Call("/", (product, _joined("*", below))) if below else product

    def _power(self) -> Expression:
        if sign := self.scanner.keyword("[-+−]"):
            return _signed(sign[0], self._nested(self._power))
        base = self._atom()
        if self.scanner.take(r"\*\*|\^"):
            return Call("**", (base, self._nested(self._power)))
        return base

    def _atom(self) -> Expression:
        if number := self.scanner.keyword(NUMBER):
            if math.isinf(value := float(number[0])):
                raise ValueError(f"{number[0]} is too large.")
            return Number(value)
        if self.scanner.keyword(r"\("):
            return self._closed(self._nested(self._either))
        functions = list(filter(str.isidentifier, ["old", "changed", *FUNCTIONS]))
        if call := self.scanner.keyword(rf"(?a:({'|'.join(functions)}))\s*\("):
            arguments = [] if self.scanner.peek(r"\)") else self._argument()
            while self.scanner.take(","):
                arguments += self._argument()
            return self._closed(_call(call[1].lower(), arguments))
        if not self.scanner.at_name() and (call := self.scanner.peek(r"(\w+)\(")):
            raise ValueError(
                f"{call[1]!r} is no column or function. The functions are {', '.join(functions)}."
            )
        return Variable(self.scanner.name())

    def _argument(self) -> list[Expression]:
        """What reads as a formula is no pattern, so that `sum(a*b)` multiplies."""
        start, depth = self.scanner.at, self.depth
        try:
            return [self._nested(self._either)]
        except ValueError:
            self.scanner.at, self.depth = start, depth
            if not (names := self.scanner.pattern()):
                raise
            return [Variable(name) for name in names]

    def _closed(self, inner: Expression) -> Expression:
        if not self.scanner.take(r"\)"):
            raise self.scanner.missing("A bracket or an operator")
        return inner

    def _nested(self, rule: Callable[[], Expression]) -> Expression:
        self.depth += 1
        if self.depth > DEEPEST:
            raise ValueError("It is nested too deeply.")
        node = rule()
        self.depth -= 1
        return node

    def _labels_of(self, node: Expression) -> Vocabulary | None:
        if not isinstance(node, Variable):
            return None
        if node.key not in self.vocabularies:
            labels = self.labels(node.key)
            self.vocabularies[node.key] = None if labels is None else Vocabulary(labels, "value")
        return self.vocabularies[node.key]


def _call(name: str, arguments: list[Expression]) -> Expression:
    arity = {"changed": 0, "old": 1}[name] if name not in FUNCTIONS else FUNCTIONS[name].arity
    if len(arguments) != arity and (arity is not None or not arguments):
        wanted = "at least 1" if arity is None else arity
        raise ValueError(f"{name}() takes {wanted} argument{'s' * (arity not in (1, None))}.")
    if name == "old":
        return arguments[0].map_leaves(_as_old)
    return Changed() if name == "changed" else Call(name, tuple(arguments))


def _as_old(leaf: Leaf) -> Expression:
    return replace(leaf, old=True) if isinstance(leaf, Variable | HasLabel) else Number(0.0)


def _has_label(column: Variable, relation: str, label: Hashable) -> Comparison:
    return Comparison(relation, (HasLabel(column.key, label, column.old), Number(1.0)))


def _signed(sign: str, node: Expression) -> Expression:
    return node if sign == "+" else Call("-", (node,))


def _joined(function: str, parts: list[Expression]) -> Expression:
    return Call(function, tuple(parts)) if parts[1:] else parts[0]
