"""Delivers a protocol's odor: tunes each trial, checks its dose, and gives the puffs for that."""

from dataclasses import replace

import numpy as np

from rigctl.config.rig import Rig
from rigctl.core.arrays import Array, padded
from rigctl.delivery.compile import puffs, shaping
from rigctl.delivery.compile.calibration import Calibration
from rigctl.delivery.compile.needs import Needs
from rigctl.delivery.compile.program import Measurement, Program
from rigctl.delivery.pid.odor_check import Expectation, OdorVerdict
from rigctl.delivery.tuning.identify import UnrelatedError
from rigctl.model.alarms import Alarm, AlarmCode
from rigctl.model.base import ticks
from rigctl.model.delivery_record import DeliveryRecord
from rigctl.model.events import Puff, TrialRecord
from rigctl.model.protocol import DeliverySettings

from .history import RigHistory, RunHistory
from .levels import Levels
from .pid_correction import PidCorrection
from .vials import Sent, Vials
from .witnesses import DisagreementError, Witnesses

_TRACE = 1e-5  # of the total flow; a smoothed request has no sharp start
_PUFF_EXCESS = 1.1  # a brief puff surges


class DeliveryController:
    """Tunes each trial, and checks its dose, on a rig with a PID."""

    def __init__(
        self,
        rig: Rig,
        settings: DeliverySettings,
        needs: Needs,
        rig_history: RigHistory,
        resumed: RunHistory | None = None,
        *,
        compares_levels: bool = True,
    ) -> None:
        """`resumed` is from the last completed trial of a session that is being resumed."""
        self._rig, self._settings, self._needs = rig, settings, needs
        self._calibration = calibration = Calibration(rig)
        self._stored_v_per_ppm = needs.v_per_ppm(rig)
        self._compares_levels = compares_levels
        self._calibrated = [vial for vial in needs.odorous if calibration.full_volts(vial)]
        self._rig_history = rig_history
        earlier = self._latest_history(resumed)
        self._witnesses = witnesses = Witnesses(
            rig,
            list(needs.odorous),
            earlier,
            has_reference=needs.tracks_lamp(rig),
            stores_ppm=bool(self._stored_v_per_ppm),
        )
        witnesses.draw_by_hand(dict(rig_history.drawn_by_hand_scc))
        self._strict = compares_levels and needs.rests_on_pid(rig)
        self._levels = Levels(rig, witnesses, strict=self._strict)
        self._vials = Vials(rig, needs, witnesses)
        self._pid = PidCorrection(calibration.zero_v, witnesses.lamp)
        self._pid_place = f"sensors.{rig.sensor('stimulus')}"
        self.alarms: list[Alarm] = []
        self.untrusted: list[int] = []
        """Completed trials whose ppm a later reading has put in doubt."""
        self._conditions_warned_of: set[str] = set()
        self._unprobed = list(needs.tuned)
        self._unsampled = [vial for vial in needs.tuned if vial in witnesses.volts]
        self._sampled_strength: dict[str, float] = {}
        self._now_s = 0.0
        self._reference_due_s = 0.0 if witnesses.has_reference else np.inf
        self._sent: dict[int, Sent] = {}
        self._puff: Program | None = None

    @property
    def puffing(self) -> bool:
        return self._puff is not None

    @property
    def needs_last_trial(self) -> bool:
        """Whether each trial must end before the next can be made."""
        return self._strict

    def puff(self, *, after_last_trial: bool = False) -> Program | None:
        """The reference puff, sample or probe that is due before the next trial or the end."""
        rig, witnesses = self._rig, self._witnesses
        if after_last_trial:
            wants_reference = witnesses.has_reference and bool(self._levels.unconfirmed)
        else:
            wants_reference = self._now_s >= self._reference_due_s or witnesses.needs_reference
        must_show = True
        if wants_reference:
            self._puff = puffs.program(puffs.reference_trial(rig), "reference", rig)
        elif after_last_trial or not self._unprobed:
            return None
        elif (vial := self._unprobed[0]) in self._unsampled:
            trial = puffs.sample_trial(rig, vial, self._needs.tuned[vial])
            self._puff, must_show = puffs.program(trial, "probe", rig), False
        else:
            strength = self._sampled_strength.get(vial, 1.0)
            trial = puffs.probe_trial(rig, vial, self._needs.tuned[vial], strength)
            self._puff = puffs.program(trial, "probe", rig)
        return self._for_acquisition(self._puff, Expectation(np.inf if must_show else 0.0))

    def drop_puff(self) -> None:
        self._puff = None

    def take_puff(self, puff: Puff, measured: Measurement) -> None:
        """Learn from a puff. Raises if it disagrees, or shows the protocol to be out of reach."""
        program, self._puff, self._now_s = self._puff, None, puff.stop_s
        if not (program and measured.verdict):  # it was cut short, and will come again
            return
        pid, vial = self._pid, puff.vial
        volts = pid.read(measured.pid, puff.start_s, ticks(puffs.BEFORE_S))
        volts -= pid.lingering(puff.start_s, len(volts))
        self._witnesses.draw(shaping.drawn_scc(program, measured.starts, self._rig))
        if puff.purpose == "reference":
            self._take_reference(puff, measured, volts)
        elif vial in self._unsampled:
            self._unsampled.remove(vial)
            share = shaping.asked(program)[vial].max()
            strength = puffs.reference_volts(volts) / (share * self._witnesses.volts[vial])
            reading = measured.verdict.reading
            if not reading.shows_odor:
                self._vials.check_silent_sample(
                    vial, share, reading.detection_limit_v, puff.start_s
                )
            self._vials.check_sample(vial, strength, share, puff.start_s)
            self._sampled_strength[vial] = strength if strength > _PUFF_EXCESS else 1.0
        else:
            self._refuse_failed(puff)
            self._unprobed.remove(vial)
            try:
                self._vials.identify(vial, program, volts, measured.flow_ratio, puff.start_s)
                pid.expect(self._vials.tail(program), puff.stop_s)
            except UnrelatedError as error:
                raise DisagreementError(
                    f'In the probe of "{vial}", {error}. The run has stopped before the next trial.'
                    "\nCheck the PID's inlet and the flow controllers, and continue with --resume. "
                    "To play nominal flows instead, set delivery.tuning to false."
                ) from None

    def prepare(self, program: Program) -> Program:
        """Tune a trial, and add the PID level to expect.

        Raises if the rig can no longer give it.
        """
        start_s, levels = self._now_s + self._rig.daq.output_lead_s, self._levels
        lingering = self._pid.lingering(start_s, program.n_ticks)
        sent = self._sent[program.planned] = self._vials.tune(program, lingering)
        expected = levels.presence(program)
        if expected and self._compares_levels:
            lamp = self._pid.sensitivity(start_s, program.n_ticks)
            if sent.tuning == "none":
                level = levels.of_untuned(program, lamp, start_s)
            else:
                trace = self._vials.forecast(sent)
                trace = lamp * (trace + padded(lingering, len(trace)))
                vial, is_cut = self._vials.main_vial(sent), self._vials.is_cut(sent)
                level = levels.of_tuned(
                    sent.played, program.key, trace, vial, start_s, is_cut=is_cut
                )
                if not is_cut:  # a vial that shuts cuts the odor sooner than the forecast says
                    level = replace(level, trace=trace[: self._vials.shut_tick(sent)])
                expected = replace(expected, peak_v=min(expected.peak_v, level.low * level.peak_v))
            expected = replace(expected, level=level, stop_if_missing=self._strict)
        return self._for_acquisition(sent.played, expected)

    def take_trial(self, record: TrialRecord, measured: Measurement) -> DeliveryRecord:
        sent, self._now_s = self._sent.pop(record.planned), record.stop_s
        pid, witnesses, n = self._pid, self._witnesses, len(measured.pid)
        # Tuning may add a step, but only a trial that waits for a sniff has times of its own.
        asked = shaping.asked(sent.asked, measured.starts if sent.tuning == "none" else None)
        asked = {
            vial: padded(share, n) for vial, share in asked.items() if vial in self._needs.odorous
        }
        shares = asked | {vial: aim[:n] for vial, aim in sent.aims.items()}
        start, stop = _extent(asked, n) or (0, n)
        volts = pid.read(measured.pid, record.start_s, (_extent(shares, n) or (n,))[0])
        lamp = pid.sensitivity(record.start_s, n) if witnesses.lamp.is_tracked else None
        drawn_scc = shaping.drawn_scc(sent.played, measured.starts, self._rig)
        witnesses.draw(drawn_scc)
        self._learn(record, sent, measured.verdict, volts)

        requested = np.zeros(n)
        for vial, share in shares.items():
            requested += share * witnesses.volts.get(vial, 0)
        error = None
        if requested.max() > 0 and record.status in ("completed", "bad"):
            error = float(np.sqrt(np.mean((volts - requested)[start:stop] ** 2)) / requested.max())
        tuners = self._vials.tuners
        strength = {vial: tuners[vial].strength() for vial in shares if vial in tuners}
        if record.status == "completed":
            self._warn(record, sent, measured.verdict, error, strength)
        per_ppm = self._v_per_ppm(sent.asked)
        return DeliveryRecord(
            trial=record.index,
            condition=record.condition,
            requested=requested / (per_ppm or 1),
            delivered=volts / (per_ppm or 1),
            unit="ppm" if per_ppm else "V",
            odor_ticks=(start, stop),
            error=error,
            tuning=sent.tuning,
            key=sent.asked.key,
            lamp=lamp,
            strength=strength,
            drawn_scc=drawn_scc,
            anchor=witnesses.history(record.stop_s, self._levels.confirmed_vials).model_dump(),
        )

    def _latest_history(self, resumed: RunHistory | None) -> RunHistory | None:
        """The resumed session's history, or the rig's if other runs have used the vials since."""
        of_rig = self._rig_history.read() if self._calibrated else None
        if not of_rig or of_rig.calibration != self._calibration.name:
            return resumed
        if resumed and resumed.when_s >= of_rig.when_s:
            return resumed
        if resumed and resumed.calibration == of_rig.calibration:
            return resumed.updated(of_rig)
        return of_rig

    def _take_reference(self, puff: Puff, measured: Measurement, volts: Array) -> None:
        self._reference_due_s = puff.stop_s + self._settings.reference_every_s
        top_v = puffs.reference_volts(volts) * self._pid.sensitivity(puff.start_s, len(volts))
        time_s = puff.start_s + puffs.BEFORE_S
        is_first = not self._witnesses.lamp.is_tracked
        try:
            self._refuse_failed(puff)
            factors = self._witnesses.see_reference(top_v, measured.flow_ratio, time_s)
        except DisagreementError:
            self._doubt_unconfirmed()
            raise
        if is_first and self._witnesses.lamp_has_fallen:
            text = (
                f"The reference reads {self._witnesses.lamp.at(time_s):.0%} of its calibrated "
                "level. If the odors do too, that is taken for a dim lamp. A leak after the flow "
                "controllers would read the same, so check the fittings if the lamp is clean."
            )
            self.alarms.append(Alarm(AlarmCode.DIM_LAMP, text, self._pid_place))
        self._vials.rescale(factors)
        self._levels.confirm()

    def _refuse_failed(self, puff: Puff) -> None:
        if puff.problems:
            what = "reference puff" if puff.purpose == "reference" else "probe"
            raise DisagreementError(
                f'In the {what} of "{puff.vial}", {"; ".join(puff.problems)}. The run has stopped '
                "before the next odor.\nLikely causes: an empty or too strong vial, a leak, the "
                "gas supply, or the PID's power, inlet or gain switch.\nPut that right, and "
                "continue with --resume."
            )

    def _learn(
        self, record: TrialRecord, sent: Sent, verdict: OdorVerdict | None, volts: Array
    ) -> None:
        if verdict and verdict.disagrees:
            self._doubt_unconfirmed()
        completed = record.status == "completed"
        if sent.tuning == "none":
            self._levels.learn_untuned(record.planned, record.index, verdict if completed else None)
            if self._strict and not self._vials.tuners:
                self._witnesses.follow_common_fall(record.stop_s)
        else:
            again = self._needs.repeats[sent.asked.key] > 1
            reading = self._levels.learn_tuned(
                record.planned, record.index, verdict if completed else None, again=again
            )
            own_volts = volts - self._pid.lingering(record.start_s, len(volts))
            self._vials.learn(sent, own_volts, reading)
            self._unprobed += self._vials.to_probe_again(sent)
            self._pid.expect(self._vials.tail(sent.played) * completed, record.stop_s)
        for vial in sent.asked.vials if completed else ():
            self._rig_history.drawn_by_hand_scc.pop(vial, None)
        if completed and self._strict and self._calibrated:
            latest = self._witnesses.history(record.stop_s, self._calibrated)
            before = self._rig_history.read()
            is_same = before and before.calibration == latest.calibration
            self._rig_history.write(before.updated(latest) if before and is_same else latest)

    def _doubt_unconfirmed(self) -> None:
        if self._stored_v_per_ppm:
            self.untrusted = list(self._levels.unconfirmed)

    def _warn(
        self,
        record: TrialRecord,
        sent: Sent,
        verdict: OdorVerdict | None,
        error: float | None,
        strength: dict[str, float],
    ) -> None:
        if sent.tuning == "waveform" and error and error > self._settings.tolerance:
            faded = (f' Vial "{v}" has faded to {x:.0%}.' for v, x in strength.items() if x < 0.9)
            text = (
                f"Trial {record.index} ({record.condition}) missed its waveform by {error:.1%} of "
                f"the peak.{''.join(faded)}"
            )
            self.alarms.append(Alarm(AlarmCode.MISSED_WAVEFORM, text))
        if not (verdict and sent.asked.vials) or record.condition in self._conditions_warned_of:
            return
        has_odor = any(vial in self._needs.odorous for vial in sent.asked.vials)
        if record.blank and verdict.is_measurable:
            text = (
                f'In the blank "{sent.asked.vials[0]}", the PID rose by '
                f"{verdict.reading.peak_v:.2g} V. Unless the solvent explains that, the vial or "
                "the tubing holds odor, and the analysis will subtract the response to it."
            )
            self.alarms.append(Alarm(AlarmCode.ODOR_IN_BLANK, text, f"vials.{sent.asked.vials[0]}"))
        elif has_odor and not (record.blank or verdict.reading.shows_odor):
            if record.condition in self._needs.unchecked:
                return  # that was said at the start
            text = (
                f'"{record.condition}" is too faint for the noise of the PID, so its trials go '
                "unchecked: an empty vial would not show."
            )
            self.alarms.append(Alarm(AlarmCode.ODOR_UNCHECKED, text, self._pid_place))
        else:
            return
        self._conditions_warned_of.add(record.condition)

    def _v_per_ppm(self, program: Program) -> float | None:
        """Volts per ppm of a program's odor; None unless the whole session is in ppm."""
        if self._stored_v_per_ppm is None:
            return None
        for vial in program.vials:
            if v_per_ppm := self._calibration.v_per_ppm(vial):
                return v_per_ppm
        return self._stored_v_per_ppm

    def _for_acquisition(self, program: Program, expected: Expectation | None) -> Program:
        correction = None
        if (stored := self._stored_v_per_ppm) and (own := self._v_per_ppm(program)):
            lamp = self._pid.sensitivity(self._now_s, program.n_ticks)
            zero = (self._pid.zero_v - self._calibration.zero_v) / stored
            correction = zero, stored / (own * lamp)
        return replace(program.for_acquisition(), correction=correction, expectation=expected)


def _extent(shares: dict[str, Array], n: int) -> tuple[int, int] | None:
    odor = np.flatnonzero(sum(shares.values(), np.zeros(n)) > _TRACE)
    return (int(odor[0]), int(odor[-1]) + 1) if len(odor) else None
