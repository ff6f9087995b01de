"""Follows the PID's sensitivity, over that at its calibration or at the session's start."""

from rigctl.delivery.tuning.drift import Drift

_UNIT_S = 600
_PUFF_SD = 0.008  # a vial's headspace wanders


class PidSensitivity:
    def __init__(self, start: float) -> None:
        self.is_tracked = False
        """Whether anything has measured it in this run."""
        self._start = start
        self._drift, self._seen_s = Drift(slope_sd=0.03, wander_sd=0.002, sd=_PUFF_SD), 0.0

    def at(self, time_s: float) -> float:
        return self._start * self._drift.after((time_s - self._seen_s) / _UNIT_S)

    def see(self, sensitivity: float, time_s: float) -> None:
        if self.is_tracked:
            self._drift.wear((time_s - self._seen_s) / _UNIT_S)
            self._drift.see(sensitivity / self._start, _PUFF_SD)
        else:
            self._start, self.is_tracked = sensitivity, True
        self._seen_s = time_s

    def dim(self, factor: float) -> None:
        self._start, self.is_tracked = self._start * factor, True
