"""A simple plot as plain data, which a report and the window can both draw."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, block_means

from .base import TICK_HZ

_POINTS = 600


@dataclass(frozen=True)
class Curve:
    """Make one with `of`, from any two sequences of numbers."""

    label: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    points: bool = False
    """Whether to draw it as dots, and not as a line."""

    @classmethod
    def of(cls, label: str, x: ArrayLike, y: ArrayLike, *, points: bool = False) -> Self:
        xs, ys = (
            tuple(float(f"{v:.5g}") for v in np.nan_to_num(np.ravel(values))) for values in (x, y)
        )
        return cls(label, xs, ys, points)

    @classmethod
    def trace(cls, label: str, values: Array, rate_hz: float = TICK_HZ, start_s: float = 0) -> Self:
        size = max(len(values) // _POINTS, 1)
        times = start_s + np.arange(len(values)) / rate_hz
        return cls.of(label, block_means(times, size), block_means(values, size))


@dataclass(frozen=True)
class Graph:
    title: str
    x_label: str
    y_label: str
    curves: tuple[Curve, ...]
