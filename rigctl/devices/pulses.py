"""Pulse trains on clocked lines. Each is made block by block, from the start of the clock."""

from collections import deque

import numpy as np

from rigctl.core.arrays import Array
from rigctl.model.base import TICK_HZ

_SYNC_WIDTH_TICKS = 10
_SYNC_INTERVAL_TICKS = (100, 300)


class FrameTriggers:
    """A one-tick pulse per frame, counted from the start of each burst."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz, self._imaging_ticks = rate_hz, 0

    def __call__(self, imaging: Array) -> Array:
        index = np.arange(len(imaging))
        last_off = np.maximum.accumulate(np.where(imaging, -1 - self._imaging_ticks, index))
        age = index - last_off - 1
        self._imaging_ticks = int(age[-1]) + 1
        frame, previous = (ticks * self._rate_hz // TICK_HZ for ticks in (age, age - 1))
        pulses: Array = imaging & (frame > previous)
        return pulses


class SyncPulses:
    """Uneven intervals make each stretch of the train recognisable to another system."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._tick, self._next = 0, _SYNC_INTERVAL_TICKS[0]
        self._high_until = 0
        self._rises: deque[int] = deque()

    def __call__(self, n: int) -> Array:
        levels = self._tick + np.arange(n) < self._high_until
        while self._next < self._tick + n:
            self._high_until = self._next + _SYNC_WIDTH_TICKS
            levels[self._next - self._tick : self._high_until - self._tick] = True
            self._rises.append(self._next)
            self._next += int(self._rng.integers(*_SYNC_INTERVAL_TICKS))
        self._tick += n
        return levels

    def take_rises(self) -> list[int]:
        """The ticks of those that were made since the last call."""
        return [self._rises.popleft() for _ in range(len(self._rises))]
