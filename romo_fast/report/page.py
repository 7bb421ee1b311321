"""One self-contained HTML page about some suggestions."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
lazy import jinja2
lazy from matplotlib.figure import Figure

from romo_fast.files import AnyPath, atomic_path
from romo_fast.model import Model
from romo_fast.model.suggestions import Suggestions, reassess
from romo_fast.report.summary import WEAK_SUPPORT, Changes

MOST_SUGGESTIONS, MOST_COLUMNS, COLUMNS_PER_SUGGESTION = 200, 30, 8
BLUE, ORANGE = "#2563a8", "#c2570c"


def write_report(model: Model, rows: Any, suggestions: pd.DataFrame, path: AnyPath) -> None:
    """Describe what `model.improve(rows, ...)` returned, which may have been filtered or edited."""
    write_page(reassess(model, rows, suggestions), path)


def write_page(found: Suggestions, path: AnyPath) -> None:
    changes, count, gains = Changes(found), len(found.rows), found.gain[found.gain == found.gain]
    if not count:
        raise ValueError("There are no suggestions to report on.")
    # If not all can be shown, the weakly supported ones get up to half of the places.
    first = np.argsort(found.support, kind="stable")[
        : min(changes.weak.sum(), MOST_SUGGESTIONS // 2)
    ]
    shown = np.sort(pd.unique(np.concatenate([first, np.arange(count)]))[:MOST_SUGGESTIONS])
    moved = np.argsort(-changes.size.mean(0), kind="stable")[: changes.moved.any(0).sum()]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("romo_fast.report", "."), autoescape=True
    )
    page = templates.get_template("page.html").render(
        model=found.model,
        count=count,
        changed=int(changes.moved.any(1).sum()),
        weak=int(changes.weak.sum()),
        weak_support=WEAK_SUPPORT,
        gain=changes.score(np.median(gains), sign=True) if len(gains) else None,
        held_out_plot=_picture(lambda axes: _draw_held_out(axes, found.model)),
        gain_plot=_picture(lambda axes: _draw_gains(axes, changes)),
        columns=[_column(changes, number) for number in moved[:MOST_COLUMNS]],
        moved_columns=len(moved),
        cards=[_card(changes, i) for i in shown],
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _column(changes: Changes, number: int) -> dict[str, Any]:
    column, moved = changes.inputs[number], changes.moved[:, number]

    def typical(designs: np.ndarray) -> str:
        values = pd.Series(designs[moved, number])
        return changes.cell(number, values.mode().min() if column.categorical else values.median())

    return {
        "name": column.name,
        "share": moved.mean(),
        "before": typical(changes.found.before),
        "after": typical(changes.found.after),
        "size": None if column.categorical else changes.size[moved, number].mean(),
    }


def _card(changes: Changes, i: int) -> dict[str, Any]:
    """A suggestion beside its start and its evidence, in the columns that matter most."""
    found, numbers = changes.found, changes.largest(i, COLUMNS_PER_SUGGESTION)
    numbers += np.flatnonzero(~changes.moved[i])[
        : COLUMNS_PER_SUGGESTION + 2 - len(numbers)
    ].tolist()
    logged, places = found.model.logged, found.evidence[i]
    values = found.model.aims[0].of_values(logged.designs[places], logged.values[places])

    def cells(design: np.ndarray) -> list[str]:
        return [changes.cell(number, design[number]) for number in numbers]

    return {
        "row": found.rows.index[i],
        "headline": changes.headline(i),
        "weak": changes.weak[i],
        "support": found.support[i],
        "names": [changes.inputs[number].name for number in numbers],
        "moved": changes.moved[i, numbers].tolist(),
        "hidden": int(changes.moved[i].sum() - changes.moved[i, numbers].sum()),
        "before": None
        if np.isnan(found.gain[i])
        else (cells(found.before[i]), changes.score(found.start[i])),
        "after": (cells(found.after[i]), changes.score(found.goal.predicted[i])),
        "evidence": [
            (logged.row_ids[place], cells(logged.designs[place]), f"{value:.6g}")
            for place, value in zip(places, values, strict=True)
        ],
    }


def _picture(draw: Callable[[Any], None]) -> str:
    """A data address. No user's text is drawn in a picture."""
    figure, file = Figure(figsize=(4.6, 3.4), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes)
    figure.savefig(file, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _draw_held_out(axes: Any, model: Model) -> None:
    actual, predicted = model.validation.actual, model.validation.predicted
    axes.scatter(actual, predicted, s=9, alpha=0.45, color=BLUE, linewidths=0)
    axes.axline((actual[0], actual[0]), slope=1, color="gray", linewidth=1)
    axes.set(xlabel="measured", ylabel="predicted without seeing the row")


def _draw_gains(axes: Any, changes: Changes) -> None:
    before, (after, low, high, _) = changes.found.start, changes.found.goal
    if np.isnan(before).all():
        axes.hist(after, color=BLUE)
        axes.set(xlabel="predicted for the suggestion", ylabel="suggestions")
        return
    errors = np.stack([after - low, high - after]).clip(0)
    for chosen, color, label in (
        (~changes.weak, BLUE, "supported"),
        (changes.weak, ORANGE, "weakly supported"),
    ):
        if chosen.any():
            bars = errors[:, chosen] if len(after) <= MOST_SUGGESTIONS else None
            axes.errorbar(
                before[chosen],
                after[chosen],
                bars,
                fmt="o",
                ms=3.5,
                lw=0.6,
                alpha=0.7,
                color=color,
                label=label,
            )
    axes.axline((np.nanmean(before),) * 2, slope=1, color="gray", linewidth=1, label="no change")
    axes.figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    axes.set(xlabel="predicted before", ylabel="predicted after")
