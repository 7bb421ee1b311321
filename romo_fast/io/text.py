"""Split a text file into rows of cells: its encoding, its separator and its comments."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from romo_fast.io.layout import HEAD_ROWS, Row, is_number

_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_PHRASE = re.compile(r'"([^"]*)"(?! ?\S)|(\S+(?: \S+)*)')
SPACED = {" ": _WORD, "  ": _PHRASE}  # a cell between any spaces, or between tabs and wide gaps
REMARK = r"^\s*(#+(\s|$)|//\s|```)"  # Other lines that start with # may be data: #1, #N/A, #ff0000.
_is_remark = re.compile(REMARK).match


def find_encoding(path: Path, given: str | None) -> str:
    if given is not None:
        return given
    # Empty chunks turn off its tests for prose, which take UTF-8 among digits for cp1252.
    match = charset_normalizer.from_path(
        path,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    ).best()
    advice = "name its encoding, such as gbk, shift_jis or cp1251, with the `encoding` option"
    if match is None:
        raise ValueError(f"It is not UTF-8, UTF-16 or Windows-1252 text. If it is text, {advice}.")
    if match.encoding == "cp1252":
        assumed = f"{path.name} is not Unicode, so it is read as Windows-1252"
        warnings.warn(f"{assumed}. If its letters look wrong, {advice}.", stacklevel=2)
    return match.encoding


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding, newline="") as file:
        first = file.readline().removeprefix("\ufeff")
        if "\0" in first:
            raise ValueError("It is not text. Use a CSV, TSV, Excel, Parquet, .npy or .npz file.")
        yield first
        yield from file


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    separator: str
    width: int  # how many cells most lines have

    @classmethod
    def open(cls, path: Path, encoding: str) -> TextFile:
        """Take the separator that gives the most lines one number of cells."""
        lines = dropwhile(_is_remark, filter(str.strip, read_lines(path, encoding)))
        head = list(islice(lines, 2 * HEAD_ROWS))
        choices = [_regularity(head, separator) for separator in "\t;,|"]
        if max(choice.lines for choice in choices) < len(head):
            spaced = [line for line in head if not (_is_remark(line) or _has_separator(line))]
            choices += [_regularity(spaced, separator) for separator in SPACED]
        best = max(choices, key=lambda choice: choice.lines)
        if best.separator in SPACED and _is_one_column(head, best.example):
            return cls(path, encoding, ",", 1)
        return cls(path, encoding, best.separator, len(best.example))

    def rows(self, comments: dict[int, str] | None = None) -> Iterator[tuple[int, Row]]:
        """Each row, with the number of its last line. The comments are put in `comments`."""
        number, between_rows = 0, True

        def lines() -> Iterator[str]:
            nonlocal number, between_rows
            for number, line in enumerate(read_lines(self.path, self.encoding), start=1):
                if not (between_rows and self._is_comment(line)):
                    between_rows = False
                    yield line
                elif comments is not None:
                    comments[number] = line

        try:
            for row in _split(lines(), self.separator, strict=True):
                between_rows = True
                yield number, row
        except csv.Error as error:
            message = f"A quotation mark is out of place at or above line {number}"
            raise ValueError(f"{message} ({error}).") from error

    def cells(self, line: str) -> Row:
        with suppress(csv.Error):
            return next(_split([line], self.separator))
        return [line]

    def _is_comment(self, line: str) -> bool:
        if line[:1] != "#":
            return line[:1] in " \t`/" and line[:1] != self.separator and bool(_is_remark(line))
        return bool(_is_remark(line)) or (len(self.cells(line)) != self.width and '"' not in line)


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    if cell := SPACED.get(separator):
        return ([quoted or bare for quoted, bare in cell.findall(line)] for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


class _Regularity(NamedTuple):
    separator: str
    lines: float  # how many have the usual number of cells, if that is more than one
    example: Row  # the last of those


def _regularity(lines: list[str], separator: str) -> _Regularity:
    rows = []
    if separator in SPACED or any(separator in line for line in lines):
        with suppress(csv.Error):
            rows = [row for row in _split(lines, separator) if len(row) > 1]
    if not rows:
        return _Regularity(separator, 0, [""])
    count, width = max((count, width) for width, count in Counter(map(len, rows)).items())
    example = next(row for row in reversed(rows) if len(row) == width)
    if len(rows) < len(lines):  # A quoted cell may span lines.
        count += sum("".join(row).count("\n") for row in rows if len(row) == width)
    if separator.isspace() and any(map(_is_several_numbers, example)):
        return _Regularity(separator, count - 1.5, example)  # Spaces win, even without the header.
    return _Regularity(separator, count, example)


def _is_several_numbers(cell: str) -> bool:
    return " " in cell.strip() and not is_number(cell.strip()) and all(map(is_number, cell.split()))


def _has_separator(line: str) -> bool:
    """Whether a line has a comma, semicolon or bar outside of its numbers and quotes."""
    words = (bare for _, bare in _WORD.findall(line) if re.search("[,;|]", bare))
    return any(word.endswith(",") or not is_number(word) for word in words)


def _is_one_column(lines: list[str], example: Row) -> bool:
    """Whether the spaces are within cells, as in `12 kg` or `2024-01-31 10:00`, under one name."""
    numbers = sum(map(is_number, example))
    names = (words for words in map(str.split, lines) if not any(map(is_number, words)))
    return numbers == 0 or (numbers == 1 and all(len(words) < len(example) for words in names))
