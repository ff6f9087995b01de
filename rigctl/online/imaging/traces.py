"""Where ROI fluorescence comes from: camera frames, or imported traces."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rigctl.analysis.imaging import rois
from rigctl.core.arrays import Array
from rigctl.model.streams import Stream
from rigctl.online.segment_reader import SegmentReader
from rigctl.storage.derived import TRACES, DerivedWriter

from .alignment import NotYet, Unusable
from .camera_frames import CameraFrames

MOTION = "motion"
_KEPT_BYTES = 16 << 20


@dataclass(frozen=True)
class TraceBlock:
    times_s: Array
    fluorescence: Array  # (frame, roi)
    surround: Array | None = None
    shifts_px: Array | None = None


class Traces(Protocol):
    rate_hz: float

    def around(self, start_s: float, stop_s: float, *, under_way: bool) -> TraceBlock: ...


class ImportedTraces:
    def __init__(self, reader: SegmentReader) -> None:
        self._signal = reader.signals("trace")[0]
        self.rate_hz = self._signal.rate_hz

    def around(self, start_s: float, stop_s: float, *, under_way: bool) -> TraceBlock:
        signal, stream = self._signal, self._signal.stream
        first, last = stream.index_at(start_s), stream.index_at(stop_s) + 1
        if len(signal) < last + 2 and not signal.reader.ended:
            raise NotYet
        if first < 0 or len(signal) < last:
            raise Unusable("the traces do not cover its baseline and response")
        first, last = max(first - 2, 0), min(last + 2, len(signal))
        traces = signal.reader.streams[stream.name].read(first, last)
        if not np.isfinite(traces).all():
            raise Unusable("its traces have a gap")
        return TraceBlock(stream.start_s + np.arange(first, last) / self.rate_hz, traces)


class FrameTraces:
    """Follows one segment's frames, and stores their ROI means and shifts if it has a writer."""

    def __init__(
        self,
        movie: CameraFrames,
        means: rois.RoiMeans | None,
        segment: int,
        writer: DerivedWriter | None,
    ) -> None:
        self._movie, self._means, self._segment, self._writer = movie, means, segment, writer
        self.rate_hz, self._done = movie.rate_hz, 0
        self._kept: deque[Array] = deque()

    def advance(self) -> bool:
        start, stop = self._done, min(len(self._movie), self._done + self._movie.batch)
        if self._means is None or start == stop:
            return False
        means = [self._means(frame) for frame in self._movie.frames(start, stop)]
        self._kept = self._kept or deque(maxlen=_KEPT_BYTES // max(means[0].nbytes, 1000))
        self._kept += means
        self._done = stop
        self._store(TRACES, np.array(means)[:, 0], "roi", "counts")
        self._store(MOTION, self._movie.shifts(start, stop), "row_and_column", "px")
        return True

    def around(self, start_s: float, stop_s: float, *, under_way: bool) -> TraceBlock:
        first, times = self._movie.between(start_s, stop_s, under_way=under_way)
        if self._means is None:
            raise Unusable("no ROI was found. Give some with `rigctl rois`")
        if (last := first + len(times)) > self._done:
            raise NotYet
        if self._done - first <= len(self._kept):
            means = np.array([self._kept[k - self._done] for k in range(first, last)])
        else:
            means = np.array([self._means(frame) for frame in self._movie.frames(first, last)])
        shifts = self._movie.shifts(first, last) if self._movie.steadied else None
        return TraceBlock(times, means[:, 0], means[:, 1], shifts)

    def _store(self, name: str, rows: Array, column: str, unit: str) -> None:
        if self._writer:
            shape, dimensions = rows.shape[1:], ("frame", column)
            stream = Stream(
                name=name, dtype="float32", row_shape=shape, dimensions=dimensions, unit=unit
            )
            self._writer.append(self._segment, stream, rows)
