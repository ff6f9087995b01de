"""What the panels read from a session. It runs in the helper process, so there is no Qt here."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np

import rigctl
from rigctl.analysis.arrays import Array, envelope
from rigctl.config import records
from rigctl.config.rig import Rig
from rigctl.engine import commissioning
from rigctl.errors import InputError
from rigctl.model.commissioning import Record
from rigctl.model.events import TrialRecord
from rigctl.model.proof import Proof
from rigctl.model.results import Results, counted
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import Channel, Stream
from rigctl.model.units import units_of
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session

LONGEST_VIEW_S = 120
_MAX_SIGNALS = 8


@dataclass(frozen=True, eq=False)
class Shown:
    """A session as the panels show it. Any change makes a new one."""

    path: Path
    origin: str
    simulated: bool
    results: Results
    trials: list[TrialRecord]
    streams: list[Stream]
    settings: AnalysisSettings
    starts_s: list[float]
    """Of its segments, laid end to end."""
    facts: str = ""
    notes: list[str] = field(default_factory=list)
    duration_s: float = 0.0
    resumable: bool = False

    @property
    def stored(self) -> bool:
        return self.origin == "Stored"

    @property
    def kinds(self) -> set[str]:
        """The names of its streams, and the kinds of their channels."""
        return {s.name for s in self.streams} | {c.kind for s in self.streams for c in s.channels}

    @property
    def stimulus_unit(self) -> str:
        return next((c.unit for s in self.streams for c in s.channels if c.kind == "stimulus"), "")

    @property
    def caption(self) -> str:
        return f"{self.origin}: {self.path.name}" + " (simulated data)" * self.simulated


@dataclass(frozen=True)
class Stretch:
    """A trial's signals, thinned for drawing. Times run from its start."""

    caption: str
    signals: list[tuple[Channel, Array, Array]]
    spikes: dict[str, Array]
    inhalations_s: Array
    odor_s: tuple[float, float] | None
    frames: Array
    """Their numbers in the session."""
    frame_times_s: Array

    def marks_on(self, channel: Channel) -> list[Array]:
        """Event times to draw above a signal. Spikes that came without voltage go on the first."""
        drawn = [each for each, _, _ in self.signals]
        owners = {unit: c for c in drawn if c.kind == "electrode" for unit in units_of(c.name)}
        marks = [at for unit, at in self.spikes.items() if owners.get(unit, drawn[0]) is channel]
        return marks + [self.inhalations_s] * (channel.kind == "sniff")


@dataclass(frozen=True)
class Check:
    """A commissioning procedure, and what it last found."""

    name: str
    about: str
    instructions: str
    lacks: str | None
    record: Record | None


@dataclass(frozen=True)
class Window:
    """A trial or, of a session without any, its longest segment."""

    caption: str
    segment: Segment
    start_s: float
    duration_s: float
    offset_s: float
    """Its start, with the segments laid end to end."""
    odor_s: tuple[float, float] | None

    @classmethod
    def of(cls, session: Session, trial: int | None) -> Self:
        odor_s = None
        if trial is None:
            if not session.segments:
                raise InputError("This session holds no data.")
            segment = max(session.segments, key=lambda segment: segment.duration_s)
            start_s, length_s, caption = 0.0, segment.duration_s, "The recording"
        else:
            record = session.trials[trial]
            segment, start_s = session.segments[record.segment], record.start_s
            length_s, caption = record.stop_s - start_s, f"Trial {trial}, {record.condition}"
            if record.odor_on_s is not None:
                odor_s = record.odor_on_s - start_s, (record.odor_off_s or record.stop_s) - start_s
        if length_s > LONGEST_VIEW_S:
            length_s, caption = LONGEST_VIEW_S, f"{caption} (its first {LONGEST_VIEW_S} s)"
        before_s = _starts_s(session)[segment.index]
        return cls(caption, segment, start_s, length_s, before_s + start_s, odor_s)

    def signal(self, name: str) -> Array:
        return self.segment.signal(name, self.start_s, self.start_s + self.duration_s)

    def holds(self, times_s: Array) -> Array:
        return (times_s >= self.offset_s) & (times_s < self.offset_s + self.duration_s)

    def own(self, times_s: Array) -> Array:
        kept: Array = times_s[self.holds(times_s)] - self.offset_s
        return kept


