"""Find the rows that sum up others, such as totals and averages, by their numbers.

A row is a summary if its cells equal one statistic of the rows beside it, more closely than a row
of data plausibly would. Its label, in whatever language, counts only as being out of place.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.labels import has_few_levels

# The greatest chance of a coincidence that is accepted.
_AT_AN_END = 1e-5
_IN_THE_MIDDLE = 1e-7  # there are many more rows to give one
_AFTER_ANOTHER = 1e-2  # one summary makes more of them likely

_ODD_LABEL = 1e-2  # the chance that a row of data has a blank or a label that no other has
_MISFIT = 30  # how much likelier a coincidence becomes with each cell that fits no statistic
_MOST_MISFITS = 2  # a summary may carry on a counter, or hold a ratio of its totals
_MOST_COLUMNS = 12  # more would add time, but no certainty
_FEWEST_ROWS = 2  # that a summary can sum up
_LAST_ROWS = 8  # as many statistics as pandas' `describe` gives
_GROUP_ROWS = 2000  # how far down a subtotal is looked for, and the most rows that are sorted
_MOST_SUBTOTALS_TRIED = 10  # per group: coarse settings often come near their running mean

Rows = slice | np.ndarray


def summary_rows(numbers: Sequence[pa.ChunkedArray], text: Sequence[pa.ChunkedArray]) -> list[int]:
    """The positions of the summaries, given a table's columns of numbers and its other columns."""
    if not numbers or (length := len(numbers[0])) <= _FEWEST_ROWS:
        return []
    if len(numbers) > _MOST_COLUMNS:  # A total is often given for only a few columns.
        numbers = sorted(numbers, key=lambda c: not (c.null_count == 0 or c[-1].is_valid))
    columns = [column.to_numpy() for column in numbers[:_MOST_COLUMNS]]
    found: list[int] = []

    def sums_up(row: int, rows: Rows, limit: float) -> bool:
        chance = _coincidence(columns, row, rows)
        if limit <= chance < limit / _ODD_LABEL and any(_is_odd(cells, row) for cells in text):
            return True
        return chance < limit

    def data_above(row: int) -> Rows:
        return np.delete(np.arange(row), found) if found else slice(row)

    with np.errstate(all="ignore"):
        if sums_up(0, slice(1, None), _AT_AN_END):
            found.append(0)
        top = len(found)
        while (row := _next_summary(columns, top, bool(found), sums_up, data_above)) is not None:
            group, everything = slice(top, row), data_above(row)
            found.append(row)
            top = row + 1
            while top < length and any(
                sums_up(top, rows, _AFTER_ANOTHER) for rows in (group, everything)
            ):
                found.append(top)
                top += 1
    return found


def _next_summary(
    columns: list[np.ndarray],
    top: int,
    expected: bool,
    sums_up: Callable[[int, Rows, float], bool],
    data_above: Callable[[int], Rows],
) -> int | None:
    """The first row below `top` that sums up those from `top` on, or all the data above it."""
    length = len(columns[0])
    for row in _near_running_totals([column[top : top + _GROUP_ROWS] for column in columns]):
        if sums_up(top + row, slice(top, top + row), _AT_AN_END if expected else _IN_THE_MIDDLE):
            return top + row
    for row in range(max(top + _FEWEST_ROWS, length - _LAST_ROWS), length):
        spans = [slice(top, row), data_above(row)] if top else [slice(row)]
        if any(sums_up(row, rows, _AT_AN_END) for rows in spans):
            return row
    return None


def _near_running_totals(columns: list[np.ndarray]) -> list[int]:
    """The rows worth a closer look: most cells are near the sum or the mean of those above."""
    cells = np.array(columns, dtype=float)
    known = np.isfinite(cells)
    sums = np.cumsum(np.where(known, cells, 0), axis=1)[:, :-1]
    means, cells = sums / np.cumsum(known, axis=1)[:, :-1], cells[:, 1:]
    slack = 0.02 * (np.fmax.accumulate(cells, axis=1) - np.fmin.accumulate(cells, axis=1))
    near = (abs(cells - sums) <= slack) | (abs(cells - means) <= slack + 0.002 * abs(means))
    rows = 1 + np.flatnonzero(near.sum(0) > 0.6 * known[:, 1:].sum(0))
    return rows[rows >= _FEWEST_ROWS][:_MOST_SUBTOTALS_TRIED].tolist()


def _coincidence(columns: list[np.ndarray], row: int, rows: Rows) -> float:
    """The chance that a row of data would fit a statistic of `rows` as well as `row` does."""
    chances: dict[str, list[float]] = {}
    filled = 0
    for column in columns:
        if not math.isfinite(cell := float(column[row])):
            continue
        values = column[rows].astype(float, copy=False)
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
