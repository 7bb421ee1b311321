"""Find the rows that sum up others, such as totals and averages, by their numbers.

A row is a summary if its cells equal one statistic of the rows beside it, more closely than a row
of data plausibly would. Its label, in whatever language, counts only as being out of place.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.labels import has_few_levels

# The greatest chance of a coincidence that is accepted.
_AT_AN_END = 1e-5
_IN_THE_MIDDLE = 1e-7  # there are many more rows to give one
_AFTER_ANOTHER = 5e-3  # one summary makes more of them likely

_ODD_LABEL = 1e-2  # the chance that a row of data has a blank or a label that no other has
_STALE_TOTAL = 2e-2  # and that a cell is roughly the sum, as a total of since edited rows is
_MISFIT = 30  # how much likelier a coincidence becomes with each cell that fits no statistic
_MOST_MISFITS = 2  # a summary may carry on a counter, or hold a ratio of its totals
_MOST_COLUMNS = 12  # more would add time, but no certainty
_FEWEST_ROWS = 2  # that a summary can sum up
_LAST_ROWS = 8  # as many statistics as pandas' `describe` gives
_GROUP_ROWS = 2000  # how far down a subtotal is looked for, and the most rows that are sorted
_NEAR = 0.02  # of a column's range, which allows for a rounded subtotal
_MOST_SUBTOTALS_TRIED = 10  # per group: coarse settings often come near their running mean

type Rows = slice | np.ndarray


def summary_rows(numbers: Sequence[pa.ChunkedArray], text: Sequence[pa.ChunkedArray]) -> list[int]:
    """The positions of the summaries, given a table's columns of numbers and its other columns."""
    if not numbers or (length := len(numbers[0])) <= _FEWEST_ROWS:
        return []
    if len(numbers) > _MOST_COLUMNS:  # A total is often given for only a few columns.
        numbers = sorted(numbers, key=lambda c: not (c.null_count == 0 or c[-1].is_valid))
    search = _Search(numbers[:_MOST_COLUMNS], text, length)
    with np.errstate(all="ignore"):
        return search.run()


@dataclass
class _Search:
    """Works down the table, one group of data and the summaries below it at a time."""

    columns: Sequence[pa.ChunkedArray]
    text: Sequence[pa.ChunkedArray]
    length: int
    found: list[int] = field(default_factory=list)
    converted: dict[int, np.ndarray] = field(default_factory=dict)

    def run(self) -> list[int]:
        if self._sums_up(0, slice(1, None), _AT_AN_END):
            self.found.append(0)
        top = len(self.found)
        while (end := self._first_summary(top)) is not None:
            spans = self._spans(top, end)
            self.found.append(end)
            top = end + 1
            while top < self.length and self._continues_summary(top, spans):
                self.found.append(top)
                top += 1
        return self.found

    def _first_summary(self, top: int) -> int | None:
        limit = _AT_AN_END if self.found else _IN_THE_MIDDLE
        for count in _near_running_totals([c.slice(top, _GROUP_ROWS) for c in self.columns]):
            if self._sums_up(top + count, slice(top, top + count), limit):
                return top + count
        for row in range(max(top + _FEWEST_ROWS, self.length - _LAST_ROWS), self.length):
            if any(self._sums_up(row, rows, _AT_AN_END) for rows in self._spans(top, row)):
                return row
        return None

    def _continues_summary(self, row: int, spans: list[Rows]) -> bool:
        """At the foot of the table, that includes a note or a statistic of the user's own."""
        footer = row >= self.length - _LAST_ROWS and self._has_odd_label(row)
        return footer or any(self._sums_up(row, rows, _AFTER_ANOTHER) for rows in spans)

    def _spans(self, top: int, end: int) -> list[Rows]:
        """What a summary at `end` may be of: its own group, or all the data above it."""
        group = slice(top, end)
        return [group, np.delete(np.arange(end), self.found)] if self.found else [group]

    def _sums_up(self, row: int, rows: Rows, limit: float) -> bool:
        chance = _coincidence(map(self._floats, range(len(self.columns))), row, rows)
        return chance < limit or (chance * _ODD_LABEL < limit and self._has_odd_label(row))

    def _floats(self, at: int) -> np.ndarray:
        """Converted on first use: a row of data is told from a summary by a few columns."""
        if at not in self.converted:
            self.converted[at] = self.columns[at].to_numpy().astype(float, copy=False)
        return self.converted[at]

    def _has_odd_label(self, row: int) -> bool:
        return any(_is_odd(cells, row) for cells in self.text)


