"""What a commissioning procedure found."""

from dataclasses import dataclass
from typing import Any

from pydantic import AwareDatetime

from .base import Settings
from .graphs import Graph


@dataclass(frozen=True)
class Finding:
    place: str
    ok: bool
    text: str

    def __str__(self) -> str:
        return f"{'ok' if self.ok else 'PROBLEM':8}{self.place}: {self.text}"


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
        when = f"{self.when:%Y-%m-%d %H:%M}{', simulated' if self.simulated else ''}"
        return f"{self.procedure} {'passed' if self.passed else 'FAILED'} ({when})."
