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
POSITIONS = 24  # of a sequence, in its map
SETTINGS = 12  # in a table of settings

type Entry = dict[str, Any]


def column_entry(
    changes: Changes, number: int, learned: list[Quantity], sizes: np.ndarray
) -> Entry:
    """How much a column matters, given `sizes` (quantities, inputs), and how it was moved."""
    moved = changes.moved[:, number]

    def typical(designs: np.ndarray) -> str:
        values = pd.Series(designs[moved, number])
        if changes.inputs[number].categorical:
            return changes.cell(number, values.mode().min())
        return changes.cell(number, values.quantile(interpolation="lower"))

    old, new = typical(changes.found.before), typical(changes.found.after)
    return {
        "name": changes.name(number),
        "sizes": [
            (difference(quantity, each[number], sign=False), each[number] / (each.max() or 1))
            for quantity, each in zip(learned, sizes, strict=True)
        ],
        "changed": int(moved.sum()),
        "move": new if old == "none" else f"{old} → {new}",
    }


def card(
    changes: Changes, outlook: Outlook, i: int, parts: np.ndarray, ranked: np.ndarray
) -> Entry:
    """A suggestion with its reasons and its evidence. `ranked` has the inputs that matter first."""
    found, goal, logged = changes.found, outlook.quantities[0], changes.found.model.logged
    moved, places = changes.largest(i, parts), found.evidence[i]
    numbers = moved[:CHANGES]
    numbers += ranked[~changes.moved[i, ranked]][: CONDITIONS + CHANGES // 2 * (not moved)].tolist()
    known = not np.isnan(found.gain[i])
    values = [
        q.aim.of_values(logged.designs[places], logged.values[places]) for q in outlook.quantities
    ]

    def cells(design: np.ndarray) -> list[str]:
        return [changes.cell(number, design[number]) for number in numbers]

    def reason(numbers: list[int]) -> Entry:
        part, largest = (
            parts[numbers].sum(),
            max(abs(parts).max(), abs(parts[moved[CHANGES:]].sum())),
        )
        return {"part": gained(goal, part), "share": part / (largest or 1)} if known else {}

    def own(number: int, quantity: Quantity) -> str:
        if np.isnan(measured := outlook.measured[number][i]):
            return "≈ " * quantity.learned + amount(quantity, outlook.starts[number][i])
        return measurement(quantity, measured)

    before, after = cells(found.before[i]), cells(found.after[i])
    reasons = [
        {"name": changes.name(number), "old": old, "new": new} | reason([number])
        for number, old, new in zip(moved[:CHANGES], before, after, strict=False)
    ]
    if rest := moved[CHANGES:]:
        reasons.append({"name": f"{len(rest):,} more"} | reason(rest))
    letters = mutations(found.schema, found.before[i], found.after[i]) if known else {}
    return {
        "row": found.rows.index[i],
        "movements": [outlook.movement(number, i) for number in range(len(outlook.quantities))],
        "assurances": list(outlook.assurances(i)),
        "mutations": [f"{name}: {' '.join(each)}" for name, each in letters.items()],
        "weak": changes.weak[i],
        "reasons": reasons,
        "names": [changes.name(number) for number in numbers],
        "before": [*(own(*pair) for pair in enumerate(outlook.quantities)), *before]
        if known
        else [],
        "after": [
            "≈ " * quantity.learned + amount(quantity, estimate.predicted[i])
            for quantity, estimate in zip(outlook.quantities, outlook.estimates, strict=True)
        ]
        + after,
        "moved": [False] * len(values) + changes.moved[i, numbers].tolist(),
        "evidence": [
            (
                logged.row_ids[place],
                [
                    *map(measurement, outlook.quantities, measured, strict=True),
                    *cells(logged.designs[place]),
                ],
            )
            for place, *measured in zip(places, *values, strict=True)
        ],
    }


def trials(changes: Changes, outlook: Outlook, numbers: np.ndarray) -> pd.DataFrame:
    """A line for each proposal, with these inputs. A sequence is written out whole."""
    found, each = changes.found, range(len(changes.moved))
    columns, sheet = {}, found.sheet()
    for number in numbers.tolist():
        if (column := changes.inputs[number]).position is None:
            columns[changes.name(number)] = changes.cells(number)
        else:
            columns[str(column.source)] = sheet[column.source].tolist()
    columns |= dict(_predictions(changes, outlook))
    if outlook.quantities[0].learned:
        columns["Chance to beat the best logged"] = list(map(percent, found.chance))
    columns["Nearest logged rows"] = [
        ", ".join(map(str, found.model.logged.row_ids[found.evidence[i, :3]])) for i in each
    ]
    return pd.DataFrame(columns, pd.RangeIndex(1, len(each) + 1, name="Trial"))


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


def mutation_maps(
    changes: Changes, goal: Quantity, start: np.ndarray, sizes: np.ndarray
) -> Iterator[Entry]:
    """For each sequence: what one new letter would gain from `start`, and which are suggested."""
    found, inputs = changes.found, changes.inputs
    for source, numbers in found.schema.learned.items():
        if inputs[numbers[0]].position is None:
            continue
        ranked = sorted(numbers, key=lambda n: (-changes.moved[:, n].sum(), -sizes[n]))
        shown = sorted(ranked[:POSITIONS])
        swaps = [(n, code) for n in shown for code in range(len(inputs[n].levels))]
        designs = np.tile(start, (len(swaps) + 1, 1))
        for design, (number, code) in zip(designs[1:], swaps, strict=True):
            design[number] = code
        worth = goal.worth(goal.predict(designs))
        gains = np.nan_to_num(worth[1:] - worth[0])
        cells = {
            (number, inputs[number].levels[code]): {
                "share": gain / (abs(gains).max() or 1),
                "part": gained(goal, gain),
                "own": start[number] == code,
                "count": int((changes.moved[:, number] & (found.after[:, number] == code)).sum()),
            }
            for (number, code), gain in zip(swaps, gains, strict=True)
        }
        letters = sorted({letter for _, letter in cells})
        yield {
            "name": source,
            "letters": letters,
            "hidden": len(numbers) - len(shown),
            "extremes": (gained(goal, gains.max()), gained(goal, gains.min())),
            "lines": {
                f"{changes.cell(n, start[n])}{(inputs[n].position or 0) + 1}": [
                    cells.get((n, letter)) for letter in letters
                ]
                for n in shown
            },
        }
