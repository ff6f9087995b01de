"""What a commissioning procedure found."""

from typing import Any

from pydantic import AwareDatetime

from .base import Settings


class Finding(Settings):
    place: str
    ok: bool
    text: str


class Curve(Settings):
    label: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    points: bool = False
    """Whether to draw it as dots, and not as a line."""


class Graph(Settings):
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
