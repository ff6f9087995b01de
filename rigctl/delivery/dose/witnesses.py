"""Decides how far the lamp and the vials may have changed, so that no single sensor sets the dose.

A low PID reading may be a weak vial, which more flow makes up for, or a weak PID, in which case
more flow is an overdose. The flows, the reference puff, the gas drawn and the calibration tell the
two apart. A lamp dims all vials alike. A vial fades gradually, as gas is drawn through it.
"""

import math
import time
from dataclasses import dataclass
from statistics import median

from rigctl.config.rig import Rig
from rigctl.delivery.compile.calibration import Calibration
from rigctl.delivery.pid.sensitivity import PidSensitivity
from rigctl.errors import RunError

from .history import RunHistory

HIGHEST_UNCONFIRMED_RAISE = 1.2
"""Without a reference, the most that flows go up for a vial that reads weak."""
USUAL_CAPACITY_SCC = 3200
"""The gas that leaves 1/e of a headspace. It gives the 13% loss of Kim et al. over 60 trials."""

_DIMMEST_LAMP, _BRIGHTEST_LAMP = 0.5, 1.15
_FASTEST_LAMP_LOSS_PER_S = 0.05 / 600
_MOST_RECOVERY = 1.15  # of a vial that has rested, over its weakest in this run
_MOST_REFILL, _MOST_UNCONFIRMED_REFILL = 2.0, 1.5  # of a vial, over its start in the session
_FALL_TO_CONFIRM = 0.05
_FLOW_NOISE = 0.03
_VIALS_THAT_SHOW_THE_LAMP = 3


class DisagreementError(RunError):
    """The readings fit no harmless cause, so the run stops before its next odor."""


@dataclass
class VialState:
    """Strengths are headspaces over the nominal one."""

    fresh: float
    """As calibrated, or 1."""
    strength: float
    drawn_scc: float
    first: float | None = None
    """The first strength that this run measured."""
    weakest: float = math.inf
    at_last_reference: float = 0.0
    n_readings: int = 0


