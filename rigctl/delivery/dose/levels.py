"""Says what each trial should read, and learns from the readings that agree."""

import math
from dataclasses import dataclass

import numpy as np

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery.compile import plumbing, shaping
from rigctl.delivery.compile.program import Program
from rigctl.delivery.compile.visibility import Visibility
from rigctl.delivery.pid.odor_check import Expectation, Level, OdorVerdict

from . import untuned
from .witnesses import Witnesses

_CONTROLLER_TICKS = 100
_DILUTOR_ERROR = 0.02  # of the flow that it draws off
_MODULATION_ERROR = 0.1  # controllers do not follow commands that jump every tick
_NEW_PULSE_ERROR = 0.08  # the probe's steps tell little of a valve's own edges


@dataclass(frozen=True)
class _PendingUntuned:
    """An untuned trial of one vial, whose reading will tell how strong that vial is."""

    vial: str
    kind: str
    nominal: untuned.Nominal
    lamp: float
    is_close: bool
    """Whether it is held to the tolerance, by something that was known before it."""


@dataclass(frozen=True)
class LevelReading:
    """What a tuned trial read, over its forecast."""

    ratio: float
    relative_sd: float


@dataclass(frozen=True)
class _PendingTuned:
    key: str
    flow_error: float
    most_yield: float | None
    """Given for the first play of a cut pulse: the most that the odor path can explain."""


