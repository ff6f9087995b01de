"""Which odors the PID can see, before a run has shown it."""

import math

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.delivery.pid.odor_check import SURELY_SEEN
from rigctl.model.base import TICK_HZ

from .calibration import Calibration
from .program import Program

# A miniPID gives 10 V for about 500 ppm at its lowest gain. It answers less to most odors.
_USUAL_V_PER_PPM, _USUAL_RESPONSE_FACTOR = 0.02, 2
_USUAL_NOISE_V = 0.01  # of each sample
_FILLING_S, _MANIFOLD_FILLING_S = 0.2, 0.5  # a briefer pulse stays below its level


class Visibility:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._calibration = rig, Calibration(rig)
        self._vial_columns = list(Layout(rig).vials.values())
        noise_v = rig.commissioned("calibration").get("noise_v", _USUAL_NOISE_V)
        # As `read_pid` finds it: twice the SD of the difference between two ticks' means.
        self.detection_limit_v: float = 2 * noise_v * math.sqrt(2 * TICK_HZ / rig.daq.rate_hz)

    def full_volts(self, vial: str) -> float:
        """What a vial's undiluted headspace should read; infinite if nothing tells."""
        settings, pid = self._rig.vials[vial], self._rig.pid
        if not (pid and settings.detectable):
            return 0.0
        if settings.headspace_ppm is None:
            return math.inf
        v_per_ppm = self._calibration.v_per_ppm(vial)
        if v_per_ppm is None:
            factor = settings.response_factor or _USUAL_RESPONSE_FACTOR
            v_per_ppm = _USUAL_V_PER_PPM * pid.gain / factor
        return settings.headspace_ppm * self._calibration.strength(vial) * v_per_ppm

    def sees(self, vial: str, share: float, *, margin: float = 1) -> bool:
        """Whether a steady share of a vial's headspace should stand out from the noise."""
        least_ppm, headspace_ppm = (
            self._rig.quality.detectable_ppm,
            self._rig.vials[vial].headspace_ppm,
        )
        if least_ppm and share * (headspace_ppm or 0) < least_ppm:
            return False
        return share * self.full_volts(vial) >= margin * SURELY_SEEN * self.detection_limit_v

    def is_exempt(self, program: Program) -> bool:
        """Whether the rig file turns the PID's tests off for a trial."""
        least_ppm = self._rig.quality.detectable_ppm
        return not self._rig.pid or bool(least_ppm and (program.expected_ppm or 0) < least_ppm)

    def peak_v(self, program: Program, measured_volts: dict[str, float]) -> float:
        """The least rise that a trial should give. `measured_volts` overrule `full_volts`."""
        highest_v, exposed_s, open_s = 0.0, 0.0, 0.0
        for step in (step for step in program.steps if not step.gated):
            if step.rows[0, self._vial_columns].any():
                open_s += step.n_ticks / TICK_HZ
            if step.asked:
                exposed_s += step.n_ticks / TICK_HZ
            rises_v = [
                float(share.max()) * measured_volts.get(vial, self.full_volts(vial))
                for vial, share in step.asked.items()
                if share.max() > 0
            ]
            highest_v = max(highest_v, sum(rises_v))
        filled = min(exposed_s / _FILLING_S, 1)
        if self._rig.final_valve:
            filled *= min(open_s / _MANIFOLD_FILLING_S, 1)
        return highest_v * filled if filled else 0.0

    def goes_unchecked(self, program: Program) -> bool:
        if self.is_exempt(program):
            return True
        return self.peak_v(program, {}) < SURELY_SEEN * self.detection_limit_v
