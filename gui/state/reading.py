"""What the panels read from a session. It runs in the helper process, so there is no Qt here."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np

import rigctl
from rigctl.config import records
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array, envelope
from rigctl.engine.supervisor import commissioning
from rigctl.errors import InputError
from rigctl.model.commissioning import Record
from rigctl.model.delivery_record import DeliveryRecord
from rigctl.model.events import TrialRecord
from rigctl.model.results import Results, counted
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import FRAMES, Channel, Stream
from rigctl.model.units import units_of
from rigctl.storage.array import StoredArray
from rigctl.storage.derived import INHALATIONS
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session

_PAGE_S = 120
MAX_SIGNALS = 8
BY_CONDITION = "response_maps", "glomeruli_dff"
"""Results that may fill gigabytes, so a stored session gives them one condition at a time."""
_NEVER_DRAWN = "trial_latency_s", "trial_amplitude", "responsive_rois", "_pieces", "_repeats"


@dataclass(frozen=True, eq=False)
class SessionView:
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
    unread: dict[str, StoredArray] = field(default_factory=dict)
    """Those of `BY_CONDITION`."""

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
        return f"{self.origin}: {self.path.name}" + (" (simulated data)" if self.simulated else "")


@dataclass(frozen=True)
class Stretch:
    """A trial's signals, thinned for drawing. Times run from its start."""

    caption: str
    n_pages: int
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
        return marks + ([self.inhalations_s] if channel.kind == "sniff" else [])


@dataclass(frozen=True)
class Check:
    """A commissioning procedure, and what it last found."""

    name: str
    about: str
    instructions: str
    lacks: str | None
    record: Record | None


@dataclass(frozen=True)
class Page:
    """A page of a trial or, in a session without any, of its longest segment.

    Times run from the start of the whole.
    """

    caption: str
    n_pages: int
    segment: Segment
    zero_s: float
    """On the segment's clock."""
    offset_s: float
    """The same, with the segments laid end to end."""
    from_s: float
    to_s: float
    odor_s: tuple[float, float] | None

    @classmethod
    def of(cls, session: Session, trial: int | None, page: int, page_s: int) -> Self:
        odor_s = None
        if trial is None:
            if not session.segments:
                raise InputError("This session holds no data.")
            segment = max(session.segments, key=lambda segment: segment.duration_s)
            zero_s, length_s, caption = 0.0, segment.duration_s, "The recording"
        else:
            record = session.trials[trial]
            segment, zero_s = session.segments[record.segment], record.start_s
            length_s, caption = record.stop_s - zero_s, f"Trial {trial}, {record.condition}"
            if record.odor_on_s is not None:
                odor_s = record.odor_on_s - zero_s, (record.odor_off_s or record.stop_s) - zero_s
        n_pages = max(math.ceil((length_s - 1) / page_s), 1)  # a last second joins the page before
        from_s = page_s * min(page, n_pages - 1)
        to_s = from_s + page_s if page < n_pages - 1 else length_s
        if n_pages > 1:
            caption += f", {from_s} to {to_s:.0f} s of {length_s:.0f}"
        offset_s = _starts_s(session)[segment.index] + zero_s
        return cls(caption, n_pages, segment, zero_s, offset_s, from_s, to_s, odor_s)

    def signal(self, name: str) -> Array:
        return self.segment.signal(name, self.zero_s + self.from_s, self.zero_s + self.to_s)

    def thinned(self, values: Array, rate_hz: float, points: int) -> tuple[Array, Array]:
        times_s, values = envelope(values, rate_hz, points)
        return times_s + self.from_s, values

    def holds(self, times_s: Array) -> Array:
        """Which of these times, on the segment's clock, lie on this page."""
        return (times_s >= self.zero_s + self.from_s) & (times_s < self.zero_s + self.to_s)

    def own(self, times: StoredArray | None) -> Array:
        kept: Array = times.whole[self.holds(times.whole)] - self.zero_s if times else np.empty(0)
        return kept


