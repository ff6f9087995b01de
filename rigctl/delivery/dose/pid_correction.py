"""Reads the PID through a run: its zero, its lamp, and the odor still leaving the walls."""

import numpy as np

from rigctl.core.arrays import Array, padded
from rigctl.delivery.compile import puffs
from rigctl.delivery.pid.sensitivity import PidSensitivity
from rigctl.model.base import TICK_HZ, ticks

TAIL_TICKS = 6000


class PidCorrection:
    """Subtracts the PID's zero from its volts, and divides by the lamp's sensitivity."""

    def __init__(self, zero_v: float, lamp: PidSensitivity) -> None:
        self.zero_v, self._lamp = zero_v, lamp
        self._tail, self._tail_from_s = np.zeros(0), 0.0

    def sensitivity(self, start_s: float, n_ticks: int) -> float:
        return self._lamp.at(start_s + n_ticks / 2 / TICK_HZ)

    def read(self, pid: Array, start_s: float, opens_at: int) -> Array:
        """Correct a trace.

        The zero is measured anew, in the clean air before the tick `opens_at`.
        """
        lamp = self.sensitivity(start_s, len(pid))
        clean = pid - lamp * self.lingering(start_s, len(pid))
        self.zero_v = puffs.zero(clean, opens_at) or self.zero_v
        return (pid - self.zero_v) / lamp

    def expect(self, tail: Array, from_s: float) -> None:
        """Note the odor left from a trial, which would pass for a shift of the zero."""
        self._tail, self._tail_from_s = self.lingering(from_s, len(tail)) + tail, from_s

    def lingering(self, start_s: float, n_ticks: int) -> Array:
        return padded(self._tail[ticks(start_s - self._tail_from_s) :], n_ticks)
