"""What a commissioning procedure found."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import AwareDatetime

from rigctl.analysis.arrays import Array, block_means

from .base import TICK_HZ, Settings

_POINTS = 600


@dataclass(frozen=True)
class Finding:
    place: str
    ok: bool
    text: str

    def __str__(self) -> str:
        return f"{'ok' if self.ok else 'PROBLEM':8}{self.place}: {self.text}"


@dataclass(frozen=True)
class Curve:
    label: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    points: bool = False
    """Whether to draw it as dots, and not as a line."""

    @classmethod
    def of(cls, label: str, x: Array, y: Array, *, points: bool = False) -> Self:
        xs, ys = (tuple(float(f"{v:.5g}") for v in np.nan_to_num(values)) for values in (x, y))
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


class Record(Settings):
    """Stored as a dated file beside the rig file. A rig and its sessions hold it without graphs."""

    procedure: str
    when: AwareDatetime
    simulated: bool
    findings: tuple[Finding, ...]
    values: dict[str, Any] = {}  # noqa: RUF012
    """The figures that calibration, tuning and the simulator's twin take up."""
    graphs: tuple[Graph, ...] = ()

    @property
    def passed(self) -> bool:
        return all(finding.ok for finding in self.findings)

    @property
    def verdict(self) -> str:
        when = f"{self.when:%Y-%m-%d %H:%M}{', simulated' * self.simulated}"
        return f"{self.procedure} {'passed' if self.passed else 'FAILED'} ({when})."