class Witnesses:
    def __init__(
        self,
        rig: Rig,
        vials: list[str],
        earlier: RunHistory | None,
        *,
        has_reference: bool,
        stores_ppm: bool,
    ) -> None:
        assert rig.pid
        self._rig, self._gain, self.has_reference = rig, rig.pid.gain, has_reference
        self._calibration = calibration = Calibration(rig)
        self._tolerance, self._stores_ppm = rig.quality.odor_tolerance, stores_ppm
        if earlier and earlier.calibration not in (None, calibration.name):
            earlier = None
        self._earlier, known = earlier, earlier or RunHistory()
        gain_change = self._gain / (known.gain or self._gain)

        def is_unchanged(vial: str | None) -> bool:
            if vial is None:
                return False
            return known.contents.get(vial) in (None, calibration.identity(vial))

        self.volts: dict[str, float] = {}
        """By vial, what its undiluted nominal headspace should read, as far as that is known."""
        self.first_trials: dict[str, tuple[str, float]] = {}
        """As in `RunHistory`."""
        self.vials: dict[str, VialState] = {}
        self._may_have_begun_used: set[str] = set()
        self._drawn_by_hand_scc: dict[str, float] = {}
        for vial in vials:
            fresh = calibration.strength(vial)
            state = self.vials[vial] = VialState(fresh, fresh, 0.0)
            if is_unchanged(vial):
                state.strength = known.strength.get(vial, fresh)
                state.drawn_scc = known.drawn_scc.get(vial, 0.0)
            if volts := calibration.full_volts(vial):
                self.volts[vial] = volts
            elif is_unchanged(vial) and known.volts.get(vial):
                self.volts[vial] = known.volts[vial] * gain_change
                state.fresh = known.fresh.get(vial, fresh)
                if not stores_ppm and state.strength < (1 - self._tolerance) * state.fresh:
                    self._may_have_begun_used.add(vial)  # so a refill may take it above its start
                if vial in known.first_trials:
                    self.first_trials[vial] = known.first_trials[vial]

        self.lamp = PidSensitivity(known.lamp)
        self._reference_v, self._reference_flow = calibration.reference
        if not self._reference_v and known.reference_v and is_unchanged(rig.reference):
            self._reference_v = known.reference_v * gain_change
            self._reference_flow = known.reference_flow
        self._last_reference: tuple[float, float] | None = None  # its level, and its time
        self.lamp_has_fallen = False
        """Whether the first puff of this run read well below the last one known."""

    @property
    def needs_reference(self) -> bool:
        """Whether a vial has fallen so far that the lamp must be ruled out before it goes on."""
        return self.has_reference and any(
            vial.strength < (1 - _FALL_TO_CONFIRM) * vial.at_last_reference
            for vial in self.vials.values()
        )

    def see_reference(self, volts: float, flow: float, time_s: float) -> dict[str, float]:
        """Raises unless the puff fits a dimming lamp. `flow` is its flow over its setpoint.

        Gives, by vial, the factor by which it is stronger than it had seemed.
        """
        forecast = self.lamp.at(time_s)
        if not self._reference_v:
            self._reference_v, self._reference_flow = volts / forecast, flow
        level, flow = volts / self._reference_v, flow / self._reference_flow
        if abs(flow - 1) > _FLOW_NOISE:  # what the flows explain is not the lamp's doing
            level = median([level, level / flow, forecast])
        least, most = self._lamp_range(forecast, time_s)
        if not least <= level <= most:
            raise DisagreementError(self._about_reference(level, forecast, flow))
        if not self.lamp.is_tracked:
            self.lamp_has_fallen = level < (1 - self._tolerance) * forecast
        self.lamp.see(level, time_s)
        self._last_reference = level, time_s

        dimming, factors = forecast / self.lamp.at(time_s), {}
        for name, vial in self.vials.items():
            if vial.first is not None:
                factor = min(dimming, vial.at_last_reference / vial.strength)
                if factor > 1.02:
                    vial.strength *= factor
                    vial.weakest, factors[name] = vial.strength, factor
                vial.at_last_reference = vial.strength
        return factors

    def strength_range(self, name: str) -> tuple[float, float]:
        """The strengths that a vial can have by now, whatever its last trial read."""
        vial, less, more = self.vials[name], 1 - self._tolerance, 1 + self._tolerance
        if vial.first is not None:
            least, most = 0.0, min(more * vial.fresh, max(more, _MOST_RECOVERY) * vial.weakest)
        elif self.lamp_has_fallen:
            # A refilled vial behind a dim lamp reads like a faded one beside a weak reference.
            least, most = less * vial.strength, more * vial.strength
        else:
            least, most = less * vial.strength, more * vial.fresh
            if name in self._may_have_begun_used:
                most = vial.fresh * (
                    _MOST_REFILL if self.has_reference else _MOST_UNCONFIRMED_REFILL
                )
        if vial.first is None:
            least *= math.exp(-self._drawn_by_hand_scc.get(name, 0) / USUAL_CAPACITY_SCC)
        # The ceiling on the flows keeps the dose safe, but a dim lamp would spoil stored ppm.
        if self._stores_ppm and not self.has_reference:
            least = max(least, less * vial.fresh * math.exp(-vial.drawn_scc / USUAL_CAPACITY_SCC))
        return least, most

    def check_fading(self, name: str, time_s: float) -> None:
        """Raises if a vial has fallen further than the gas drawn through it explains."""
        vial = self.vials[name]
        if vial.first is not None and vial.strength < self.strength_range(name)[0]:
            raise DisagreementError(
                f'"{name}" reads {vial.strength / vial.fresh:.0%} of its full strength, which the '
                "gas drawn does not explain. The run has stopped before the next odor. "
                + self.advice(name, low=True, time_s=time_s)
            )

    def weakest_to_make_up_for(self, name: str) -> float:
        vial = self.vials[name]
        if self.has_reference:
            return 0.0
        return max(vial.fresh, vial.first or 0) / HIGHEST_UNCONFIRMED_RAISE

    def see_vial(self, name: str, strength: float) -> None:
        """Take a strength that has passed its checks."""
        vial = self.vials[name]
        if vial.first is None:
            vial.first = vial.at_last_reference = strength
            if name in self._may_have_begun_used:
                vial.fresh = max(vial.fresh, strength)
            still_missing_scc = USUAL_CAPACITY_SCC * math.log(max(vial.fresh / strength, 1))
            vial.drawn_scc = min(vial.drawn_scc, still_missing_scc)  # it may have been refilled
        vial.strength, vial.weakest = strength, min(vial.weakest, strength)
        vial.n_readings += 1

    def draw(self, drawn_scc: dict[str, float]) -> None:
        for name in drawn_scc.keys() & self.vials.keys():
            self.vials[name].drawn_scc += drawn_scc[name]

    def draw_by_hand(self, drawn_scc: dict[str, float]) -> None:
        """Gas that went through the vials before this run, with nothing to measure its effect."""
        self.draw(drawn_scc)
        self._drawn_by_hand_scc = drawn_scc

    def follow_common_fall(self, time_s: float) -> None:
        """Without a reference: a slow fall that the vials of a panel share is the lamp's."""
        read = [vial for vial in self.vials.values() if vial.first]
        changes = [vial.strength / (vial.first or 1) for vial in read if vial.n_readings > 1]
        if self.has_reference or len(changes) < _VIALS_THAT_SHOW_THE_LAMP:
            return
        start = self._earlier.lamp if self._earlier else 1.0
        dimmest = max(start * math.exp(-_FASTEST_LAMP_LOSS_PER_S * time_s), _DIMMEST_LAMP)
        factor = max(median(changes), dimmest / self.lamp.at(time_s))
        if factor < 0.98:
            self.lamp.dim(factor)
            for vial in read:
                vial.strength /= factor
                vial.weakest /= factor

    def history(self, time_s: float, vials: list[str]) -> RunHistory:
        """The lamp's state and these vials', to store for a later run."""
        named = [*vials, *filter(None, [self._rig.reference])]
        return RunHistory(
            when_s=time.time(),
            calibration=self._calibration.name,
            gain=self._gain,
            lamp=self.lamp.at(time_s),
            reference_v=self._reference_v,
            reference_flow=self._reference_flow,
            contents={name: self._calibration.identity(name) for name in named},
            volts={name: self.volts[name] for name in vials if name in self.volts},
            first_trials={
                name: first for name, first in self.first_trials.items() if name in vials
            },
            fresh={name: self.vials[name].fresh for name in vials},
            strength={name: self.vials[name].strength for name in vials},
            drawn_scc={name: self.vials[name].drawn_scc for name in vials},
        )

    def advice(self, name: str, *, low: bool, time_s: float) -> str:
        """For a vial that reads too low or too high: the other readings, causes and the way out."""
        vial = self.vials[name]
        if self._last_reference:
            level, seen_s = self._last_reference
            reference = (
                f"The reference read {level:.2f} times its {self._origin} level, "
                f"{max(time_s - seen_s, 0):.0f} s before."
            )
        else:
            reference = "No reference puff tells the PID's sensitivity."
        gas = f'{vial.drawn_scc:.1f} scc have been drawn through "{name}".'
        if low:
            causes = "a weak or spent vial, a leak, sticky tubing, or the PID's inlet, lamp or gain"
        else:
            causes = "a vial that was mixed too strong or has warmed up, or the PID's gain switch"
        if self.lamp_has_fallen and not low and vial.first is None:
            causes = f"a weak reference vial, since a dim lamp would lower both; or {causes}"
        return f"{reference} {gas}\nLikely causes: {causes}.\n{self._way_out(name)}"

    @property
    def _origin(self) -> str:
        return "calibrated" if self._calibration.reference[0] else "first"

    def _lamp_range(self, forecast: float, time_s: float) -> tuple[float, float]:
        less, more = 1 - self._tolerance, 1 + self._tolerance
        most = max(more, _BRIGHTEST_LAMP)
        if self._last_reference:
            unseen_s, most = time_s - self._last_reference[1], min(most, more * forecast)
        elif any(name not in self.volts for name in self.vials):
            unseen_s = 0.0  # no odor could confirm a dim lamp before its own trial is stored
        elif self._earlier:
            unseen_s = max(time.time() - self._earlier.when_s, 0)
        else:
            unseen_s = math.inf
        least = less * forecast * math.exp(-_FASTEST_LAMP_LOSS_PER_S * unseen_s)
        return max(least, _DIMMEST_LAMP), most

    def _about_reference(self, level: float, forecast: float, flow: float) -> str:
        if level < forecast:
            causes = (
                "a weak or spent reference vial, a leak, or the PID's inlet, lamp or gain switch"
            )
        else:
            causes = "a reference vial that is too strong, or the PID's gain switch"
        return (
            f'The reference "{self._rig.reference}" read {level:.2f} times its {self._origin} '
            f"level, where {forecast:.2f} was expected. Its flow was {flow:.0%} of the usual. The "
            f"run has stopped before the next odor.\nLikely causes: {causes}.\n"
            + self._way_out(None)
        )

    def _way_out(self, name: str | None) -> str:
        text = "Put that right, and continue with --resume. "
        pid = self._rig.pid
        if pid and pid.ppm_per_v is not None:
            label = f', or the headspace_ppm of "{name}"' if name else ""
            return (
                f"{text}If the rig is right as it is, correct the PID's ppm_per_v{label}. If "
                "completed trials used the old value, record a new session."
            )
        if self._calibration.full_volts(name) if name else self._calibration.reference[0]:
            return f"{text}If the rig is right as it is, run `rigctl commission calibration` first."
        return f"{text}If the rig is right as it is, record a new session."
