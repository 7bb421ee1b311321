"""One self-contained HTML page about some suggestions, or about proposed trials."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy import jinja2

from romo_fast.files import AnyPath, atomic_path
from romo_fast.methods.device import CPU, working_on
from romo_fast.model import Model
from romo_fast.model.backtesting import Backtest
from romo_fast.model.explaining import influence, parts_of
from romo_fast.model.suggestions import Suggestions, reassess
from romo_fast.model.tabulating import Layout
from romo_fast.objectives.limits import LEAST_KEPT
from romo_fast.report import figures, tables
from romo_fast.report.mutations import mutation_maps
from romo_fast.report.verdict import Outlook, backtest_sentences, span
from romo_fast.report.wording import Changes, counted

MOST_SUGGESTIONS, MOST_COLUMNS = 200, 15
MOST_CHANGES, FEWEST_SUGGESTIONS = 8000, 4  # so many changes take about a second to explain
MOST_QUANTITIES, MOST_EFFECTS = 3, 6  # that get charts; each quantity may have a row of three
MATTERS = 0.02  # of the most influential column's influence: less is not worth a chart

type Sections = dict[str, Any]


def write_report(
    model: Model,
    rows: Any,
    suggestions: pd.DataFrame,
    path: AnyPath,
    *,
    backtest: Backtest | None = None,
) -> None:
    """Describe what `model.improve(rows, ...)` returned, which may have been filtered or edited.

    With None for the rows, describe what `model.propose` returned.
    backtest: what `rf.backtest` found for the same goal and limits.
    """
    if backtest and backtest.quantity and backtest.quantity.model.goals != model.goals:
        raise ValueError("The backtest is of another goal than the model's.")
    if rows is not None:
        return write_page(reassess(model, rows, suggestions), path, backtest)
    if "romo_row" in suggestions or "romo_chance" not in suggestions:
        raise ValueError("Give the rows that the suggestions are for, unless `propose` made them.")
    sheet = suggestions.reset_index(drop=True)
    found = reassess(model, sheet, sheet.assign(romo_row=sheet.index))
    return write_proposals(replace(found, chance=sheet["romo_chance"].to_numpy(float)), path)


@working_on(CPU)
def write_page(
    found: Suggestions,
    path: AnyPath,
    backtest: Backtest | None = None,
    limits: Iterable[str] = (),
    layout: Layout | None = None,
) -> None:
    """With a `layout`, the suggestions are a table of settings."""
    changes, outlook = _views(found)
    with_rows = not np.isnan(found.gain).all()  # or else they hold only conditions
    moved = np.flatnonzero(outlook.moved) if outlook.moved.any() else outlook.firsts
    typical = moved[found.gain[moved].argsort(kind="stable")[len(moved) // 2]]
    sections = _model_sections(changes, outlook, typical, changes.moved.any(0), with_rows)
    if layout:
        sections["settings"] = tables.settings_tables(changes, outlook, layout)
        sections["notes"] = list(tables.settings_notes(changes, layout))
    else:
        shown, explained = _shown(changes), outlook.quantities[:MOST_QUANTITIES]
        split = np.stack([parts_of(found[shown], n) for n in range(len(explained))], 1)
        sections["explained"] = explained
        sections["cards"] = [
            tables.card(changes, outlook, i, parts, sections["ranked"])
            for i, parts in zip(shown, split, strict=True)
        ]
    if not (with_rows or layout):
        labels = found.rows.index.to_flat_index().rename("Row")
        sections["overview"] = _overview(found, sections["ranked"], labels)
    if backtest:
        sections["backtest"] = backtest_sentences(backtest)
        if judged := [
            figures.accuracy(part.quantity.title, part.rows["measured"], part.rows["predicted"])
            for part in (backtest, *backtest.others.values())
            if part.quantity and part.quantity.learned
        ]:
            sections["later"] = judged[:MOST_QUANTITIES]
    sections |= {"answer": outlook.answer(), "basis": outlook.basis(), "limits": list(limits)}
    _render("suggestions.html", sections | {"typical": found.rows.index[typical]}, path)


@working_on(CPU)
def write_proposals(found: Suggestions, path: AnyPath, limits: Iterable[str] = ()) -> None:
    found = replace(found, before=found.after)  # a trial replaces no row
    changes, outlook = _views(found)
    varied = pd.DataFrame(found.after).nunique(dropna=False).to_numpy() > 1
    best = int(np.nan_to_num(found.merit, nan=-np.inf).argmax())
    sections = _model_sections(changes, outlook, best, varied | found.model.free, with_rows=False)
    numbers = pd.RangeIndex(1, len(found.rows) + 1, name="Trial")
    sections |= {
        "answer": [
            f"{quantity.title} is predicted at {span(quantity, estimate.predicted)}"
            for quantity, estimate in zip(outlook.quantities, outlook.estimates, strict=True)
        ],
        "trials": _overview(found, sections["ranked"], numbers),
        "typical": best + 1,
        "limits": list(limits),
    }
    _render("proposals.html", sections, path)


def _views(found: Suggestions) -> tuple[Changes, Outlook]:
    if not len(found.rows):
        raise ValueError("There are no suggestions to report on.")
    return Changes(found), Outlook(found)


def _overview(found: Suggestions, ranked: np.ndarray, lines: pd.Index) -> pd.DataFrame:
    views, numbers = _views(found[:MOST_SUGGESTIONS]), np.sort(ranked[:MOST_COLUMNS])
    return tables.overview(*views, numbers, lines[:MOST_SUGGESTIONS])


def _shown(changes: Changes) -> np.ndarray:
    """If not all suggestions can be shown, the weakly supported get up to half of the places."""
    each = changes.moved.sum(1)
    most = int(np.clip(MOST_CHANGES / (each.mean() + 1), FEWEST_SUGGESTIONS, MOST_SUGGESTIONS))
    weakest = changes.found.support.argsort(kind="stable")[: min(changes.weak.sum(), most // 2)]
    return np.sort(pd.unique(np.append(weakest, np.arange(len(each))))[:most])


def _model_sections(
    changes: Changes, outlook: Outlook, typical: int, varied: np.ndarray, with_rows: bool
) -> Sections:
    """What both pages say. Effects are drawn around one suggestion, for the `varied` inputs."""
    found, model = changes.found, changes.found.model
    learned = [quantity for quantity in outlook.quantities if quantity.learned][:MOST_QUANTITIES]
    sizes = np.array([influence(quantity) for quantity in learned]).reshape(len(learned), -1)
    shares = sizes / (sizes.max(1, keepdims=True) + 1e-300)
    ranked = np.argsort(-shares.max(0), kind="stable")
    settings = (varied if varied.any() else model.free) & [
        c.position is None for c in changes.inputs
    ]
    effects = [
        figures.effect_of(changes, quantity, typical, column, weights)
        for quantity, weights in zip(learned, shares, strict=True)
        for column in np.argsort(-weights * settings, kind="stable")[
            : min(max(3, MOST_EFFECTS // len(learned)), (weights * settings > MATTERS).sum())
        ]
    ]
    listed = np.append(ranked[varied[ranked]][: MOST_COLUMNS * 2 // 3], ranked)
    listed = ranked[np.isin(ranked, pd.unique(listed)[:MOST_COLUMNS])]
    start = found.after[typical] if np.isnan(found.gain[typical]) else found.before[typical]
    goal, compared = outlook.quantities[0], range(1, len(outlook.quantities))[:MOST_QUANTITIES]
    held = {
        model.schema.title(name) + f" = {label}" * bool(label): outcome.validation
        for (name, label), outcome in zip(model.schema.predicted, model.outcomes, strict=True)
    }
    return {
        "model": model,
        "count": len(found.rows),
        "weak": int(changes.weak.sum()),
        "breaches": int(found.breaches(LEAST_KEPT).sum()),
        "limited": found.limited,
        "ruled": any(figures.limits_on(quantity, found) for quantity in outlook.quantities),
        "quantities": outlook.quantities,
        "learned": learned,
        "held": held,
        "accuracy": [figures.accuracy(n, v.actual, v.predicted) for n, v in held.items()][
            :MOST_QUANTITIES
        ],
        "ranked": ranked,
        "columns": [tables.column_entry(changes, number, learned, sizes) for number in listed],
        "effects": effects,
        "fronts": [figures.front(outlook, other, with_rows) for other in compared],
        "maps": list(mutation_maps(changes, goal, start, shares.max(0))),
        "with_rows": with_rows,
    }


def _render(template: str, sections: Sections, path: AnyPath) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("romo_fast.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["counted"] = counted
    page = templates.get_template(template).render(sections)
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
