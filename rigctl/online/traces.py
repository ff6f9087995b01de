"""Where ROI fluorescence comes from: camera frames, or imported traces."""

from typing import Protocol

import numpy as np

from rigctl.analysis import rois
from rigctl.analysis.arrays import Array
from rigctl.model.events import TrialRecord
from rigctl.model.streams import EXPOSURES, FRAMES

from .feed import Feed

_RESTING_FRAMES = 50
_BATCH_BYTES = 8 << 20


class NotYet(Exception):
    """The data has not arrived."""


class Unusable(Exception):
    """The trial cannot be analysed, for the reason given."""


class Traces(Protocol):
    rate_hz: float

    def around(self, trial: TrialRecord, start_s: float, stop_s: float) -> tuple[Array, Array]:
        """(frame, roi) fluorescence that covers a stretch, and the frames' times."""


class ImportedTraces:
    def __init__(self, feed: Feed) -> None:
        self._signal = feed.signals("trace")[0]
        self.rate_hz = self._signal.rate_hz

    def around(self, trial: TrialRecord, start_s: float, stop_s: float) -> tuple[Array, Array]:
        signal, stream = self._signal, self._signal.stream
        first, last = stream.index_at(start_s), stream.index_at(stop_s) + 1
        if len(signal) < last + 1 and not signal.feed.ended:
            raise NotYet
        if first < 0 or len(signal) < last:
            raise Unusable("the traces do not cover its baseline and response")
        first, last = max(first - 1, 0), min(last + 1, len(signal))
        traces = signal.feed.taps[stream.name].read(first, last)
        if not np.isfinite(traces).all():
            raise Unusable("its traces have a gap")
        return traces, stream.start_s + np.arange(first, last) / self.rate_hz


class FrameTraces:
    """Keeps its ROIs from segment to segment."""

    def __init__(self, labels: Array | None, diameter_px: float) -> None:
        self.labels, self._diameter_px = labels, diameter_px
        self.resting: Array | None = None
        self._means: rois.RoiMeans | None = None

    def begin(self, feed: Feed) -> None:
        self._feed, self._frames = feed, feed.taps[FRAMES]
        self.rate_hz = self._frames.stream.frame_rate_hz or 0.0
        self._batch = max(1, _BATCH_BYTES // self._frames.stream.row_bytes)
        self._done = 0

    def advance(self) -> Array | None:
        """The ROI means of some new frames."""
        feed = self._feed
        arrived = feed.lengths[FRAMES]
        if self.resting is None and arrived >= (1 if feed.ended else _RESTING_FRAMES):
            self.resting = self._frames.read(0, min(arrived, _RESTING_FRAMES)).mean(axis=0)
            if self.labels is None:
                self.labels = rois.find_resting(self.resting, diameter_px=self._diameter_px)
            self._means = rois.RoiMeans(self.labels) if self.labels.any() else None
        if self._means is None or self._done == arrived:
            return None
        start, self._done = self._done, min(arrived, self._done + self._batch)
        return self._means(self._frames.read(start, self._done))

    def around(self, trial: TrialRecord, start_s: float, stop_s: float) -> tuple[Array, Array]:
        feed, slack = self._feed, 1 / self.rate_hz
        # A trial's record follows those of its bursts.
        bursts = (b for b in reversed(feed.log.bursts) if b.start_s - slack <= start_s)
        burst = next(bursts, None)
        if burst is None or burst.stop_s + slack < stop_s:
            raise Unusable("the frames do not cover its baseline and response")
        if not burst.valid:
            raise Unusable("frames were dropped")
        needs = {
            FRAMES: burst.first_frame + burst.n_frames,
            EXPOSURES: burst.first_exposure + burst.n_frames,
        }
        if self.resting is None or any(feed.lengths[name] < n for name, n in needs.items()):
            raise Unusable("its frames are missing") if feed.ended else NotYet
        if self._means is None:
            raise Unusable("no ROI was found. Give a label image as analysis.glomeruli.rois")
        times = feed.taps[EXPOSURES].read(burst.first_exposure, needs[EXPOSURES])
        first, last = np.searchsorted(times, [start_s - slack, stop_s + slack])
        batches = [
            (burst.first_frame + k, burst.first_frame + min(k + self._batch, last))
            for k in range(first, last, self._batch)
        ]
        return np.concatenate([self._means(self._frames.read(*b)) for b in batches]), times[
            first:last
        ]
