"""One unbroken run of the clock, as stored."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.model.corrections import correct, is_calibrated
from rigctl.model.events import End, Gap, Log
from rigctl.model.streams import EVENTS, EXPOSURES, FRAMES, duration_of

from . import nodes
from .array import StoredArray
from .create import segment_path


class Segment:
    def __init__(
        self, session: Path, index: int, excluded: Mapping[int, str], movie: Path | None = None
    ) -> None:
        """`movie` holds frames that were attached later, and the events with their bursts."""
        self.index, self.excluded = index, excluded
        self.path = segment_path(session, index)
        self.about: dict[str, Any] = nodes.read_node(self.path)["attributes"]
        # Events first: while a session is live, they must not run ahead of the data.
        names = sorted(self.about["streams"], key=lambda name: name != EVENTS)
        self.arrays = {name: StoredArray(self.path / name) for name in names}
        if movie and FRAMES not in names:  # a replay holds them as its own
            self.arrays |= {name: StoredArray(movie / name) for name in (EVENTS, FRAMES)}

    @cached_property
    def log(self) -> Log:
        log = Log(self.excluded)
        log.feed(self.arrays[EVENTS].read())
        return log

    @property
    def duration_s(self) -> float:
        sampled_s = duration_of([(array.stream, len(array)) for array in self.arrays.values()])
        if sampled_s is None:
            return max((event.time_s for event in self.log.events), default=0.0)
        return sampled_s

    @property
    def end(self) -> End | None:
        if "end" in self.about:
            return End.model_validate(self.about["end"])
        return self.log.ends[-1] if self.log.ends else None

    def column(self, name: str) -> tuple[StoredArray, int]:
        return next(
            (array, column)
            for array in self.arrays.values()
            for column, channel in enumerate(array.stream.channels)
            if channel.name == name and array.stream.rate_hz
        )

    def signal(self, name: str, start_s: float, stop_s: float, *, raw: bool = False) -> Array:
        """A signal in its unit, with NaN wherever its stream does not reach."""
        array, column = self.column(name)
        start, stop = array.stream.index_at(start_s), array.stream.index_at(stop_s)
        channel = array.stream.channels[column]
        values = channel.in_unit(array.read(max(start, 0), stop, column))
        if is_calibrated(channel) and raw:
            values = values * channel.details["v_per_ppm"] + channel.details["zero_v"]
        elif is_calibrated(channel):
            correct(values, max(start, 0), array.stream, self.log.corrections)
        before = min(max(-start, 0), stop - start)
        if missing := stop - start - len(values):
            values = np.pad(values, (before, missing - before), constant_values=np.nan)
        return values

    def frame_times_s(self) -> Array:
        """Each frame's mid-exposure time; NaN where frames and exposure pulses do not match."""
        if FRAMES not in self.arrays:
            return np.empty(0)
        times, pulses = np.full(len(self.arrays[FRAMES]), np.nan), self.arrays[EXPOSURES].read()
        for burst in self.log.bursts:
            if burst.valid:
                first, n = burst.first_exposure, burst.n_frames
                times[burst.first_frame : burst.first_frame + n] = pulses[first : first + n]
        return times

    def gaps(self) -> list[Gap]:
        """Stretches with missing samples, or with frames that cannot be given times."""
        untimed = [
            (b.start_s, b.stop_s, f"{b.n_frames} frames for {b.n_exposures} exposure pulses")
            for b in self.log.bursts
            if not b.valid
        ]
        counted = self.log.bursts[-1] if self.log.bursts else None
        if FRAMES in self.arrays and len(self.arrays[FRAMES]) > (
            counted.first_frame + counted.n_frames if counted else 0
        ):
            reason = "the recording ended before the last frames were counted"
            untimed.append((counted.stop_s if counted else 0.0, self.duration_s, reason))
        return self.log.gaps + [
            Gap(segment=self.index, time_s=start, stop_s=stop, stream=FRAMES, reason=reason)
            for start, stop, reason in untimed
        ]
