"""Reads a text piece by piece: symbols, numbers, and the names and labels of a table.

Names and labels may hold anything, even brackets, operators and "and". So the text is not cut into
tokens beforehand: where the grammar expects one, the longest known spelling is taken.
"""

import re
from collections.abc import Hashable, Iterable

import pandas as pd

from romo_fast.data.patterns import matching
from romo_fast.io.frames import find_column, fold

NUMBER = r"(\d++\.?\d*+|\.\d++)(e[-+]?\d++)?(?![\w.])"
_QUOTED = r"([`'\"])(.*?)\1"
_PATTERN = r"([`'\"])[^`'\"*]*+\*[^`'\"]*+\1|[^(),*]*+\*[^(),]*+(?=[,)])"
_SAME_SYMBOLS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "×": "*", "−": "-"})
_JOINT = re.compile(r"[-+*/^<>=]|\b(?:and|or|not)\b")
_PIECE = re.compile(r"\w+|\S")
# What can follow a label, and what an unknown name or label is taken to be.
_AFTER_LABEL = re.compile(r"\s*+($|[),]|(and|or)\b)", re.IGNORECASE)
_UNKNOWN_NAME = r"((?!\s(and|or)\b)[^-+*/^(),\[<>=!≤≥≠×−])+"
_UNKNOWN_LABEL = r"((?!\s(and|or)\b)([^(),]|\([^()]*+\)))+"


class Vocabulary:
    """Names or labels, which a text may spell in another letter case or with other spaces."""

    def __init__(self, words: Iterable[Hashable], noun: str) -> None:
        self.words, self.noun = pd.Index(list(words), dtype=object, tupleize_cols=False), noun
        self.spellings = {_spelling(str(word)) for word in self.words}
        self.longest = max(map(len, self.spellings), default=0)

    def ends(self, text: str, start: int) -> list[int]:
        """Where the known spellings that begin at `start` end, the shortest first."""
        ends = []
        for count, piece in enumerate(_PIECE.finditer(text, start)):
            spelling = _spelling(text[start : piece.end()])
            if max(count, len(spelling)) > self.longest:
                break
            if spelling in self.spellings:
                ends.append(piece.end())
        return ends

    def find(self, spelling: Hashable) -> Hashable:
        return find_column(spelling, self.words, self.noun)


class Scanner:
    def __init__(self, text: str, columns: Iterable[Hashable]) -> None:
        self.text, self.columns, self.at = text.strip(), Vocabulary(columns, "column"), 0

    def peek(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern, re.IGNORECASE).match(self.text, self.at)

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := self.peek(pattern):
            self._advance(match.end())
        return match

    def symbol(self, pattern: str) -> str | None:
        """Takes an operator, and gives it in ASCII."""
        match = self.take(pattern)
        return match[0].translate(_SAME_SYMBOLS) if match else None

    def keyword(self, pattern: str) -> re.Match[str] | None:
        """Takes the pattern, unless a column's name is spelt the same or goes on from it."""
        match = self.peek(pattern)
        return self.take(pattern) if match and self._name_end() < match.end() else None

    def at_name(self) -> bool:
        return self._name_end() > self.at

    def name(self) -> Hashable:
        """A column, or a position in one, which is given back as text: "dna[3]"."""
        if quoted := self.take(_QUOTED):
            inner = re.fullmatch(r"(.+)(\[-?\d+\])", quoted[2])
            if inner and _spelling(quoted[2]) not in self.columns.spellings:
                return f"{self.columns.find(inner[1])}{inner[2]}"
            name = self.columns.find(quoted[2])
        elif self.at_name():
            name = self.columns.find(self._advance(self._name_end()))
        elif unknown := self.take(_UNKNOWN_NAME):
            name = self.columns.find(unknown[0].strip())
        else:
            raise self.missing("A number or a column")
        position = self.take(r"\[\s*(-?\d+)\s*\]")
        return f"{name}[{int(position[1])}]" if position else name

    def pattern(self) -> list[Hashable]:
        """The columns that a whole argument such as "cio_*" matches, if it has a star."""
        if not (taken := self.take(_PATTERN)):
            return []
        text = taken[0].strip().strip("`'\"")
        if not (names := matching(text, self.columns.words)) and text.strip("*") != text:
            raise ValueError(f"No column matches {text!r}.")
        return names

    def label(self, labels: Vocabulary) -> Hashable:
        ends = [e for e in labels.ends(self.text, self.at) if _AFTER_LABEL.match(self.text, e)]
        if ends:
            return labels.find(self._advance(ends[-1]))
        if quoted := self.take(_QUOTED):
            return labels.find(quoted[2])
        if unknown := self.take(_UNKNOWN_LABEL):
            return labels.find(unknown[0].strip())
        raise self.missing("A value")

    def missing(self, what: str) -> ValueError:
        rest = self.text[self.at :]
        return ValueError(f"{what} is missing before {repr(rest) if rest else 'the end'}.")

    def _name_end(self) -> int:
        """A name that reads as a number, as an array's do, must be quoted."""
        end = max(self.columns.ends(self.text, self.at), default=self.at)
        number = self.peek(f"[-+]?{NUMBER}")
        return self.at if number and number.end() >= end else end

    def _advance(self, end: int) -> str:
        passed, following = self.text[self.at : end], _PIECE.search(self.text, end)
        self.at = following.start() if following else len(self.text)
        return passed


def _spelling(text: str) -> str:
    """Folded, but for the spaces around operators: `a - b` is not `a-b`, nor `not e` `note`."""
    words = text.casefold().replace("_", " ").split()
    return fold(
        "".join(
            word + "\0" * bool(_JOINT.fullmatch(word) or _JOINT.fullmatch(following))
            for word, following in zip(words, [*words[1:], ""], strict=False)
        )
    )
