"""Parses comparisons of linear expressions, such as "water <= 0.6 * old(cement)".

The text is never evaluated. Column names may hold spaces and brackets, and may be quoted.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.columns import as_numbers, as_text
from romo_fast.io.frames import find_column

# A coefficient for each term: (column, whether it is the old value), or CONSTANT.
Linear = dict[tuple[Hashable, bool], float]
CONSTANT = (None, False)
RELATIONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "×": "*", "−": "-"}
_SYMBOL = re.compile(r"<=|>=|==|!=|[-+*/()<>=≤≥×−]|old(?=\s*\()|and\b", re.IGNORECASE)
_OLD = re.compile(r"old\(", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])")
_QUOTED = re.compile(r"([`'\"])(.*?)\1")
_WORDS = re.compile(r"[^-+*/()<>=!≤≥×−]+")
_AND = re.compile(r"""\s+and\s+(?=(?:[^'"`]|'[^']*'|"[^"]*"|`[^`]*`)*$)""", re.IGNORECASE)
_RELATION = re.compile("[<>=≤≥]")
_DEEPEST = 50


def comparisons(text: str, columns: pd.Index) -> list[tuple[Linear, str]]:
    """Each comparison in the text as (left minus right, relation). "1 < x < 2" gives two."""
    try:
        return list(_Parser(text, columns).comparisons())
    except ValueError as error:
        raise ValueError(f"Cannot read {text!r}. {error}") from None


def where(table: pd.DataFrame, text: str) -> np.ndarray:
    """Which rows meet conditions such as "age == 28 and cement < 300" or "ligand != XPhos"."""
    keep = np.ones(len(table), bool)
    for condition in _conditions(text):
        if (matches := _text_condition(table, condition)) is not None:
            keep &= matches
            continue
        for terms, relation in comparisons(condition, table.columns):
            total = sum(
                c if term == CONSTANT else c * numbers_of(table, term[0])
                for term, c in terms.items()
            )
            keep &= RELATIONS[relation](total, 0)
    return keep


def numbers_of(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    if name not in table.columns:
        raise ValueError(f"The rows have no column {name!r}, which a constraint refers to.")
    if (numbers := as_numbers(table[name])) is None:
        raise ValueError(f"{name!r} does not hold numbers, so it cannot be added or ranked.")
    return numbers


def _conditions(text: str) -> Iterator[str]:
    """Split at each `and` that is outside quotes and has a comparison on both sides."""
    start = 0
    for joint in _AND.finditer(text):
        if _RELATION.search(text, start, joint.start()) and _RELATION.search(text, joint.end()):
            yield text[start : joint.start()]
            start = joint.end()
    yield text[start:]


def _text_condition(table: pd.DataFrame, condition: str) -> np.ndarray | None:
    parts = re.fullmatch(r"\s*([`'\"]?)(.+?)\1\s*(==|!=|=)\s*(['\"]?)(.*?)\4\s*", condition)
    if parts is None:
        return None
    try:
        series = table[find_column(parts[2], table.columns)]
    except ValueError:
        return None
    if series.dtype.kind != "b" and as_numbers(series) is not None:
        return None
    cells = as_text(series)
    level = find_column(parts[5], cells.dropna().unique(), "value")
    return (cells == level).to_numpy() != (parts[3] == "!=")


class _Parser:
    def __init__(self, text: str, columns: pd.Index) -> None:
        self.tokens: list[tuple[str, Any]] = [*_tokens(text, columns), ("end", None)][::-1]

    def comparisons(self) -> Iterator[tuple[Linear, str]]:
        while True:
            left = self._sum(0)
            if self.tokens[-1][0] not in RELATIONS:
                raise ValueError("It needs <=, >= or == between two sums, with * for products.")
            while self.tokens[-1][0] in RELATIONS:
                relation, right = self.tokens.pop()[0], self._sum(0)
                difference = _add(defaultdict(float, left), right, -1)
                if not np.isfinite(list(difference.values())).all():
                    raise ValueError("A number in it is too large.")
                yield difference, relation
                left = right
            if not self._take("and"):
                return self._expect("end")

    def _sum(self, depth: int) -> Linear:
        total = defaultdict(float, self._product(depth))
        while self.tokens[-1][0] in ("+", "-"):  # the sign is read as part of the next factor
            _add(total, self._product(depth), 1)
        return total

    def _product(self, depth: int) -> Linear:
        product = self._factor(depth)
        while (symbol := self.tokens[-1][0]) in ("*", "/"):
            self.tokens.pop()
            other = self._factor(depth)
            if symbol == "*" and set(product) == {CONSTANT}:
                product, other = other, product
            if set(other) != {CONSTANT} or (symbol == "/" and other[CONSTANT] == 0):
                raise ValueError("It must be linear: write a / b <= 0.5 as a <= 0.5 * b.")
            factor = other[CONSTANT] if symbol == "*" else 1 / other[CONSTANT]
            product = {term: factor * c for term, c in product.items()}
        return product

    def _factor(self, depth: int) -> Linear:
        if depth > _DEEPEST:
            raise ValueError("Its brackets are nested too deeply.")
        kind, value = self.tokens.pop()
        if kind in ("number", "column"):
            return {CONSTANT: value} if kind == "number" else {(value, False): 1.0}
        if kind in ("+", "-"):
            return _add(defaultdict(float), self._factor(depth + 1), -1 if kind == "-" else 1)
        if kind == "old":
            inner = self._factor(depth + 1)
            return {term if term == CONSTANT else (term[0], True): c for term, c in inner.items()}
        if kind != "(":
            place = "the end" if kind == "end" else repr(kind)
            raise ValueError(f"A number or a column is missing before {place}.")
        inner = self._sum(depth + 1)
        self._expect(")")
        return inner

    def _take(self, kind: str) -> bool:
        return self.tokens[-1][0] == kind and bool(self.tokens.pop())

    def _expect(self, kind: str) -> None:
        if not self._take(kind):
            raise ValueError("A bracket or an operator is missing.")


def _add(total: Linear, other: Linear, factor: float) -> Linear:
    for term, coefficient in other.items():
        total[term] += factor * coefficient
    return total


def _tokens(text: str, columns: pd.Index) -> Iterator[tuple[str, Any]]:
    """A name that reads as a number, as an array's do, must be quoted."""
    names = sorted(
        (n for n in map(str, columns) if n and not _NUMBER.fullmatch(n)), key=len, reverse=True
    )
    known = re.compile(rf"(?:{'|'.join(map(re.escape, names)) or '(?!)'})(?!\w)", re.IGNORECASE)
    while text := text.lstrip():
        if match := _QUOTED.match(text):
            yield "column", find_column(match[2], columns)
        elif not _OLD.match(text) and (match := known.match(text)):
            yield "column", find_column(match[0], columns)
        elif match := _SYMBOL.match(text):
            yield _SPELLINGS.get(match[0], match[0].lower()), None
        elif match := _NUMBER.match(text):
            yield "number", float(match[0])
        elif re.match(r"(?i)or\b", text):
            raise ValueError("Conditions can be joined by `and`, but not by `or`.")
        elif match := _WORDS.match(text):
            yield "column", find_column(match[0].strip(), columns)
        else:
            raise ValueError(f"{text[0]!r} is out of place.")
        text = text[match.end() :]
