"""The columns' kinds and scales, and the passage from designs to features and back."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

LOGIT = math.log(0.7 / 0.1)  # Design-Bench's softened one-hot code, p = 0.6 * one-hot + 0.1
SAMPLE_CELLS = 2**20  # enough to find a scale
BLOCK_CELLS = 2**20  # encoded at once, which bounds the float64 copies
FARTHEST = 8.0  # deviations: a value beyond is a gross error, which fits take to lie there
LARGEST = 1e6  # in deviations; its square is still finite in float32
SALT, MIXING = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
DECADES = 30  # the least ratio of a column's large values to its small ones, for a log scale
EVENER = 0.5  # a log scale must leave no more than this share of the values' unevenness


@dataclass(frozen=True)
class Space:
    """Features are the standardised numbers, then a flag for each numeric column that has blanks
    in the log, then a block for each categorical column.

    A block is one-hot, and all zero for a missing or unseen category. With `logits`, it holds each
    later class's log odds against the first, as in Design-Bench.
    """

    classes: np.ndarray  # per column: how many categories it has, or 0 for a number
    has_blanks: np.ndarray  # per column
    bend: np.ndarray  # per column: a number x stands as asinh(x / bend), or at 0 as itself
    centre: np.ndarray  # per feature
    scale: np.ndarray
    logits: bool = False

    @classmethod
    def fit(cls, designs: np.ndarray, classes: np.ndarray) -> Space:
        """With a log scale for each number that is spread over decades."""
        sample = _sample(designs)
        bend = np.where(classes == 0, log_bends(sample), 0)
        has_blanks = (classes == 0) & np.isnan(designs).any(0)
        return cls(classes, has_blanks, bend, np.empty(0), np.empty(0)).scaled_to(designs)

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Space:
        """From its fields, as a file holds them."""
        arrays = {name: np.asarray(part) for name, part in stored.items() if name != "logits"}
        return cls(**arrays, logits=bool(stored["logits"]))

    def straightened(self, columns: np.ndarray | bool = True) -> Space:
        return replace(self, bend=np.where(columns, 0, self.bend))

    def unscaled(self) -> Space:
        return replace(self, centre=np.zeros(len(self.columns)), scale=np.ones(len(self.columns)))

    def scaled_to(self, designs: np.ndarray) -> Space:
        """With the centres and scales of these designs."""
        space, count, sample = self.unscaled(), len(self.numeric), _sample(designs)
        ends = np.stack([np.fmin.reduce(designs, 0), np.fmax.reduce(designs, 0)])
        low, high = space.standardize(torch.from_numpy(ends)).numpy()
        centre, deviation = _centre_and_deviation(space.standardize(torch.tensor(sample)).numpy())
        space.centre[:count] = centre
        space.scale[:count] = np.where(
            deviation > 0, deviation, np.where(high > low, high - low, 1)
        )
        if self.logits:
            codes = space.encode(sample)[:, count:].numpy()
            space.centre[count:], space.scale[count:] = codes.mean(0), codes.std(0) + 1e-6
        return space

    @cached_property
    def numeric(self) -> np.ndarray:
        return np.flatnonzero(self.classes == 0)

    @cached_property
    def categorical(self) -> np.ndarray:
        return np.flatnonzero(self.classes)

    @cached_property
    def columns(self) -> np.ndarray:
        """Each feature's column."""
        widths = np.maximum(self.classes - self.logits, 0)
        blocks = np.repeat(np.arange(len(widths)), widths)
        return np.concatenate([self.numeric, np.flatnonzero(self.has_blanks), blocks])

    @cached_property
    def first(self) -> np.ndarray:
        """Each column's first feature."""
        return np.unique(self.columns, return_index=True)[1]

    @cached_property
    def flags(self) -> slice:
        return slice(len(self.numeric), len(self.numeric) + int(self.has_blanks.sum()))

    def standardize(self, designs: Tensor) -> Tensor:
        """(designs, numeric columns), in deviations. A blank stays one, and has no gradient."""
        numbers = designs[:, self.numeric] if len(self.categorical) else designs
        centre, scale, bent, bend = self._scales()
        if len(bent):
            numbers = numbers.index_copy(1, bent, _asinh(numbers[:, bent] / bend))
        return (numbers - centre) / scale

    def restore(self, standardized: Tensor) -> Tensor:
        """The inverse of `standardize`: the numeric columns in the user's units."""
        centre, scale, bent, bend = self._scales()
        numbers = torch.addcmul(centre, standardized, scale)
        return numbers.index_copy(1, bent, numbers[:, bent].sinh() * bend) if len(bent) else numbers

    def stride(self, designs: np.ndarray) -> np.ndarray:
        """How far each value is from one a deviation away, to first order."""
        return self.scale[self.first] * np.where(self.bend > 0, np.hypot(designs, self.bend), 1)

    def encode(self, designs: Tensor | np.ndarray) -> Tensor:
        """(designs, features) in float32, with a gradient for the numbers."""
        designs = torch.from_numpy(designs) if isinstance(designs, np.ndarray) else designs
        size = 1 + BLOCK_CELLS // len(self.columns)
        if len(designs) > size:
            features = designs.new_empty(len(designs), len(self.columns), dtype=torch.float32)
            for start in range(0, len(designs), size):
                features[start : start + size] = self.encode(designs[start : start + size])
            return features
        numbers = self.standardize(designs).nan_to_num().clamp(-LARGEST, LARGEST).float()
        if len(self.numeric) == len(self.columns):
            return numbers
        indicators = self._indicators(designs.detach().numpy())
        return torch.cat([numbers, indicators], 1) if len(self.numeric) else indicators

    def decode(self, features: Tensor) -> np.ndarray:
        """The nearest designs. Numbers are not yet rounded."""
        features = features.detach().cpu().double()
        raw = features.numpy() * self.scale + self.centre
        designs = np.empty((len(raw), len(self.classes)))
        designs[:, self.numeric] = self.restore(features[:, : len(self.numeric)]).numpy()
        for column in self.categorical:
            block = raw[:, self.first[column] :][:, : self.classes[column] - self.logits]
            designs[:, column] = np.pad(block, ((0, 0), (int(self.logits), 0))).argmax(1)
        return designs

    def _scales(self) -> tuple[Tensor, ...]:
        bend, count = self.bend[self.numeric], len(self.numeric)
        parts = self.centre[:count], self.scale[:count], np.flatnonzero(bend), bend[bend > 0]
        return tuple(torch.from_numpy(part) for part in parts)

    def _indicators(self, designs: np.ndarray) -> Tensor:
        """The features after the numbers."""
        start, columns = self.flags.start, self.categorical
        features = np.zeros((len(designs), len(self.columns) - start), np.float32)
        features[:, : self.flags.stop - start] = np.isnan(designs[:, self.has_blanks])
        if not self.logits:
            codes = designs[:, columns]
            known = (codes >= 0) & (codes < self.classes[columns])
            places = np.where(known, codes, 0).astype(int) + self.first[columns] - start
            np.put_along_axis(features, places, known, 1)
            return torch.from_numpy(features)
        owners = self.columns[self.flags.stop :]
        cells, classes = designs[:, owners], np.arange(self.flags.stop, len(self.columns))
        hot = cells == classes - self.first[owners] + 1
        features[:, self.flags.stop - start :] = LOGIT * (hot * 1.0 - (cells == 0))
        return torch.from_numpy((features - self.centre[start:]) / self.scale[start:]).float()