def in_order(channels: Iterable[Channel]) -> list[Channel]:
    """The channels that are drawn, the most informative first."""
    places = {"stimulus": 0, "electrode": 1, "response": 1, "sniff": 2, "valve": 4, "flow": 5}
    drawn = (
        channel for channel in channels if channel.kind not in ("command", "exposure", "trace")
    )
    return sorted(drawn, key=lambda channel: places.get(channel.kind, 3))


def opened(path: Path) -> Session:
    """The session, from a cache unless its events, edits or results have changed."""
    parts = "derived/*", "edits/*", "segments/*/events"
    stats = (file.stat() for part in parts for file in path.glob(f"{part}/zarr.json"))
    return _opened(path, frozenset((s.st_ino, s.st_mtime_ns, s.st_size) for s in stats))


@lru_cache(2)
def _opened(path: Path, edition: object) -> Session:
    return Session(path)


def overview(path: Path) -> SessionView:
    session = opened(path)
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
    arrays, unread = session.derived.arrays(), BY_CONDITION + _NEVER_DRAWN
    drawn = {name: array.read() for name, array in arrays.items() if not name.endswith(unread)}
    by_protocol = about["kind"] == "run" and not about.get("replay_of")
    return SessionView(
        path,
        "Stored",
        session.simulated,
        Results(session.results, drawn),
        session.trials,
        _streams(session),
        session.settings,
        _starts_s(session),
        "\n".join(facts),
        notes,
        session.duration_s,
        by_protocol and (session.finish_reason != "completed" or bool(session.finish_message)),
        {name: array for name, array in arrays.items() if name in BY_CONDITION},
    )


def so_far(path: Path) -> SessionView:
    """A session whose last segment has just begun."""
    session = Session(path)
    earlier = [trial for segment in session.segments[:-1] for trial in segment.log.trials]
    return SessionView(
        path,
        "Live",
        session.simulated,
        Results(),
        earlier,
        _streams(session),
        session.settings,
        _starts_s(session),
    )


def of_condition(unread: dict[str, StoredArray], k: int | None) -> dict[str, Array]:
    """The k-th condition's part of each. For None, the most of any condition."""

    def read(array: StoredArray) -> Array:
        rows = range(len(array)) if k is None else [k]
        return reduce(np.maximum, (array.read(row, row + 1) for row in rows)).squeeze(0)

    # They are gone while the session is being resumed.
    return {name: read(array) for name, array in unread.items() if array.path.exists()}


def holding(path: Path, trial: int | None) -> Session:
    """The session, once this trial is on disk, which takes a moment after it has ended."""
    for _ in range(50):
        session = opened(path)
        if trial is None or trial < len(session.trials):
            return session
        time.sleep(0.1)
    raise InputError(f"Trial {trial} is not on disk yet.")


def stretch(path: Path, trial: int | None, page: int) -> Stretch:
    session = holding(path, trial)
    window, channels = Page.of(session, trial, page, _PAGE_S), in_order(session.channels.values())
    signals = [
        (channel, *window.thinned(window.signal(channel.name), session.rate_hz(channel.name), 4000))
        for channel in channels[:MAX_SIGNALS]
    ]
    segment, left_out = window.segment, len(channels) > MAX_SIGNALS
    frames = np.flatnonzero(window.holds(frame_times_s := segment.frame_times_s()))
    earlier = sum(len(each.arrays.get(FRAMES, ())) for each in session.segments[: segment.index])
    return Stretch(
        window.caption + (f" ({MAX_SIGNALS} of {len(channels)} signals)" if left_out else ""),
        window.n_pages,
        signals,
        {unit: window.own(times) for unit, times in session.spike_arrays(segment).items()},
        window.own(session.derived.streams(segment.index).get(INHALATIONS)),
        window.odor_s,
        earlier + frames,
        frame_times_s[frames] - window.zero_s,
    )


def delivered(path: Path, trial: int | None) -> DeliveryRecord | None:
    return None if trial is None else holding(path, trial).delivery(trial)


def frame(path: Path, number: int) -> Array:
    return opened(path).frames[number]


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
