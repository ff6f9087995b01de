"""A mass-flow controller: dead time, a dead band, saturation and a lag."""

import numpy as np

from ..dynamics import Delay, Floats, Lag
from ..settings.odor_path import FlowTraits

_CUT_OFF = 0.004  # of full scale; below it, the valve shuts


class MassFlow:
    def __init__(self, traits: FlowTraits, full_scale_sccm: float) -> None:
        self._traits, self._full_scale = traits, full_scale_sccm
        self._dead_time, self._lag = Delay(traits.dead_time_s), Lag(traits.lag_s)
        self._sluggish = Lag(1.0)
        self._band, self._aim = traits.dead_band * full_scale_sccm, 0.0

    def __call__(self, setpoint: Floats, passed: Floats, *, sluggish: bool) -> Floats:
        """`passed` is the share of the flow that the plumbing lets through."""
        aim = self._through_dead_band(self._dead_time(setpoint))
        aim = np.where(aim < _CUT_OFF * self._full_scale, 0, aim * self._traits.gain)
        wanted = np.minimum(aim, self._traits.ceiling * self._full_scale) * passed
        return self._lag(self._sluggish(wanted) if sluggish else wanted)

    def _through_dead_band(self, setpoint: Floats) -> Floats:
        """The controller moves only when the setpoint has pulled more than the band away."""
        aim, band, aims = self._aim, self._band, []
        for value in setpoint.tolist():
            if value - band > aim:
                aim = value - band
            elif value + band < aim:
                aim = value + band
            aims.append(aim)
        self._aim = aim
        return np.array(aims)
