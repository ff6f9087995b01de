"""Ties a foreign clock to ours, by pulses that both recorded."""

from collections import deque

import numpy as np

from rigctl.core.arrays import Array

_PATTERN = 4  # intervals that must agree before a pulse is recognised
_FITTED = 100


class ClockMap:
    """Pulses come at uneven intervals, so each is known by those before it, whatever the delay.

    The foreign rate need not be known, and may drift.
    """

    def __init__(self) -> None:
        self._sent: deque[float] = deque(maxlen=64)
        self._seen: deque[int] = deque(maxlen=_PATTERN + 1)
        self._pairs: deque[tuple[int, float]] = deque(maxlen=_FITTED)

    @property
    def locked(self) -> bool:
        return bool(self._pairs)

    def sent(self, time: float) -> None:
        self._sent.append(time)

    def seen(self, sample: int) -> float | None:
        """The DAQ time of the pulse that the other system saw at `sample`, if it is known."""
        self._seen.append(sample)
        sent = np.array(self._sent)
        if self._pairs:
            errors = np.abs(sent - self.ours(np.array([sample]))[0])
            if errors.min() < 0.02 * np.diff(sent).min():
                self._pairs.append((sample, float(sent[errors.argmin()])))
                return self._pairs[-1][1]
        if len(self._seen) <= _PATTERN or len(sent) <= _PATTERN or not np.ptp(self._seen):
            return None
        runs = np.lib.stride_tricks.sliding_window_view(sent, _PATTERN + 1)
        theirs = (np.array(self._seen) - self._seen[0]) / np.ptp(self._seen)
        misfit = np.abs((runs - runs[:, :1]) / np.ptp(runs, axis=1)[:, None] - theirs).max(axis=1)
        if len(matches := np.flatnonzero(misfit < 5e-4)) != 1:
            return None
        self._pairs = deque(zip(self._seen, runs[matches[0]].tolist(), strict=True), _FITTED)
        return self._pairs[-1][1]

    def ours(self, samples: Array) -> Array:
        theirs, times = np.transpose(self._pairs)
        slope, offset = np.polyfit(theirs - theirs[-1], times - times[-1], 1)
        mapped: Array = times[-1] + offset + slope * (samples - theirs[-1])
        return mapped
