"""Values to features and back."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

LOGIT = math.log(0.7 / 0.1)  # Design-Bench's softened one-hot code, p = 0.6 * one-hot + 0.1


@dataclass(frozen=True)
class Space:
    """Features are the standardised numbers, then a flag for each numeric column that has gaps in
    the log, then a block for each categorical column.

    A block is one-hot, and all zero for a missing or unseen category. With `logits`, it holds each
    later class's log odds against the first, as in Design-Bench.
    """

    classes: np.ndarray  # per column: how many categories it has, or 0 for a number
    gappy: np.ndarray  # per column
    centre: np.ndarray  # per feature
    scale: np.ndarray
    logits: bool

    @classmethod
    def fit(cls, values: np.ndarray, classes: np.ndarray, standardize: bool, logits: bool) -> Space:
        gappy = (classes == 0) & np.isnan(values).any(0)
        count = len(cls(classes, gappy, np.empty(0), np.empty(0), logits).columns)
        space = cls(classes, gappy, np.zeros(count), np.ones(count), logits)
        if standardize:
            sample = values[:: 1 + values.size // 2**20]
            numeric = len(space.numeric)
            space.centre[:numeric], space.scale[:numeric] = _centre_and_scale(
                sample[:, space.numeric]
            )
            span = np.fmax.reduce(values, 0) - np.fmin.reduce(values, 0)
            flat = space.scale[:numeric] == 0
            space.scale[:numeric][flat] = np.where(span > 0, span, 1)[space.numeric][flat]
            if logits:
                codes = space.encode(sample)[:, numeric:].numpy(force=True)
                space.centre[numeric:], space.scale[numeric:] = codes.mean(0), codes.std(0) + 1e-6
        return space

    @cached_property
    def numeric(self) -> np.ndarray:
        return np.flatnonzero(self.classes == 0)

    @cached_property
    def columns(self) -> np.ndarray:
        """Each feature's column."""
        widths = np.maximum(self.classes - self.logits, 0)
        blocks = np.repeat(np.arange(len(widths)), widths)
        return np.concatenate([self.numeric, np.flatnonzero(self.gappy), blocks])

    @cached_property
    def first(self) -> np.ndarray:
        """Each column's first feature."""
        return np.unique(self.columns, return_index=True)[1]

    @cached_property
    def flags(self) -> slice:
        return slice(len(self.numeric), len(self.numeric) + int(self.gappy.sum()))

    def encode(self, values: np.ndarray) -> Tensor:
        count = len(self.numeric)
        x = np.zeros((len(values), len(self.columns)), np.float32)
        step = 1 + 2**18 // values.shape[1]  # in blocks, which bounds the float64 copies
        for start in range(0, len(values), step):
            block = values[start : start + step].take(self.numeric, 1)
            block = (block - self.centre[:count]) / self.scale[:count]
            x[start : start + step, :count] = np.where(block == block, block.clip(-1e6, 1e6), 0)
        x[:, self.flags] = np.isnan(values[:, self.gappy])
        for column in np.flatnonzero(self.classes):
            block = x[:, self.first[column] :][:, : self.classes[column] - self.logits]
            hot = values[:, [column]] == np.arange(self.classes[column])
            block[:] = LOGIT * (hot[:, 1:] * 1.0 - hot[:, :1]) if self.logits else hot
        if self.logits:
            x[:, count:] = (x[:, count:] - self.centre[count:]) / self.scale[count:]
        return torch.as_tensor(x)

    def decode(self, x: Tensor) -> np.ndarray:
        """The nearest values. Numbers are not yet rounded."""
        raw = x.numpy(force=True) * self.scale + self.centre
        values = raw.take(self.first, 1)
        for column in np.flatnonzero(self.classes):
            block = raw[:, self.first[column] :][:, : self.classes[column] - self.logits]
            values[:, column] = np.pad(block, ((0, 0), (int(self.logits), 0))).argmax(1)
        return values


def _centre_and_scale(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, with values far beyond its central 90% drawn in."""
    ordered = np.sort(numbers, 0)  # NaN last
    known = np.maximum((ordered == ordered).sum(0), 1)
    low, high = (
        ordered[((known - 1) * q).round().astype(int), np.arange(len(known))] for q in (0.05, 0.95)
    )
    reach = np.where(high > low, high - low, np.inf)
    drawn = ordered.clip(low - reach, high + reach)
    centre = np.nansum(drawn, 0) / known
    deviation = np.sqrt(np.nansum((drawn - centre) ** 2, 0) / known)
    return centre, np.where(deviation > 1e-14 * abs(centre), deviation, 0)
