"""A camera's frames: when they were taken, and how they look with the movement undone."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rigctl.analysis.imaging import motion
from rigctl.core.arrays import Array
from rigctl.model.streams import EXPOSURES, FRAMES
from rigctl.online.segment_reader import SegmentReader

from .alignment import NotYet, Unusable

_RESTING_FRAMES, _RESTING_BYTES = 50, 128 << 20
_BATCH_BYTES = 2 << 20


class CameraFrames:
    """Corrects motion against a resting image, which it keeps from segment to segment."""

    def __init__(self, correct_motion: bool) -> None:
        self.resting: Array | None = None
        self.steadied = correct_motion

    def begin(self, reader: SegmentReader) -> None:
        self._reader, self._frames = reader, reader.streams[FRAMES]
        self.rate_hz = self._frames.stream.frame_rate_hz or 0.0
        self.batch = max(1, _BATCH_BYTES // self._frames.stream.row_bytes)
        self._shifts = np.empty((0, 2), np.float32)
        self._exposures: tuple[int, Array] = (-1, np.empty(0))

    def __len__(self) -> int:
        """The frames that can be read, which is none until there is a resting image."""
        arrived = self._reader.lengths[FRAMES]
        n = max(2, min(_RESTING_FRAMES, _RESTING_BYTES // self._frames.stream.row_bytes))
        if self.resting is None and arrived >= (1 if self._reader.ended else n):
            frames = self._frames.read(0, min(arrived, n))
            if self.steadied:
                self.resting, self.steadied = motion.template_of(frames)
            else:
                self.resting = frames.mean(axis=0, dtype=np.float32)
        return 0 if self.resting is None else arrived

    def frames(self, start: int, stop: int) -> Iterator[Array]:
        """Corrected frames, one at a time, so that no result depends on how many came together."""
        assert self.resting is not None
        if (lacking := stop - len(self._shifts)) > 0:
            room = np.full((lacking + stop, 2), np.nan if self.steadied else 0, np.float32)
            self._shifts = np.concatenate([self._shifts, room])
        for first in range(start, stop, self.batch):
            for k, raw in enumerate(self._frames.read(first, min(first + self.batch, stop)), first):
                frame = np.asarray(raw, np.float32)
                if np.isnan(self._shifts[k, 0]):
                    self._shifts[k] = self._track(frame)
                yield motion.undo(frame, self._shifts[k], self.resting)

    def shifts(self, start: int, stop: int) -> Array:
        """The shifts of the frames that have been read."""
        return self._shifts[start:stop]

    def between(self, start_s: float, stop_s: float, *, under_way: bool) -> tuple[int, Array]:
        """The first of the frames that cover a stretch, and their times.

        In a trial that is `under_way`, the frames are trusted before they have been counted.
        """
        reader, slack, bursts = self._reader, 1 / self.rate_hz, self._reader.log.bursts
        # A trial's record follows those of its bursts.
        k = bisect_right(bursts, start_s + slack, key=lambda burst: burst.start_s)
        burst = bursts[k - 1] if k else None
        if burst and burst.stop_s + slack >= stop_s:
            if not burst.valid:
                raise Unusable("frames were dropped")
            frame, exposure, n = burst.first_frame, burst.first_exposure, burst.n_frames
            if len(self) < frame + n or reader.lengths[EXPOSURES] < exposure + n:
                raise Unusable("its frames are missing") if reader.ended else NotYet
        elif under_way and k == len(bursts):
            frame = burst.first_frame + burst.n_frames if burst else 0
            exposure = burst.first_exposure + burst.n_exposures if burst else 0
            n = max(0, min(len(self) - frame, reader.lengths[EXPOSURES] - exposure))
        else:
            raise Unusable("the frames do not cover its baseline and response")
        if (self._exposures[0], len(self._exposures[1])) != (exposure, n):
            self._exposures = exposure, reader.streams[EXPOSURES].read(exposure, exposure + n)
        times = self._exposures[1]
        if under_way and not (n and times[0] <= start_s + slack and times[-1] >= stop_s):
            raise NotYet
        first, last = np.searchsorted(times, [start_s - 2 * slack, stop_s + 2 * slack]).tolist()
        if last - first < 0.5 * (stop_s - start_s) * self.rate_hz:
            raise Unusable("the frames do not cover its baseline and response")
        return frame + first, times[first:last]

    @cached_property
    def _track(self) -> motion.Tracker:
        assert self.resting is not None
        return motion.Tracker(self.resting)