def is_drawn(channel: Channel) -> bool:
    return channel.kind not in ("command", "exposure", "trace")


def overview(path: Path) -> Shown:
    session = Session(path)
    about, subject = session.about, session.subject
    what = (about["protocol"] or {}).get("protocol") or about["kind"]
    facts = [
        ", ".join(filter(None, (what, subject.id, subject.cell))),
        f"{session.finish_reason.capitalize()} after {session.duration_s:.0f} s, with "
        f"{counted(session.trials_completed, 'completed trial')}. {session.finish_message}",
    ]
    if gaps := session.gaps:
        facts.append(f"{counted(len(gaps), 'gap')}: {gaps[0].reason}.")
    if not session.derived.complete:
        facts.append("Its analysis is unfinished. The report makes it anew.")
    notes = [f"{note.time_s:.0f} s: {note.text}" for note in session.notes]
    notes += [f"After trial {d.trial}, {d.condition} ended: {d.reason}" for d in session.decisions]
    by_protocol = about["kind"] == "run" and not about.get("replay_of")
    return Shown(
        path,
        "Stored",
        session.simulated,
        session.derived.results(),
        session.trials,
        _streams(session),
        session.settings,
        _starts_s(session),
        "\n".join(facts),
        notes,
        session.duration_s,
        by_protocol and (session.finish_reason != "completed" or bool(session.finish_message)),
    )


def so_far(path: Path) -> Shown:
    """A session whose last segment has just begun."""
    session = Session(path)
    earlier = [trial for segment in session.segments[:-1] for trial in segment.log.trials]
    return Shown(
        path,
        "Live",
        session.simulated,
        Results(),
        earlier,
        _streams(session),
        session.settings,
        _starts_s(session),
    )


def holding(path: Path, trial: int | None) -> Session:
    """A trial of a run under way reaches the disk a moment after it has ended."""
    for _ in range(50):
        session = Session(path)
        if trial is None or trial < len(session.trials):
            return session
        time.sleep(0.1)
    raise InputError(f"Trial {trial} is not on disk yet.")


def stretch(path: Path, trial: int | None) -> Stretch:
    session = holding(path, trial)
    window = Window.of(session, trial)
    channels = [channel for channel in session.channels.values() if is_drawn(channel)]
    signals = [
        (channel, *envelope(window.signal(channel.name), session.rate_hz(channel.name), 4000))
        for channel in channels[:_MAX_SIGNALS]
    ]
    frame_times_s = session.frame_times_s
    return Stretch(
        window.caption,
        signals,
        {unit: window.own(session.spike_times(unit)) for unit in session.units},
        window.own(session.inhalation_times()),
        window.odor_s,
        np.flatnonzero(window.holds(frame_times_s)),
        window.own(frame_times_s),
    )


def delivered(path: Path, trial: int | None) -> Proof | None:
    return None if trial is None else holding(path, trial).delivery(trial)


def frame(path: Path, number: int) -> Array:
    return Session(path).frames[number]


def amend(function: Callable[..., Session], args: tuple[Any, ...], options: dict[str, Any]) -> None:
    """One of rigctl's edits, without the session that it returns, which cannot be sent back."""
    function(*args, **options)


def report(path: Path, out: Path, *, on_progress: Callable[[str, float], None]) -> Path:
    return rigctl.analyze(path, out, on_progress=on_progress)


def export(path: Path, out: Path, to: str, *, on_progress: Callable[[str, float], None]) -> Path:
    return rigctl.export(path, out, to=to, on_progress=on_progress)


def procedures(rig: Rig, rig_file: Path, simulated: bool) -> list[Check]:
    latest = {r.procedure: r for r in records.latest(rig_file) if r.simulated == simulated}
    return [
        Check(p.name, " ".join(p.about.split()), p.instructions, p.lacks, latest.get(p.name))
        for p in commissioning.procedures(rig)
    ]


def _streams(session: Session) -> list[Stream]:
    return [array.stream for first in session.segments[:1] for array in first.arrays.values()]


def _starts_s(session: Session) -> list[float]:
    return list(accumulate((segment.duration_s for segment in session.segments), initial=0.0))
