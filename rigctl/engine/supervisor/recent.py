"""Makes a session of what has just streamed past, though nothing was being recorded."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.analysis.edges import edges
from rigctl.config.files import PathLike, SubjectLike, load_subject
from rigctl.core.arrays import Array
from rigctl.delivery.compile.calibration import Calibration
from rigctl.devices.board import LOGIC_LEVELS_V
from rigctl.engine.rings import Ring, Rings
from rigctl.errors import InputError, RunError
from rigctl.io.readers.bursts import bursts_of
from rigctl.model.events import Burst, End, Event, FinishReason, encode
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import ANALOG, CONTROL, EVENTS, EXPOSURES, FRAMES, Stream
from rigctl.storage import StreamWriter
from rigctl.storage.create import create_segment, create_session, segment_path
from rigctl.storage.derived import live_path
from rigctl.storage.drafts import drafted
from rigctl.storage.session import Session

from . import job
from .connection import State
from .manual_control import ManualControl

LONGEST_S = 30.0
_CAMERA_REST_S = 0.4


@dataclass(frozen=True)
class Recent:
    """A copy of the rings. It no longer needs the rig, so any process can store it."""

    about: dict[str, Any]
    devices: dict[str, Any]
    settings: AnalysisSettings
    rois: Array | None
    streams: list[Stream]
    segments: list[dict[str, Array]]

    def store(self, out: PathLike) -> Path:
        """Without results, which `analyse` adds."""
        job.check_disk(path := Path(out), sum(a.nbytes for s in self.segments for a in s.values()))
        with drafted(path) as draft:
            create_session(draft, self.about, self.settings, self.rois)
            for rows in self.segments:
                about = {"rig": self.about["rig"], "devices": self.devices}
                folder = segment_path(draft, create_segment(draft, self.streams, about))
                for name, values in rows.items():
                    with StreamWriter.on(folder / name) as writer:
                        writer.append(values)
        return path


def analyse(path: Path) -> None:
    from rigctl.online.pipeline import analyse_stored

    analyse_stored(Session(path), live_path(path))


def take(
    engine: ManualControl,
    seconds: float = LONGEST_S,
    *,
    analysis: AnalysisSettings | None = None,
    subject: SubjectLike = None,
) -> Recent:
    if not 0.01 <= seconds <= LONGEST_S:
        raise InputError(f"The rig keeps the last {LONGEST_S:g} s, so {seconds:g} s cannot be had.")
    if engine.state == State.RECORDING:
        raise RunError("The rig is recording, so the last seconds are being stored already.")
    settings, rois = job.analysis_on(engine.rig, analysis or AnalysisSettings())
    about: dict[str, Any] = {
        "kind": "recording",
        "protocol": None,
        "seed": None,
        "simulated": engine.simulated,
        "rig": engine.rig.model_dump(mode="json"),
        "subject": load_subject(subject).model_dump(),
    }
    # Frames can be counted against their exposure pulses only while the camera rests.
    if imaging := engine.latest("camera.command", 0.001).any():
        engine.set_camera(False)
        engine.wait(engine.rig.daq.output_lead_s + _CAMERA_REST_S)
    segments = _segments(engine.rings, seconds)
    if imaging:
        engine.set_camera(True)
    if not segments:
        raise RunError("Nothing has streamed yet.")
    streams = [ring.stream for name, ring in engine.rings.items() if name in segments[0]]
    calibration = Calibration(engine.rig)
    streams = calibration.streams(streams, calibration.v_per_ppm(None))
    return Recent(about, engine.devices, settings, rois, streams, segments)


def _segments(rings: Rings, seconds: float) -> list[dict[str, Array]]:
    """One for each run of the clock, which a stop restarts."""
    kept = [name for name in (ANALOG, CONTROL, EXPOSURES, FRAMES) if name in rings]
    runs = {name: list(pairwise([0, *rings[name].restarts, rings[name].head])) for name in kept}
    tick_hz, rate_hz = (rings[name].stream.rate_hz or 0 for name in (CONTROL, ANALOG))
    per_tick = round(rate_hz / tick_hz)
    first_tick = runs[ANALOG][-1][1] // per_tick - round(seconds * tick_hz)
    segments: list[dict[str, Array]] = []
    for spans in zip(*runs.values(), strict=False):
        run = dict(zip(kept, spans, strict=True))
        start, stop = max(run[CONTROL][0], first_tick), run[ANALOG][1] // per_tick
        if start >= stop:
            continue
        rows = {
            ANALOG: _read(rings[ANALOG], start * per_tick, stop * per_tick),
            CONTROL: _read(rings[CONTROL], start, stop),
        }
        when: dict[str, Any] = {"segment": len(segments), "time_s": (stop - start) / tick_hz}
        events: list[Event] = []
        if EXPOSURES in rings:
            events += _add_camera(rings, run, rows, when)
        events.append(End(reason=FinishReason.COMPLETED, **when))
        segments.append(rows | {EVENTS: np.concatenate([encode(event) for event in events])})
    return segments


def _add_camera(
    rings: Rings, run: dict[str, tuple[int, int]], rows: dict[str, Array], when: dict[str, Any]
) -> list[Burst]:
    """The last frame belongs to the last pulse, if this run of the clock has as many of each."""
    analog = rings[ANALOG].stream
    column, channel = next((k, c) for k, c in enumerate(analog.channels) if c.kind == "exposure")
    rises, falls = edges(channel.in_unit(rows[ANALOG][:, column]), *LOGIC_LEVELS_V, True)
    falls = falls[falls > rises[0]] if len(rises) else rises
    times = rows[EXPOSURES] = (rises[: len(falls)] + falls) / (2 * (analog.rate_hz or 0))
    n = len(times)
    if stored := FRAMES in rings:
        ring, (first, last) = rings[FRAMES], run[FRAMES]
        oldest = max(first, last - n, ring.head - ring.capacity)
        n = len(rows.setdefault(FRAMES, _read(ring, min(oldest, last), last)))
        if last - first != run[EXPOSURES][1] - run[EXPOSURES][0]:
            return []  # the frames stay, without times
    skipped, bursts = len(times) - n, []
    for burst in bursts_of(times[skipped:], when["segment"]):
        changes = when | {"first_exposure": skipped + burst.first_exposure}
        if stored:
            frames = {"first_frame": burst.first_exposure, "n_frames": burst.n_exposures}
            changes |= frames | {"external": False}
        bursts.append(burst.model_copy(update=changes))
    return bursts


def _read(ring: Ring, start: int, stop: int) -> Array:
    if (rows := ring.read(start, stop)) is None:
        raise RunError("The computer was too busy to keep the last seconds. Try again.")
    return rows
