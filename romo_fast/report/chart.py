"""Small charts as inline SVG, which is quick to make and sharp in print. page.css colours them."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from romo_fast.model.tabulating import round_values

WIDTH, HEIGHT = 320, 200  # about a phone's width, so that the text is never scaled down far
TOP, RIGHT, BOTTOM = 6, 14, 22
LETTER, LINE = 7, 17  # the room for one character of a label, and for one label
TICKS, MARGIN = 6, 0.04
LONGEST_LABEL = 18


class Axis:
    def __init__(self, title: str, *values: ArrayLike, bend: float = 0) -> None:
        """Spans the values. With a `bend`, the scale is logarithmic beyond that size."""
        known = np.concatenate([np.ravel(part) for part in values])
        known = known[np.isfinite(known)] if np.isfinite(known).any() else np.zeros(1)
        self.title, self.bend, low, high = title, bend, known.min(), known.max()
        ends = self._warped(np.array([low, high]))
        room = MARGIN * (np.ptp(ends) or abs(ends[0]) or 1)
        self.low, self.high = ends[0] - room, ends[1] + room
        ticks = round_values(*((low, high) if bend else (self.low, self.high)), TICKS)
        if bend and high > bend:
            powers = np.arange(np.ceil(np.log10(max(low, bend))), np.log10(high) + 1e-9)
            ticks = 10 ** powers[:: 1 + len(powers) // (TICKS + 1)] if len(powers) > 1 else ticks
        self.ticks = {float(tick): f"{tick:.8g}" for tick in ticks}

    @classmethod
    def of_labels(cls, title: str, labels: Sequence[str]) -> Self:
        """They stand at 0, 1, 2 and so on, from the top."""
        axis = cls(title, 0)
        axis.low, axis.high = len(labels) - 0.5, -0.5
        half = LONGEST_LABEL // 2
        axis.ticks = {
            place: text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"
            for place, text in enumerate(labels)
        }
        return axis

    def shares(self, values: ArrayLike) -> np.ndarray:
        return (self._warped(np.asarray(values, float)) - self.low) / (self.high - self.low)

    def reaches(self, values: ArrayLike) -> np.ndarray:
        return abs(self.shares(values) - 0.5) <= 0.5

    def _warped(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.bend) if self.bend else values


class Chart:
    """Each mark takes a style, which is a class in page.css."""

    def __init__(self, x: Axis, y: Axis) -> None:
        self.x, self.y, self.marks = x, y, list[str]()
        self.left = round(12 + LETTER * max(map(len, y.ticks.values()), default=0))
        self.height = max(HEIGHT, TOP + BOTTOM + LINE * len(y.ticks))
        for tick, text in x.ticks.items():
            across = self._placed(tick, 0)[0]
            self._label(text, across, self.height - 6, "middle")
            self.marks.append(
                f'<path class="grid" d="M{across:.1f} {TOP}V{self.height - BOTTOM}"/>'
            )
        for tick, text in y.ticks.items():
            down = self._placed(0, tick)[1]
            self._label(text, self.left - 5, down + 4, "end")
            self.marks.append(f'<path class="grid" d="M{self.left} {down:.1f}H{WIDTH - RIGHT}"/>')

    def dots(self, style: str, x: ArrayLike, y: ArrayLike) -> None:
        """Those beyond the axes are left out."""
        across, up = np.broadcast_arrays(np.atleast_1d(x), y)
        inside = self.x.reaches(across) & self.y.reaches(up)
        self._path(style, "".join(f"M{p}h0" for p in self._points(across[inside], up[inside])))

    def line(self, style: str, x: ArrayLike, y: ArrayLike) -> None:
        """Or the outline of an area, if the style has a fill."""
        if points := self._points(x, y):
            self._path(style, "M" + "L".join(points))

    def rules(self, style: str, x: Iterable[float] = (), y: Iterable[float] = ()) -> None:
        """Lines right across the chart, at those of these values that its axes reach."""
        for value in filter(self.x.reaches, x):
            self.line(style, value, [-np.inf, np.inf])
        for value in filter(self.y.reaches, y):
            self.line(style, [-np.inf, np.inf], value)

    def __html__(self) -> str:
        return Markup(
            '<figure><figcaption>{y}</figcaption><svg viewBox="0 0 {width} {height}" role="img" '
            'aria-label="{y} against {x}">{marks}</svg><div class="across">{x}</div></figure>'
        ).format(
            x=self.x.title,
            y=self.y.title,
            width=WIDTH,
            height=self.height,
            marks=Markup("".join(self.marks)),
        )

    def _placed(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        across = self.left + self.x.shares(x).clip(0, 1) * (WIDTH - RIGHT - self.left)
        return across, TOP + (1 - self.y.shares(y).clip(0, 1)) * (self.height - TOP - BOTTOM)

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        pairs = zip(*np.broadcast_arrays(*self._placed(x, y)), strict=True)
        return [f"{across:.1f} {down:.1f}" for across, down in pairs if not np.isnan(across + down)]

    def _path(self, style: str, steps: str) -> None:
        self.marks.append(f'<path class="{style}" d="{steps}"/>')

    def _label(self, text: str, x: ArrayLike, y: ArrayLike, anchor: str) -> None:
        label = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>')
        self.marks.append(label.format(x, y, anchor, text))