def fingerprints(designs: np.ndarray) -> np.ndarray:
    """An int64 for each design: the sum of its cells' bits, each salted by its column and mixed as
    in SplitMix64. There is one kind of zero, and one of blank."""
    salts, sums = np.arange(1, 1 + designs.shape[1], dtype=np.uint64) * np.uint64(SALT), []
    for block in np.array_split(designs, 1 + designs.size // BLOCK_CELLS):
        bits = np.where(block == block, block + 0.0, np.nan).view(np.uint64) + salts
        for shift, factor in MIXING:
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        sums.append(bits.sum(1, dtype=np.uint64))
    return np.concatenate(sums).view(np.int64)


def _asinh(x: Tensor) -> Tensor:
    blank = x.isnan()
    return x.masked_fill(blank, 0).asinh().masked_fill(blank, torch.nan)


def _sample(designs: np.ndarray) -> np.ndarray:
    return designs[:: 1 + designs.size // SAMPLE_CELLS]


def quantiles(numbers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(shares, columns), of the values that are not blank."""
    ordered = np.sort(numbers, 0)  # NaN last
    known = np.maximum((ordered == ordered).sum(0), 1)
    return np.take_along_axis(ordered, np.outer(shares, known - 1).round().astype(int), 0)


def log_bends(numbers: np.ndarray) -> np.ndarray:
    """Per column: its small values' size if its quantiles lie far more evenly on a log scale, or
    else 0."""
    shares = np.linspace(0.05, 0.95, 19)
    sizes = quantiles(np.where(numbers != 0, abs(numbers), np.nan), shares)
    ladder, bend = quantiles(numbers, shares), np.nan_to_num(sizes[0] / 2, nan=1)

    def unevenness(values: np.ndarray) -> np.ndarray:
        spread = (values - values[0]) / (values[-1] - values[0] + 1e-300)
        return np.square(spread - np.linspace(0, 1, len(shares))[:, None]).sum(0)

    evener = unevenness(np.arcsinh(ladder / bend)) < EVENER * unevenness(ladder)
    return np.where(evener & (sizes[-1] >= DECADES * sizes[0]), bend, 0)


def _centre_and_deviation(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, with values far beyond its central 90% drawn in."""
    low, high = quantiles(numbers, np.array([0.05, 0.95]))
    known, reach = (numbers == numbers).sum(0).clip(1), np.where(high > low, high - low, np.inf)
    drawn = np.sort(numbers, 0).clip(low - reach, high + reach)
    centre = np.nansum(drawn, 0) / known
    deviation = np.sqrt(np.nansum((drawn - centre) ** 2, 0) / known)
    return centre, np.where(deviation > 1e-14 * abs(centre), deviation, 0)
