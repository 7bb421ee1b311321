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
from romo_fast.report.changes import WEAK_SUPPORT, Changes

MOST_SUGGESTIONS, MOST_COLUMNS, COLUMNS_PER_SUGGESTION = 200, 30, 8
BLUE, ORANGE = "#2563a8", "#c2570c"


def write_report(model: Model, rows: Any, suggestions: pd.DataFrame, path: AnyPath) -> None:
    """Describe what `model.improve(rows, ...)` returned."""
    changes = Changes(model, rows, suggestions)
    gains = suggestions["romo_gain"].dropna()
    # If not all can be shown, the weakly supported ones get up to half of the places.
    weakest = np.argsort(suggestions["romo_support"].to_numpy(), kind="stable")
    first = weakest[: min(changes.weak.sum(), MOST_SUGGESTIONS // 2)]
    shown = np.sort(
        pd.unique(np.concatenate([first, np.arange(len(suggestions))]))[:MOST_SUGGESTIONS]
    )
    moved = np.argsort(-changes.size.mean(0), kind="stable")[: changes.moved.any(0).sum()]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = templates.get_template("page.html").render(
        model=model,
        changes=changes,
        count=len(suggestions),
        changed=int(changes.moved.any(1).sum()),
        weak=int(changes.weak.sum()),
        weak_support=WEAK_SUPPORT,
        gain=changes.score(gains.median(), sign=True) if len(gains) else None,
        held_out_plot=_picture(lambda axes: _draw_held_out(axes, model)),
        gain_plot=_picture(lambda axes: _draw_gains(axes, changes)),
        columns=[_column(changes, number) for number in moved[:MOST_COLUMNS]],
        moved_columns=len(moved),
        cards=[_card(changes, i) for i in shown],
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _column(changes: Changes, number: int) -> dict[str, Any]:
    column, moved = changes.model.schema.inputs[number], changes.moved[:, number]
    typical = (
        (lambda v: pd.Series(v).mode().min())
        if column.categorical
        else (lambda v: pd.Series(v).median())
    )
    return {
        "name": column.name,
        "share": moved.mean(),
        "before": changes.cell(number, typical(changes.before[moved, number])),
        "after": changes.cell(number, typical(changes.after[moved, number])),
        "size": None if column.categorical else changes.size[moved, number].mean(),
    }


def _card(changes: Changes, i: int) -> dict[str, Any]:
    """A suggestion beside its start and its evidence, in the columns that matter most."""
    model, verdict = changes.model, changes.verdicts.iloc[i]
    numbers = changes.largest(i, COLUMNS_PER_SUGGESTION)
    numbers += np.flatnonzero(~changes.moved[i])[
        : COLUMNS_PER_SUGGESTION + 2 - len(numbers)
    ].tolist()
    rows = [int(row) for row in verdict.romo_evidence.split()]
    values, scores = model.logged(_places(model, rows, changes.after[i]))

    def cells(design: np.ndarray) -> list[str]:
        return [changes.cell(number, design[number]) for number in numbers]

    start = verdict.romo_predicted - verdict.romo_gain * model.scale.sign
    return {
        "row": verdict.romo_row,
        "headline": changes.headline(i),
        "weak": changes.weak[i],
        "support": verdict.romo_support,
        "names": [model.schema.inputs[number].name for number in numbers],
        "moved": changes.moved[i, numbers].tolist(),
        "hidden": int(changes.moved[i].sum() - changes.moved[i, numbers].sum()),
        "before": None if np.isnan(start) else (cells(changes.before[i]), changes.score(start)),
        "after": (cells(changes.after[i]), changes.score(verdict.romo_predicted)),
        "evidence": [
            (row, cells(v), changes.score(s))
            for row, v, s in zip(rows, values, scores, strict=True)
        ],
    }


def _places(model: Model, rows: list[int], design: np.ndarray) -> np.ndarray:
    """Where the model keeps these rows. Of several that share a label, the nearest are meant."""
    places = np.flatnonzero(np.isin(model.log_rows, rows))
    gaps = model.surrogate.logged[places.tolist()].cpu() - model.space.encode(design[None]).cpu()
    left = places[gaps.norm(dim=1).argsort().tolist()].tolist()
    return np.array([left.pop(model.log_rows[left].tolist().index(row)) for row in rows])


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
    after, gain = (changes.verdicts[name].to_numpy() for name in ("romo_predicted", "romo_gain"))
    if np.isnan(gain).all():
        axes.hist(after, color=BLUE)
        axes.set(xlabel="predicted for the suggestion", ylabel="suggestions")
        return
    before = after - gain * changes.model.scale.sign
    errors = changes.verdicts["romo_uncertainty"].to_numpy()
    for chosen, color, label in (
        (~changes.weak, BLUE, "supported"),
        (changes.weak, ORANGE, "weakly supported"),
    ):
        if chosen.any():
            bars = errors[chosen] if len(after) <= MOST_SUGGESTIONS else None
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