class Levels:
    def __init__(self, rig: Rig, witnesses: Witnesses, *, strict: bool) -> None:
        """Unless `strict`, no dose or stored ppm rests on the PID, and only gross changes count."""
        self._rig, self._layout, self._witnesses = rig, Layout(rig), witnesses
        self._visibility, self._strict = Visibility(rig), strict
        self._yields = {kind: 1.0 for kind, _ in witnesses.first_trials.values()}
        self._pending_untuned: dict[int, _PendingUntuned] = {}
        self._pending_tuned: dict[int, _PendingTuned] = {}
        self._cut_yields: dict[str, float] = {}  # by key: what the valve left of the first play
        self._unconfirmed_kinds: set[str] = set()
        self._has_baseline = witnesses.has_reference or bool(witnesses.volts)
        self.unconfirmed: list[int] = []
        """Completed trials whose reading nothing has vouched for yet."""

    @property
    def confirmed_vials(self) -> list[str]:
        if not self._strict:  # only gross changes count, and any earlier level shows those
            return list(self._witnesses.vials)
        first_trials = self._witnesses.first_trials
        doubted = [v for v, (kind, _) in first_trials.items() if kind in self._unconfirmed_kinds]
        return [vial for vial in self._witnesses.vials if vial not in doubted]

    def presence(self, program: Program) -> Expectation | None:
        """The expectation that the odor shows, at any level. None if the PID's tests are off."""
        if self._visibility.is_exempt(program):
            return None
        if program.blank:
            return Expectation(0.0)
        witnesses = self._witnesses
        volts = {
            vial: witnesses.volts[vial] * state.strength
            for vial, state in witnesses.vials.items()
            if vial in witnesses.volts and self._rig.vials[vial].detectable
        }
        return Expectation(self._visibility.peak_v(program, volts))

    def of_tuned(
        self, played: Program, key: str, trace: Array, vial: str, time_s: float, *, is_cut: bool
    ) -> Level:
        """The level to expect, from the forecast `trace`, which is rough if a valve cuts it."""
        forecast, flow_error = untuned.as_read(trace, played), self._flow_error(played, vial)
        low, high = self._close_bounds(vial, flow_error, time_s)
        area, is_first_cut = forecast.area, is_cut and key not in self._cut_yields
        most_yield = None
        if is_first_cut:
            least_yield, most_yield = self._cut_yield_range(played, vial, area)
            low, high = _widened(low, high, least_yield, most_yield)
        elif is_cut:
            area *= self._cut_yields[key]
        self._pending_tuned[played.planned] = _PendingTuned(key, flow_error, most_yield)
        return self._level(vial, area, forecast.peak_v, low, high, time_s)

    def learn_tuned(
        self, planned: int, index: int, verdict: OdorVerdict | None, *, again: bool
    ) -> LevelReading | None:
        """What a tuned trial read over its forecast, or None if that tells nothing of the vial.

        `verdict` is None unless it was completed.
        """
        pending = self._pending_tuned.pop(planned, None)
        if not (pending and verdict):
            return None
        if not verdict.level:  # it was too faint to compare
            self.unconfirmed.append(index)
            return None
        # A valve may take much of a pulse's first play, but so may a PID that has just failed.
        is_first_pulse = pending.most_yield is not None
        is_low = self._is_low(verdict.level)
        if (is_first_pulse and is_low) or pending.key in self._unconfirmed_kinds:
            self.unconfirmed.append(index)
            self._unconfirmed_kinds.add(pending.key)
        else:
            self.confirm()
        relative_sd = pending.flow_error / 2 + verdict.reading.area_error / verdict.reading.area
        if pending.most_yield is None:
            return LevelReading(verdict.level, relative_sd)
        if not again:  # a small loss is then put down to the vial, or its fading would never show
            return None if is_low else LevelReading(verdict.level, relative_sd + 0.01)
        # The valve explains as much of a first reading as it can, and the vial the rest.
        self._cut_yields[pending.key] = min(verdict.level, pending.most_yield)
        return LevelReading(verdict.level / self._cut_yields[pending.key], _NEW_PULSE_ERROR)

    def of_untuned(self, program: Program, lamp: float, time_s: float) -> Level | None:
        """The level to expect of an untuned trial; None if some vial's level is unknown."""
        witnesses = self._witnesses
        vials = [vial for vial in program.vials if vial in witnesses.vials]
        is_open_ended = any(step.gated and step.exposes for step in program.steps)
        if program.blank or is_open_ended or not vials:
            return None
        if not all(self._rig.vials[vial].detectable for vial in vials):
            return None
        parts = {vial: untuned.nominal(program, vial, self._rig, self._layout) for vial in vials}
        kind = untuned.kind_of(program, sum(part.peak for part in parts.values()), self._layout)
        is_known = all(vial in witnesses.volts for vial in vials)
        # One trial's area tells little of the area of another kind of trial.
        is_close = is_known and (
            kind in self._yields or witnesses.first_trials.keys().isdisjoint(vials)
        )
        if len(vials) == 1:
            pending = _PendingUntuned(vials[0], kind, parts[vials[0]], lamp, is_close)
            self._pending_untuned[program.planned] = pending
        if not is_known:
            return None

        volts = {v: lamp * witnesses.volts[v] * witnesses.vials[v].strength for v in vials}
        main = max(vials, key=lambda vial: volts[vial] * parts[vial].area)
        area = sum(volts[vial] * parts[vial].area for vial in vials)
        peak_v = sum(volts[vial] * parts[vial].peak for vial in vials)
        if self._strict and is_close:
            error = self._flow_error(program, main)
            low, high = self._close_bounds(main, error, time_s)
        else:
            low, high = self._gross_bounds(main, is_same_kind=is_close)
        if kind in self._yields:
            area *= self._yields[kind]
        else:
            low, high = _widened(low, high, parts[main].least_yield, parts[main].most_yield)
        return self._level(main, area, peak_v, low, high, time_s)

    def learn_untuned(self, planned: int, index: int, verdict: OdorVerdict | None) -> None:
        """Learn a vial's strength from an untuned trial.

        `verdict` is None unless it was completed.
        """
        pending, witnesses = self._pending_untuned.pop(planned, None), self._witnesses
        if not (pending and verdict):
            return
        if not verdict.is_measurable:
            self.unconfirmed.append(index)
            return
        vial, nominal, state = pending.vial, pending.nominal, witnesses.vials[pending.vial]
        volts = verdict.reading.area / nominal.area / pending.lamp
        if vial not in witnesses.volts:
            witnesses.volts[vial] = volts / state.strength
            witnesses.first_trials[vial] = pending.kind, nominal.least_yield
            self._yields[pending.kind] = 1.0
        found, is_low = volts / witnesses.volts[vial], False
        if pending.kind in self._yields:
            strength = found / self._yields[pending.kind]
            if state.first is not None:  # go halfway, since one trial is noisy
                strength = math.sqrt(state.strength * strength)
        else:
            # The tubing explains as much of a first reading as it can, and the vial the rest.
            path = np.clip(found / state.strength, nominal.least_yield, nominal.most_yield)
            strength = found / float(path) if pending.is_close else state.strength
            self._yields[pending.kind] = found / strength
            is_low = self._is_low(found / strength)
        witnesses.see_vial(vial, strength)

        if pending.is_close and not is_low and pending.kind not in self._unconfirmed_kinds:
            self.confirm()
        elif self._has_baseline:
            self.unconfirmed.append(index)
            self._unconfirmed_kinds.add(pending.kind)
        self._has_baseline = True

    def confirm(self) -> None:
        """A known odor has read as it should, so the PID has not changed since the last one."""
        self.unconfirmed.clear()
        self._unconfirmed_kinds.clear()

    def _is_low(self, reading_over_expected: float) -> bool:
        return reading_over_expected < 1 - self._rig.quality.odor_tolerance

    def _cut_yield_range(self, played: Program, vial: str, area: float) -> tuple[float, float]:
        """What a healthy rig may give for a pulse, over the `area` that its probe predicts."""
        path, witnesses = untuned.nominal(played, vial, self._rig, self._layout), self._witnesses
        most = 1 + _NEW_PULSE_ERROR
        if self._rig.final_valve:
            # The probe's lag includes the controller's, which a pulse from a steady flow skips.
            square_area = path.area * witnesses.volts[vial] * witnesses.vials[vial].strength
            pulse_ticks = played.steps[played.odor_steps[0]].n_ticks
            most += max(square_area / area - 1, 0) * min(_CONTROLLER_TICKS / pulse_ticks, 1)
        return path.least_yield - _NEW_PULSE_ERROR / 2, most

    def _flow_error(self, program: Program, vial: str) -> float:
        """How far the controllers' own inaccuracy may put a trial off, as a share of its level."""
        layout, line = self._layout, self._rig.line_of(vial)
        rows = shaping.rows_of(program)
        rows = rows[rows[:, layout.vials[vial]] > 0]
        error = plumbing.flow_error_sccm(self._rig, line) / rows[:, layout.flows[line]].mean()
        if layout.dilutor:
            drawn_off = rows[:, layout.dilutor[0]].mean()
            error += _DILUTOR_ERROR * drawn_off / (self._rig.total_sccm - drawn_off)
        if any(phase.modulation for phase in shaping.odor_phases(program)):
            error += _MODULATION_ERROR
        return float(error)

    def _close_bounds(self, vial: str, error: float, time_s: float) -> tuple[float, float]:
        """Near the last trial's level, and within what the vial can be by now."""
        self._witnesses.check_fading(vial, time_s)
        tolerance, strength = self._rig.quality.odor_tolerance, self._witnesses.vials[vial].strength
        least, most = self._witnesses.strength_range(vial)
        # Near its least strength, a vial still needs room for one trial's scatter.
        low, high = min(max(1 - tolerance, least / strength), 1 - 0.4 * tolerance), most / strength
        if self._witnesses.vials[vial].first is not None:
            high = min(high, 1 + tolerance)
        extra = math.hypot(tolerance, error) - tolerance
        return low - extra, high + extra

    def _gross_bounds(self, vial: str, *, is_same_kind: bool) -> tuple[float, float]:
        """By default, from half the last trial's level to 1.5 times the first one's."""
        tolerance, state = self._rig.quality.odor_tolerance, self._witnesses.vials[vial]
        step = 1 + 10 * tolerance
        low = max(1 / step, state.fresh / step**2 / state.strength)
        high = 1 + 5 * tolerance
        if not is_same_kind:  # the first trial may have been too brief to show all of its odor
            high = step / max(self._witnesses.first_trials.get(vial, ("", 1.0))[1], 0.05)
        return low, high * state.fresh / state.strength

    def _level(
        self, vial: str, area: float, peak_v: float, low: float, high: float, time_s: float
    ) -> Level:
        if_low = self._witnesses.advice(vial, low=True, time_s=time_s)
        if_high = self._witnesses.advice(vial, low=False, time_s=time_s)
        if not self._strict:
            scatter = " If its PID always scatters this much, raise quality.odor_tolerance."
            if_low, if_high = if_low + scatter, if_high + scatter
        return Level(area, peak_v, low, high, if_low, if_high)


def _widened(low: float, high: float, least_yield: float, most_yield: float) -> tuple[float, float]:
    """Widen the bounds for the odor path. Its yields are extremes, so they get half the margin."""
    return min(low, least_yield * (1 + low) / 2), max(high, most_yield * (1 + high) / 2)
