"""One segment's data, as far as it has arrived.

The stages pull fixed windows from it, so their results cannot depend on how the data arrived.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, get_args

import numpy as np

from rigctl.core.arrays import Array
from rigctl.model.corrections import correct, is_calibrated
from rigctl.model.events import Log
from rigctl.model.streams import EVENTS, SYNC, Channel, Kind, Stream
from rigctl.storage.segment import Segment


class StreamReader(Protocol):
    stream: Stream

    def __len__(self) -> int: ...

    def read(self, start: int, stop: int) -> Array: ...


class SegmentReader:
    def __init__(self, segment: Segment, streams: Mapping[str, StreamReader]) -> None:
        self.segment, self.streams = segment.index, streams
        self.lengths = dict.fromkeys(streams, 0)
        self.log = Log(segment.excluded)
        self.ended = False

    def refresh(self, *, ended: bool) -> None:
        # The reverse of the order of publishing, so that each length vouches for those after it.
        order = sorted(
            self.streams, key=lambda n: (n != EVENTS, n != SYNC, not self.streams[n].stream.rate_hz)
        )
        self.lengths = {name: len(self.streams[name]) for name in order}
        self.log.feed(self.streams[EVENTS].read(self.log.n_bytes, self.lengths[EVENTS]))
        self.ended = ended

    def signals(self, kind: Kind) -> list["Signal"]:
        return [
            Signal(self, stream_reader.stream, column, channel)
            for stream_reader in self.streams.values()
            for column, channel in enumerate(stream_reader.stream.channels)
            if channel.kind == kind
        ]

    def find_signal(self, name_or_kind: str) -> "Signal | None":
        """The sampled signal of that name, or else the first of that kind."""
        sampled = [s for kind in get_args(Kind) for s in self.signals(kind) if s.stream.rate_hz]
        named = [signal for signal in sampled if signal.channel.name == name_or_kind]
        of_kind = [signal for signal in sampled if signal.channel.kind == name_or_kind]
        return next(iter(named + of_kind), None)


@dataclass(frozen=True)
class Signal:
    reader: SegmentReader
    stream: Stream
    column: int
    channel: Channel

    @property
    def rate_hz(self) -> float:
        assert self.stream.rate_hz
        return self.stream.rate_hz

    def __len__(self) -> int:
        return self.reader.lengths[self.stream.name]

    def read(self, start: int, stop: int) -> Array:
        rows = self.reader.streams[self.stream.name].read(start, min(stop, len(self)))
        values = self.channel.in_unit(rows[:, self.column] if rows.ndim > 1 else rows)
        if is_calibrated(self.channel):
            # A trial's correction is logged before its spans and its record, so wait for those.
            correct(values, start, self.stream, self.reader.log.corrections)
        return values


class Times:
    """Sorted event times that grow at the end, and are complete up to `until_s`."""

    def __init__(self) -> None:
        self._values, self._n = np.empty(256), 0
        self.count = 0
        self.until_s = -np.inf

    def extend(self, times: Array) -> None:
        if self._n + len(times) > len(self._values):
            self._values = np.resize(self._values, 2 * (self._n + len(times)))
        self._values[self._n : self._n + len(times)] = times
        self._n += len(times)
        self.count += len(times)

    def between(self, start_s: float, stop_s: float) -> Array:
        first, last = np.searchsorted(self._values[: self._n], [start_s, stop_s])
        return self._values[first:last]
