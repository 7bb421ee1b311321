"""Suggestions in words, for a terminal."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from romo_fast.data.designs import mutations
from romo_fast.methods.device import CPU, working_on
from romo_fast.model.explaining import parts_of
from romo_fast.model.serving import Served
from romo_fast.model.suggestions import Estimate, Suggestions
from romo_fast.model.tabulating import Layout
from romo_fast.report.tables import settings_notes, settings_tables
from romo_fast.report.verdict import Outlook
from romo_fast.report.wording import Changes, counted, decimals, gained

SUMMARY_SUGGESTIONS, SUMMARY_COLUMNS = 20, 10
SHARES = "romo_support", "romo_chance", "romo_feasible"


def served_summary(served: Served) -> str:
    """The rows that were not served come last, to stay on the screen."""
    reasons = sorted((served.reasons or {}).items())
    lines = [summary(served.found)] if len(served.found.rows) else []
    lines += [f"Kept as it is: {reason}" for _, reason in reasons[:SUMMARY_SUGGESTIONS]]
    if (hidden := len(reasons) - SUMMARY_SUGGESTIONS) > 0:
        lines.append(f"And {counted(hidden, 'more row')}.")
    return "\n".join(lines)


@working_on(CPU)
def summary(found: Suggestions) -> str:
    """It ends with the answer, since that is what stays on the screen."""
    shown, lines = found[:SUMMARY_SUGGESTIONS], []
    changes, outlook = Changes(shown), Outlook(shown)
    for i, (row, parts) in enumerate(zip(shown.rows.index, parts_of(shown), strict=True)):
        said = [] if outlook.moved[i] else ["unchanged"]
        said += [outlook.movement(0, i), *outlook.assurances(i)]
        said += ["weakly supported"] * int(changes.weak[i])
        lines.append(f"Row {row}: {', '.join(said)}")
        lines += [f"  {line}" for line in _details(changes, outlook, i, parts)]
    if (hidden := len(found.rows) - SUMMARY_SUGGESTIONS) > 0:
        lines.append(f"And {counted(hidden, 'more suggestion')}.")
    if len(found.rows) > 1:
        whole = Outlook(found)
        lines += ["", *(f"{sentence}." for sentence in whole.answer()), whole.basis()]
    return "\n".join(lines)


def _details(changes: Changes, outlook: Outlook, i: int, parts: np.ndarray) -> Iterator[str]:
    found, goal = changes.found, outlook.quantities[0]
    from_scratch, word = np.isnan(found.gain[i]), "effect" if goal.aim.sign < 0 else "gain"
    for number in np.flatnonzero(~changes.moved[i] & from_scratch)[:SUMMARY_COLUMNS].tolist():
        yield f"given {changes.name(number)}: {changes.cell(number, found.after[i, number])}"
    if not from_scratch:
        for name, letters in mutations(found.schema, found.before[i], found.after[i]).items():
            yield f"{name}: {' '.join(letters)}"
    numbers = changes.largest(i, parts)
    for number in numbers[:SUMMARY_COLUMNS]:
        old, new = (changes.cell(number, d[i, number]) for d in (found.before, found.after))
        move = new if old == "none" and from_scratch else f"{old} -> {new}"
        part = "" if from_scratch else f"  ({word} {gained(goal, parts[number])})"
        yield f"{changes.name(number)}: {move}{part}"
    if rest := numbers[SUMMARY_COLUMNS:]:
        part = "" if from_scratch else f"  ({word} {gained(goal, parts[rest].sum())})"
        yield f"and {counted(len(rest), 'smaller change')}{part}"
    yield from (outlook.movement(number, i) for number in range(1, len(outlook.quantities)))


@working_on(CPU)
def table_summary(found: Suggestions, layout: Layout) -> str:
    changes = Changes(found)
    tables = settings_tables(changes, Outlook(found), layout)
    blocks = [f"{title}\n{table.to_string()}" for title, table in tables.items()]
    return "\n\n".join([*blocks, *settings_notes(changes, layout)])


def sheet_summary(sheet: pd.DataFrame) -> str:
    """The first trials, without the columns that are blank or only of use in a file."""
    unshown = ["romo_uncertainty", "romo_support", "romo_evidence"]
    shown = sheet.dropna(axis=1, how="all").drop(columns=unshown, errors="ignore")
    lines = [shown.head(SUMMARY_SUGGESTIONS).to_string(index=False, max_cols=2 * SUMMARY_COLUMNS)]
    hidden = len(sheet) - SUMMARY_SUGGESTIONS
    return "\n".join(lines[: len(sheet)] + [f"And {hidden:,} more trials."] * (hidden > 0))


def rounded(found: Suggestions, frame: pd.DataFrame) -> pd.DataFrame:
    """With no more digits in the model's numbers than mean anything."""
    of_goal = [f"romo_{part}" for part in ("predicted", "gain", "uncertainty", "low", "high")]
    digits = dict.fromkeys(of_goal, decimals(found.model.aims[0].unit) + 1) | dict.fromkeys(
        SHARES, 3
    )
    for name, estimate in found.others.items():
        digits |= {
            f"romo_{part}_{name}": decimals(_unit(estimate)) + 1 for part in Estimate._fields
        }
    return frame.round(digits)


def _unit(estimate: Estimate) -> float:
    return 10 * float(np.nan_to_num(estimate.deviation).sum()) / max(len(estimate.deviation), 1)
