"""The page's charts: a model's accuracy, a setting's effect, and a trade-off's front."""

import numpy as np
from numpy.typing import ArrayLike

from romo_fast.model.explaining import effect
from romo_fast.model.quantities import Quantity
from romo_fast.model.suggestions import Suggestions
from romo_fast.report.chart import Axis, Chart
from romo_fast.report.verdict import Outlook
from romo_fast.report.wording import Changes
from romo_fast.request.constraints import outcome_end

POINTS = 400  # logged rows in one chart: more would only make the file larger
SEARCHED = 5000  # logged rows, among which the similar ones are sought
SIMILAR, SIMILAR_SHARE = 30, 0.15  # the most that are picked out
CURVE = 41  # values at which an effect is predicted
LEVELS = 14  # of a category, in one chart


def accuracy(title: str, measured: ArrayLike, predicted: ArrayLike) -> Chart:
    x, y = (Axis(f"{title}, {word}", measured, predicted) for word in ("measured", "predicted"))
    chart, step = Chart(x, y), 1 + np.size(measured) // (2 * POINTS)
    chart.line("guide", [x.low, x.high], [x.low, x.high])
    chart.dots("similar", np.asarray(measured)[::step], np.asarray(predicted)[::step])
    return chart


def effect_of(
    changes: Changes, quantity: Quantity, i: int, column: int, weights: np.ndarray
) -> Chart:
    """For suggestion `i`, as one column varies. `weights` say how much each column matters."""
    found, model = changes.found, quantity.model
    designs, measured = model.logged.designs[:SEARCHED], _measured(quantity)
    gaps = (model.space.encode(designs) - model.space.encode(found.after[[i]])).numpy()
    weights = np.where(np.arange(len(weights)) == column, 0, weights)[model.space.columns]
    distances = np.where(np.isnan(measured), np.inf, np.square(gaps * weights).sum(1))
    similar = distances.argsort(kind="stable")[: min(SIMILAR, int(SIMILAR_SHARE * len(designs)))]
    rows = {"logged": np.arange(len(designs))[:POINTS], "similar": similar}
    marked = {"now": found.before[i, column], "suggested": found.after[i, column]}
    if np.isnan(found.gain[i]) or not changes.moved[i, column]:
        del marked["now"]
    draw = _by_level if changes.inputs[column].categorical else _by_value
    points = {style: (designs[some, column], measured[some]) for style, some in rows.items()}
    return draw(changes, quantity, found.after[i], column, points, marked)


type Points = dict[str, tuple[np.ndarray, np.ndarray]]  # by style: a column's and a quantity's


def _by_value(
    changes: Changes,
    quantity: Quantity,
    design: np.ndarray,
    column: int,
    points: Points,
    marked: dict[str, float],
) -> Chart:
    kind, bend = changes.inputs[column], quantity.model.space.bend[column]
    at = np.array(list(marked.values()))
    ends = np.array([np.nanmin([kind.low, *at]), np.nanmax([kind.high, *at])])
    values = np.linspace(*ends, CURVE)
    if bend:
        values = bend * np.sinh(np.linspace(*np.arcsinh(ends / bend), CURVE))
    values = np.unique(
        [*(kind.levels or (values.round() if kind.kind == "integer" else values)), *at]
    )
    middle, low, high = effect(quantity, design, column, values)
    heights = (measured for _, measured in points.values())
    near = np.isin(values, at)  # far from these, the band may dwarf all else, and is cut off
    chart = Chart(
        Axis(changes.name(column), ends, bend=bend),
        Axis(quantity.title, middle, low[near], high[near], *heights),
    )
    chart.rules("limit", y=limits_on(quantity, changes.found))
    for style, pair in points.items():
        chart.dots(style, *pair)
    chart.line("band", [*values, *values[::-1]], [*low, *high[::-1]])
    chart.line("curve", values, middle)
    for style, value in marked.items():
        chart.dots(style, value, np.interp(value, values, middle))
    return chart


def _by_level(
    changes: Changes,
    quantity: Quantity,
    design: np.ndarray,
    column: int,
    points: Points,
    marked: dict[str, float],
) -> Chart:
    """The best labels, and those of the row and the suggestion, from the best down."""
    codes = np.arange(quantity.model.schema.classes[column])
    middle, low, high = effect(quantity, design, column, codes)
    ranked = np.argsort(-quantity.worth(middle), kind="stable").tolist()
    shown = [c for rank, c in enumerate(ranked) if rank < LEVELS or c in marked.values()]
    some = f": {len(shown)} of its {len(codes)} labels" * (len(shown) < len(codes))
    places = {code: place for place, code in enumerate(shown)}
    heights = (measured for _, measured in points.values())
    chart = Chart(
        Axis(quantity.title, low[shown], high[shown], *heights),
        Axis.of_labels(changes.name(column) + some, [changes.cell(column, code) for code in shown]),
    )
    chart.rules("limit", x=limits_on(quantity, changes.found))
    for style, (labels, measured) in points.items():
        scatter = np.random.default_rng(0).uniform(-0.3, 0.3, len(labels))
        chart.dots(style, measured, scatter + [places.get(code, np.nan) for code in labels])
    for code, place in places.items():
        chart.line("range", [low[code], high[code]], place)
    chart.dots("predicted", middle[shown], range(len(shown)))
    for style, value in marked.items():
        if value in places:
            chart.dots(style, middle[int(value)], places[int(value)])
    return chart


def front(outlook: Outlook, other: int, with_rows: bool) -> Chart:
    """The first goal against another quantity."""
    pair = 0, other
    points = {
        "logged": [_measured(outlook.quantities[n])[: 2 * POINTS] for n in pair],
        "now": [outlook.starts[n][outlook.firsts[: POINTS * with_rows]] for n in pair],
        "suggested": [outlook.estimates[n].predicted[:POINTS] for n in pair],
    }
    x, y = (
        Axis(_directed(outlook.quantities[n]), *(values[side] for values in points.values()))
        for side, n in enumerate(pair)
    )
    chart = Chart(x, y)
    chart.rules("limit", *(limits_on(outlook.quantities[n], outlook.found) for n in pair))
    for style, values in points.items():
        chart.dots(style if style == "logged" else f"{style} many", *values)
    return chart


def limits_on(quantity: Quantity, found: Suggestions) -> list[float]:
    """The plain numbers that it must stay above or below."""
    ends = filter(None, map(outcome_end, found.limits))
    return [end for outcome, _, end in ends if outcome == quantity.aim.expression]


def _directed(quantity: Quantity) -> str:
    better = {1: ": higher is better", -1: ": lower is better"}.get(quantity.aim.sign, "")
    return quantity.title + better * quantity.is_goal


def _measured(quantity: Quantity) -> np.ndarray:
    """For the logged designs. Failed runs' penalties and blunders would flatten a chart."""
    logged = quantity.model.logged
    sound = [outcome.validation.actual for outcome in quantity.model.outcomes]
    low, high = np.array([(min(values), max(values)) for values in sound]).T
    values = logged.values[:SEARCHED]
    values = np.where((2 * low - high <= values) & (values <= 2 * high - low), values, np.nan)
    return quantity.aim.of_values(logged.designs[:SEARCHED], values)
