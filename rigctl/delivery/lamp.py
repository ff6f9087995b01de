"""Follows the PID's sensitivity by its reference puffs."""

from rigctl.errors import InputError

from .drift import Drift

_UNIT_S = 600
_LARGEST_STEP = 0.1


class Lamp:
    def __init__(self, reference_v: float | None) -> None:
        """`reference_v` is what the puff read when the sensitivity was 1, if that is known."""
        self.reference_v = reference_v
        self._first: float | None = None
        self._drift, self._seen_s = Drift(slope_sd=0.03, wander_sd=0.002), 0.0

    def at(self, time_s: float) -> float | None:
        """None until a puff has been seen."""
        return self._first and self._first * self._drift.after((time_s - self._seen_s) / _UNIT_S)

    def see(self, volts: float, time_s: float) -> str | None:
        """An alarm, if the puff cannot be believed."""
        self.reference_v = self.reference_v or volts
        sensitivity = volts / self.reference_v
        if self._first is None:
            if not 0.5 < sensitivity < 2:
                raise InputError(
                    f"The PID reads the reference at {sensitivity:.2g} times its earlier level. "
                    "Check the reference vial, and that sensors.pid.gain matches the PID's "
                    "switch. Then run `rigctl commission calibration` again."
                )
            self._first, self._seen_s = sensitivity, time_s
        elif abs((change := sensitivity / (self.at(time_s) or 1)) - 1) > _LARGEST_STEP:
            return (
                f"The reference puff read {change:.2g} times what it should, so it was ignored. "
                "Check the reference vial and the PID's gain switch."
            )
        else:
            self._drift.wear((time_s - self._seen_s) / _UNIT_S)
            self._drift.see(sensitivity / self._first, 0.0007)
            self._seen_s = time_s
        return None
