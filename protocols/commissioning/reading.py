"""What the procedures share: their trials' signals, a millisecond at a time, and their graphs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rigctl.config.rig import Rig
from rigctl.core.arrays import Array, block_means
from rigctl.delivery.compile.plumbing import idle_share
from rigctl.delivery.compile.visibility import Visibility
from rigctl.engine.quality import flow_ratio
from rigctl.engine.supervisor.commissioning import Procedure
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.events import TrialRecord
from rigctl.storage.session import Session

LEAST_V = 0.02
NO_ODOR = "the PID saw no odor. Check the vial, its valve and the lamp."


class OdorProcedure(Procedure):
    """One that reads the PID."""

    @property
    def lacks(self) -> str | None:
        if self.rig.final_valve and self.rig.final_valve.hardware_gate:
            return "a final valve that opens without a breath: bypass the hardware gate"
        return None if self.rig.pid and self.vials else "a PID, and a vial that it can see"

    @property
    def vials(self) -> list[str]:
        """Those that are not known to be too weak for the PID."""
        visibility, seen = Visibility(self.rig), []
        for name in self.rig.vials:
            share = idle_share(self.rig, name)
            # Procedures average for seconds, so a plain signal needs no margin over the noise.
            is_plain = share * visibility.full_volts(name) >= 4 * LEAST_V
            if visibility.sees(name, share, margin=1 if is_plain else 2):
                seen.append(name)
        return seen


@dataclass(frozen=True)
class Played:
    session: Session
    record: TrialRecord

    def signal(self, name: str) -> Array:
        values = self.session.signal(name, self.record.index, raw=True)
        return block_means(values, round(self.session.rate_hz(name) / TICK_HZ))

    @property
    def pid(self) -> Array:
        return self.signal(
            next(n for n, c in self.session.channels.items() if c.kind == "stimulus")
        )

    def flow_ratio(self, rig: Rig, odor: slice) -> float:
        kinds = ("flow", "command")
        names = [name for name, channel in self.session.channels.items() if channel.kind in kinds]
        return flow_ratio(rig, {name: self.signal(name) for name in names}, odor)

    def spans(self, phase: str) -> list[slice]:
        """The ticks of each phase of that name."""
        record = self.record
        starts = [ticks(s - record.start_s) for _, s in (*record.phases, ("", record.stop_s))]
        return [slice(*starts[k : k + 2]) for k, p in enumerate(record.phases) if p[0] == phase]

    def settled(self, values: Array, phase: str) -> Array:
        """The mean over the last fifth of each phase of that name."""
        spans = self.spans(phase)
        return np.array([values[s.stop - (s.stop - s.start) // 5 : s.stop].mean() for s in spans])


def played(session: Session) -> Iterator[Played]:
    return (Played(session, record) for record in session.trials)


def crossing_s(values: Array, level: float) -> float:
    """When `values` first rise to `level`, between ticks; their whole length if they never do."""
    if not (above := np.flatnonzero(values >= level)).size:
        return len(values) / TICK_HZ
    k = int(above[0])
    return (k - (values[k] - level) / (values[k] - values[k - 1]) if k else 0.0) / TICK_HZ
