"""What a protocol needs of each vial, and whether the rig has that to give."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery.pid.odor_check import MEASURABLE
from rigctl.errors import InputError
from rigctl.model.base import TICK_HZ
from rigctl.model.protocol import Carrier

from . import plumbing, shaping
from .calibration import Calibration
from .program import Program
from .settling import Settling
from .visibility import Visibility

_CARRIED = 0.95  # of a waveform's variance, by the frequencies that it needs
_CLIPPED = 0.005  # of a waveform, which may be cut off at the top
_PROBE_MARGIN = 3
_WEAKEST_CALIBRATED = 0.5  # below this, the vial's label must agree
_USUAL_LAG_S = 0.1  # of a controller that is set by messages


@dataclass
class Need:
    """What a protocol needs of one vial. Levels are nominal shares of the total flow."""

    least: float = 1.0
    """The peak of the weakest phase."""
    most: float = 0.0
    carrier: Carrier = "complementary"
    """Of the strongest phase."""
    bandwidth_hz: float = 0.0


@dataclass
class Needs:
    tuning: bool
    lamp: bool
    """Whether the protocol allows tuning, and reference puffs."""
    tuned: dict[str, Need] = field(default_factory=dict)
    odorous: dict[str, None] = field(default_factory=dict)
    """The vials with an odor that reach the animal, in order."""
    unchecked: Counter[str] = field(default_factory=Counter)
    """By condition, the trials whose odor the PID is not expected to see."""
    rough: Counter[str] = field(default_factory=Counter)
    """The same, of those that it will see, but too faintly for a close check of their level."""
    nominal_ppm: set[str] = field(default_factory=set)
    """The vials that some trial asks for ppm, but plays with nominal flows."""
    drawn_scc: dict[str, float] = field(default_factory=dict)
    """By tuned vial, the gas that the nominal flows would draw through it."""
    mixed: bool = False
    repeats: Counter[str] = field(default_factory=Counter)
    settling: Settling = field(default_factory=Settling, compare=False)
    _visibility: Visibility | None = field(default=None, compare=False)

    def add(self, program: Program, rig: Rig, layout: Layout) -> None:
        self.settling.add(program, rig, layout)
        for step in program.steps:
            odorous = [vial for vial in step.asked if rig.vials[vial].headspace_ppm != 0]
            self.odorous |= dict.fromkeys(odorous)
            self.mixed |= len(odorous) > 1
        has_odor = any(vial in self.odorous for vial in program.vials)
        if rig.pid and has_odor and not program.blank:
            visibility = self._visibility = self._visibility or Visibility(rig)
            if visibility.goes_unchecked(program):
                self.unchecked[program.condition] += 1
            elif visibility.peak_v(program, {}) < MEASURABLE * visibility.detection_limit_v:
                self.rough[program.condition] += 1
        if not (self.tuning and shaping.is_tunable(program, rig)):
            for phase in shaping.odor_phases(program):
                by_ppm = (part.odor for part in phase.components if part.ppm is not None)
                self.nominal_ppm.update(plumbing.find_vial(rig, odor) for odor in by_ppm)
            return
        for step in program.steps:
            for vial, share in step.asked.items():
                scc = float(share.mean()) * rig.total_sccm * step.n_ticks / (60 * TICK_HZ)
                self.drawn_scc[vial] = self.drawn_scc.get(vial, 0) + scc
        self.repeats[program.key] += 1
        if self.repeats[program.key] > 1:
            return
        assert program.source
        for phase in program.source.phases:
            for vial, share in plumbing.requests(rig, phase).items() if phase.duration_s else ():
                need = self.tuned.setdefault(vial, Need())
                need.least = min(need.least, float(share.max()))
                if (top := float(np.quantile(share, 1 - _CLIPPED))) > need.most:
                    need.most, need.carrier = top, phase.carrier
                if np.ptp(share):
                    wanted_hz = _bandwidth_hz(share, phase.bandwidth_hz)
                    need.bandwidth_hz = max(need.bandwidth_hz, wanted_hz)

    def leave_out_faint(self, rig: Rig) -> None:
        """Do not tune the vials whose probe would not stand well above the PID's noise."""
        for vial, need in list(self.tuned.items()):
            if not Visibility(rig).sees(vial, need.most, margin=_PROBE_MARGIN):
                del self.tuned[vial]
                self.nominal_ppm.add(vial)

    def v_per_ppm(self, rig: Rig) -> float | None:
        """What the session's PID is stored with; None if any reading in ppm would be a guess."""
        calibration = Calibration(rig)
        each = [calibration.v_per_ppm(vial) for vial in self.odorous or [None]]
        return each[0] if all(each) and not (self.mixed and len(set(each)) > 1) else None

    def rests_on_pid(self, rig: Rig) -> bool:
        """Whether the dose or the stored ppm depend on the PID's sensitivity."""
        return bool(self.odorous and (self.tuned or self.v_per_ppm(rig)))

    def tracks_lamp(self, rig: Rig) -> bool:
        if not (rig.reference and self.lamp and self.rests_on_pid(rig)):
            return False
        return Visibility(rig).sees(rig.reference, plumbing.idle_share(rig, rig.reference))

    def check(self, rig: Rig) -> None:
        """Raise if commissioning shows the protocol to be out of reach. The probe checks again."""
        flows = rig.commissioned("flow-steps").get("flows", {})
        for vial in self.odorous:
            if found := flows.get(rig.line_of(vial)):
                self.settling.check(
                    vial, found["lag_s"] + found["dead_time_s"], "Commissioning gave"
                )
            elif not self._run_shows_lag(rig, vial):
                self.settling.check(vial, _USUAL_LAG_S, "Until it is commissioned, rigctl takes")
        for vial in sorted(self.nominal_ppm) if self.tuning else ():
            strength = Calibration(rig).strength(vial)
            if abs(strength - 1) > rig.quality.odor_tolerance:
                ppm = strength * (rig.vials[vial].headspace_ppm or 0)
                raise InputError(
                    f'Trials of "{vial}" that wait for a sniff, or are too faint to tune, would '
                    f"get {strength:.2f} times the ppm asked for: calibration measured its "
                    f"headspace as {ppm:.4g} ppm. Set vials.{vial}.headspace_ppm to that."
                )
        for vial in self.tuned:
            timing = rig.commissioned("timing").get("vials", {}).get(vial, {})
            reach_hz = timing.get("reach_hz") if timing.get("odor") == rig.odor_of(vial) else None
            strength = Calibration(rig).strength(vial)
            self.check_vial(rig, vial, strength, reach_hz, "When it was commissioned")
            if strength < _WEAKEST_CALIBRATED:
                ppm = strength * (rig.vials[vial].headspace_ppm or 0)
                raise InputError(
                    f'Calibration measured "{vial}" at {strength:.0%} of its headspace_ppm, so its '
                    f"flows would go up {1 / strength:.1f} times. A standard that is too strong "
                    "gives the same result, so check it, and calibrate again. If the vial is that "
                    f"weak, set its headspace_ppm to {ppm:.4g}."
                )

    def _run_shows_lag(self, rig: Rig, vial: str) -> bool:
        """Whether the run will detect slow flows, by a probe or by a flow's readback."""
        line = rig.line_of(vial)
        is_seen = vial in self.tuned or rig.flow[line].measured_by_daq
        return plumbing.plays_waveforms(rig, line) and is_seen

    def check_vial(
        self, rig: Rig, vial: str, strength: float, reach_hz: float | None, when: str
    ) -> None:
        """Raise if a vial cannot give what is needed.

        `strength` is its headspace over the nominal.
        """
        need, nominal = self.tuned[vial], rig.vials[vial].headspace_ppm or 0
        low = strength * plumbing.least_share(rig, vial, need.carrier)
        high = strength * plumbing.reach(rig, vial, need.carrier)[1]
        beyond = need.most if need.most > 1.02 * high else None
        beyond = need.least if need.least < 0.9 * low else beyond
        if beyond is not None:
            raise InputError(
                f"The protocol is out of reach: "
                f"{plumbing.out_of_reach(vial, beyond, (low, high), nominal)} {when}, its "
                f"headspace was {strength * nominal:.4g} ppm."
            )
        if reach_hz is not None and need.bandwidth_hz > reach_hz:
            raise InputError(
                f"The protocol is out of reach: it needs about {need.bandwidth_hz:.0f} Hz from "
                f'vial "{vial}". {when}, this rig could reach {reach_hz:.1f} Hz with it. Lower '
                "bandwidth_hz, or use faster flow controllers and shorter tubing."
            )


def _bandwidth_hz(share: Array, smoothed_to_hz: float | None) -> float:
    frequencies = np.fft.rfftfreq(len(share), 1 / TICK_HZ)
    spectrum = np.abs(np.fft.rfft(share - share.mean()))
    power = np.cumsum((spectrum * shaping.low_pass(frequencies, smoothed_to_hz)) ** 2)
    return float(frequencies[np.searchsorted(power, _CARRIED * power[-1])])
