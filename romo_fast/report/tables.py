"""The page's tables, as text that is ready to show."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.designs import mutations
from romo_fast.model.quantities import Quantity
from romo_fast.model.tabulating import Layout
from romo_fast.report.verdict import Outlook
from romo_fast.report.wording import (
    Changes,
    amount,
    counted,
    difference,
    gained,
    interval,
    measurement,
    percent,
)

CHANGES, CONDITIONS = 8, 4  # the most columns of either kind in one suggestion's evidence
SETTINGS = 12  # in a table of settings

type Entry = dict[str, Any]


def column_entry(
    changes: Changes, number: int, learned: list[Quantity], sizes: np.ndarray
) -> Entry:
    """How much a column matters, given `sizes` (quantities, inputs), and how it was moved."""
    moved = changes.moved[:, number]

    pairs = np.column_stack(
        [changes.found.before[moved, number], changes.found.after[moved, number]]
    )
    move = ""
    if moved.any():  # the commonest change of a label, or the median change of a number
        pairs = pairs[np.argsort(np.nan_to_num(pairs) @ [-1, 1], kind="stable")]
        typical = pairs[len(pairs) // 2]
        if changes.inputs[number].categorical:
            typical = pd.DataFrame(pairs).value_counts(dropna=False).index[0]
        move = " → ".join(changes.cell(number, value) for value in typical).removeprefix("none → ")
    return {
        "name": changes.name(number),
        "sizes": [
            (difference(quantity, each[number], sign=False), each[number] / (each.max() or 1))
            for quantity, each in zip(learned, sizes, strict=True)
        ],
        "changed": int(moved.sum()),
        "move": move,
    }


def card(
    changes: Changes, outlook: Outlook, i: int, parts: np.ndarray, ranked: np.ndarray
) -> Entry:
    """A suggestion with its reasons and its evidence.

    parts: (quantities, inputs), of its gains. ranked: the inputs, those that matter most first.
    """
    found, moved = changes.found, changes.largest(i, parts[0])
    known = not np.isnan(found.gain[i])
    others = ranked[~changes.moved[i, ranked]][: CONDITIONS if moved else CHANGES].tolist()
    letters = mutations(found.schema, found.before[i], found.after[i]) if known else {}
    return {
        "row": found.rows.index[i],
        "known": known,
        "movements": [outlook.movement(number, i) for number in range(len(outlook.quantities))],
        "assurances": list(outlook.assurances(i)),
        "mutations": [f"{name}: {' '.join(each)}" for name, each in letters.items()],
        "weak": changes.weak[i],
        "reasons": _reasons(changes, outlook, i, parts if known else parts[:0], moved),
    } | _evidence(changes, outlook, i, sorted(moved[:CHANGES]) + sorted(others))


def _reasons(
    changes: Changes, outlook: Outlook, i: int, parts: np.ndarray, moved: list[int]
) -> list[Entry]:
    found, rest = changes.found, moved[CHANGES:]
    lines = [
        {
            "name": changes.name(number),
            "old": changes.cell(number, found.before[i, number]),
            "new": changes.cell(number, found.after[i, number]),
        }
        for number in moved[:CHANGES]
    ] + [{"name": f"{len(rest):,} more"}] * bool(rest)
    sizes = np.column_stack([parts[:, moved[:CHANGES]], parts[:, rest].sum(1)])
    shares = sizes / (abs(sizes).max(1, keepdims=True) + 1e-300)
    return [
        line
        | {
            "parts": list(
                zip(map(gained, outlook.quantities, size, strict=False), share, strict=True)
            )
        }
        for line, size, share in zip(lines, sizes.T, shares.T, strict=False)
    ]


def _evidence(changes: Changes, outlook: Outlook, i: int, numbers: list[int]) -> Entry:
    """The row, the suggestion and the nearest logged rows: their outcomes, then these inputs."""
    found, quantities, logged = changes.found, outlook.quantities, changes.found.model.logged
    places = found.evidence[i]
    values = [q.aim.of_values(logged.designs[places], logged.values[places]) for q in quantities]

    def cells(design: np.ndarray) -> list[str]:
        return [changes.cell(number, design[number]) for number in numbers]

    def predicted(quantity: Quantity, value: float) -> str:
        return "≈ " * quantity.learned + amount(quantity, value)

    expected = [predicted(q, start[i]) for q, start in zip(quantities, outlook.starts, strict=True)]
    before = [
        text if np.isnan(own[i]) else measurement(quantity, own[i])
        for quantity, text, own in zip(quantities, expected, outlook.measured, strict=True)
    ]
    # A suggestion's prediction is to be compared with the row's, and not with a measurement.
    compared = expected != before and outlook.moved[i] and not np.isnan(found.gain[i])
    after = [
        predicted(q, e.predicted[i]) for q, e in zip(quantities, outlook.estimates, strict=True)
    ]
    return {
        "names": [quantity.title for quantity in quantities] + list(map(changes.name, numbers)),
        "before": before + cells(found.before[i]),
        "expected": (expected + [""] * len(numbers)) * bool(compared),
        "after": after + cells(found.after[i]),
        "moved": [False] * len(quantities) + changes.moved[i, numbers].tolist(),
        "evidence": [
            (
                logged.row_ids[place],
                [*map(measurement, quantities, own, strict=True), *cells(logged.designs[place])],
            )
            for place, *own in zip(places, *values, strict=True)
        ],
    }


def overview(
    changes: Changes, outlook: Outlook, numbers: np.ndarray, lines: pd.Index
) -> pd.DataFrame:
    """A line for each design, with these inputs. A sequence is written out whole."""
    found, each = changes.found, range(len(changes.moved))
    columns, sheet = {}, found.sheet()
    for number in numbers.tolist():
        if (column := changes.inputs[number]).position is None:
            columns[changes.name(number)] = changes.cells(number)
        else:
            columns[str(column.source)] = sheet[column.source].tolist()
    columns |= dict(_predictions(changes, outlook))
    if outlook.quantities[0].learned and not np.isnan(found.chance).all():
        columns["Chance to beat the best logged"] = list(map(percent, found.chance))
    columns["Nearest logged rows"] = [
        ", ".join(map(str, found.model.logged.row_ids[found.evidence[i, :3]])) for i in each
    ]
    return pd.DataFrame(columns, lines)


def settings_tables(changes: Changes, outlook: Outlook, layout: Layout) -> dict[str, pd.DataFrame]:
    """By title. One condition gives one table, and two give a table for each setting."""
    found, goal, flat = changes.found, outlook.quantities[0], len(layout.axes) == 1
    settings = np.flatnonzero(layout.free)
    most_moved = np.argsort(-changes.size.mean(0)[settings], kind="stable")[:SETTINGS]
    columns = {changes.name(n): changes.cells(n) for n in np.sort(settings[most_moved])}
    columns |= dict(_predictions(changes, outlook, with_intervals=flat))
    word = "Gain" if goal.aim.wanted else "Change"
    columns[f"{word} from the usual settings"] = [gained(goal, gain) for gain in found.gain]
    axes = [pd.Index(changes.cells(n), name=changes.name(n)).unique() for n in layout.axes]
    if flat:
        return {"Recommended settings": pd.DataFrame(columns, axes[0])}
    return {
        title: pd.DataFrame(np.reshape(texts, (len(axes[0]), -1)), *axes)
        for title, texts in columns.items()
    }


def settings_notes(changes: Changes, layout: Layout) -> Iterator[str]:
    others = [n for n in np.flatnonzero(~layout.free).tolist() if n not in layout.axes]
    usual = []
    for number in others[:SETTINGS]:
        values = np.unique(changes.found.after[:, number])
        categorical = changes.inputs[number].categorical
        texts = dict.fromkeys(
            changes.cell(number, v) for v in (values if categorical else values[[0, -1]])
        )
        usual.append(f"{changes.name(number)} {(' or ' if categorical else ' to ').join(texts)}")
    if usual:
        yield f"The other conditions are as usual in each cell: {', '.join(usual)}."
    if (hidden := layout.free.sum() - SETTINGS) > 0:
        yield f"Left out: {counted(hidden, 'setting')} that moved less."
    if changes.weak.any():
        yield "A star marks a cell with few logged rows like it."


def _predictions(
    changes: Changes, outlook: Outlook, with_intervals: bool = True
) -> Iterator[tuple[str, list[str]]]:
    """Columns with a cell for each suggestion. A star marks one that is far from the log."""
    for quantity, estimate in zip(outlook.quantities, outlook.estimates, strict=True):
        texts = [
            (interval(quantity, estimate, i) if with_intervals else amount(quantity, value))
            + "*" * int(changes.weak[i])
            for i, value in enumerate(estimate.predicted)
        ]
        yield "Predicted " * quantity.learned + quantity.title, texts
    if changes.found.limited:
        yield "Chance to keep the limits", list(map(percent, changes.found.feasible))
