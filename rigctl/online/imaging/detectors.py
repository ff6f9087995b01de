"""Finds events, such as breaths, in a signal, hop by hop."""

from collections.abc import Callable

import numpy as np

from rigctl.core.arrays import Array
from rigctl.online.segment_reader import Signal, Times

_HOP_S = 0.5


class Detector:
    """Each hop sees a fixed margin on both sides, which ends at a gap or at the segment's end."""

    def __init__(
        self,
        signal: Signal,
        find: Callable[[Array], Array],
        margins_s: tuple[float, float],
        spacing_s: float,
    ) -> None:
        self.signal, self._find, self._spacing_s = signal, find, spacing_s
        self._hop = max(1, round(_HOP_S * signal.rate_hz))
        self._before, self._after = (round(margin * signal.rate_hz) for margin in margins_s)
        self._done, self._last_s = 0, -np.inf
        self.times = Times()

    def advance(self) -> Array | None:
        """The times found in the next hop, or None if it has not arrived."""
        signal, stream = self.signal, self.signal.stream
        start, stop = self._done, self._done + self._hop
        if signal.reader.ended and start >= len(signal):
            self.times.until_s = np.inf
            return None
        if len(signal) < stop + self._after and not signal.reader.ended:
            return None
        first = max(start - self._before, 0)
        values = signal.read(first, stop + self._after)
        stretches = np.flatnonzero(np.diff(np.isfinite(values), prepend=False, append=False))
        times = np.concatenate(
            [np.empty(0)]
            + [
                self._find(values[a:b]) + stream.time_of(first + a)
                for a, b in stretches.reshape(-1, 2)
            ]
        )
        # Two hops may place one event on either side of their border. Overlap, and keep it once.
        earliest = max(stream.time_of(start) - self._spacing_s, self._last_s + self._spacing_s)
        times = times[(times >= earliest) & (times < stream.time_of(stop))]
        self._done, self._last_s = stop, times[-1] if len(times) else self._last_s
        self.times.extend(times)
        self.times.until_s = stream.time_of(stop) - self._spacing_s
        return times