def _near_running_totals(columns: list[pa.ChunkedArray]) -> list[int]:
    """The rows worth a closer look: most cells are near the sum or the mean of those above."""
    cells = np.array([column.to_numpy() for column in columns], dtype=float)
    known = np.isfinite(cells)
    sums = np.cumsum(np.where(known, cells, 0), axis=1)[:, :-1]
    means, cells = sums / np.cumsum(known, axis=1)[:, :-1], cells[:, 1:]
    slack = _NEAR * (np.fmax.accumulate(cells, axis=1) - np.fmin.accumulate(cells, axis=1))
    near = (abs(cells - sums) <= slack) | (abs(cells - means) <= slack + _NEAR / 10 * abs(means))
    rows = 1 + np.flatnonzero(3 * near.sum(0) >= 2 * np.maximum(known[:, 1:].sum(0), 1))
    return rows[rows >= _FEWEST_ROWS][:_MOST_SUBTOTALS_TRIED].tolist()


def _coincidence(columns: Iterable[np.ndarray], row: int, rows: Rows) -> float:
    """The chance that a row of data would fit a statistic of `rows` as well as `row` does."""
    chances: dict[str, list[float]] = {}
    filled = 0
    for column in columns:
        if not math.isfinite(cell := float(column[row])):
            continue
        values = column[rows]
        values = values if np.isfinite(values.sum()) else values[np.isfinite(values)]
        if len(values) < _FEWEST_ROWS:
            continue
        filled += 1
        for statistic, chance in dict(_fits(cell, values)).items():
            chances.setdefault(statistic, []).append(chance)
        if filled - max(map(len, chances.values()), default=0) > _MOST_MISFITS:
            return 1.0
    return min(
        (
            math.prod(fits) * _MISFIT ** (filled - len(fits))
            for fits in chances.values()
            if 3 * len(fits) >= 2 * filled
        ),
        default=1.0,
    )


def _fits(cell: float, values: np.ndarray) -> Iterator[tuple[str, float]]:
    """Each statistic that `cell` equals but for rounding, and the chance that any cell would."""
    count, total, low, high = len(values), values.sum(), values.min(), values.max()
    mean = total / count
    squares = max(values @ values - total * mean, 0)
    deviation = np.sqrt(squares / (count - 1))
    statistics = [
        *(("spread", s) for s in (deviation, np.sqrt(squares / count), deviation / count**0.5)),
        *(("spread", s) for s in (deviation**2, 100 * deviation / mean, high - low)),
        *(("total", mean), ("total", total), ("count", count), ("least", low), ("most", high)),
    ]
    if count <= _GROUP_ROWS:
        places = np.array([0.25, 0.5, 0.75]) * (count - 1)
        quartiles = np.interp(places, np.arange(count), np.sort(values))
        statistics += zip(("lower", "median", "upper"), quartiles, strict=True)
    if abs(cell - total) < 0.2 * abs(total) and abs(cell) > 4 * max(high, -low):
        yield "total", _STALE_TOTAL
    step = _step(cell)
    for name, value in statistics:
        slack = step / 2 + 1e-9 * abs(value)
        if value is total and (rounding := min(map(_step, values[:5].tolist()))) < 1:
            slack += rounding * count**0.5  # A spreadsheet adds up digits that it does not export.
        if not abs(cell - value) <= slack:
            continue
        alike = np.count_nonzero(abs(values - cell) <= slack)
        # A design's centre point is the mean of its levels, and its corners are their extremes.
        planned = math.isclose(value, (low + high) / 2, abs_tol=1e-12) or 10 * alike > count + 10
        reach = max(4 * deviation, abs(value - mean))
        yield name, 1.0 if planned else min(1.0, max(alike / count, 2 * slack / reach))


def _step(cell: float) -> float:
    """The value of the last digit that a number shows."""
    digits, _, exponent = f"{cell:.12g}".partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


def _is_odd(cells: pa.ChunkedArray, row: int) -> bool:
    """Whether a cell is blank where few are, or is a label of its own among choices or numerals."""
    if not (cell := cells[row]).is_valid:
        return cells.null_count <= min(_LAST_ROWS, len(cells) / 4)
    others = cells.filter(pc.not_equal(cells, cell))
    if len(others) + cells.null_count < len(cells) - 1 or not len(others):
        return False
    with_digits = pc.mean(pc.match_substring_regex(others, r"\d")).as_py() > 0.75
    return has_few_levels(others) or (with_digits and not any(map(str.isdigit, cell.as_py())))
