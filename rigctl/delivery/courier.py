"""Sees a protocol's odor delivered: the puffs that it needs, each trial's tuning, and proof."""

from dataclasses import replace
from typing import Any

import numpy as np

from rigctl.analysis.arrays import Array, padded
from rigctl.config.rig import Rig
from rigctl.errors import InputError
from rigctl.model.base import ticks
from rigctl.model.events import Puff, TrialRecord
from rigctl.model.proof import Proof
from rigctl.model.protocol import DeliverySettings

from . import puffs, shaping
from .calibration import Calibration
from .identify import UnrelatedError
from .meter import Meter
from .needs import Needs
from .program import Measurement, Program
from .vials import Sent, Vials

_TRACE = 1e-5  # of the total flow; a smoothed request has no sharp start


class Courier:
    def __init__(
        self, rig: Rig, settings: DeliverySettings, needs: Needs, anchor: dict[str, Any]
    ) -> None:
        """`anchor` comes from the last proof of a session that is being resumed."""
        self._rig, self._settings, self._needs = rig, settings, needs
        self._calibration = calibration = Calibration(rig)
        self._stored_v_per_ppm = needs.v_per_ppm(rig)
        volts = dict(anchor.get("volts", {}))
        for vial in needs.odorous:
            if (v := calibration.v_per_ppm(vial)) and (ppm := rig.vials[vial].headspace_ppm):
                volts[vial] = v * ppm
        self.alarms: list[str] = []
        self._vials = Vials(rig, needs, volts, self.alarms)
        self._meter = Meter(
            calibration.zero_v, calibration.reference_v or anchor.get("reference_v")
        )
        self._unprobed = list(needs.tuned)
        self._now_s = 0.0
        self._reference_due_s = 0.0 if needs.tracks_lamp(rig) else np.inf
        self._sent: dict[int, Sent] = {}
        self._puff: Program | None = None

    @property
    def puffing(self) -> bool:
        return self._puff is not None

    @property
    def learning(self) -> bool:
        """Whether each trial must end before the next can be made."""
        return bool(self._vials.tuners)

    def puff(self) -> Program | None:
        """What has to go before the next trial, if anything."""
        rig = self._rig
        if self._now_s >= self._reference_due_s:
            self._puff = puffs.program(puffs.reference_trial(rig), "reference", rig)
        elif self._unprobed:
            trial = puffs.probe_trial(rig, vial := self._unprobed[0], self._needs.tuned[vial])
            self._puff = puffs.program(trial, "probe", rig)
        return self._puff and self._for_acquisition(self._puff)

    def drop_puff(self) -> None:
        self._puff = None

    def take_puff(self, puff: Puff, measured: Measurement) -> None:
        """Raises if it shows that the protocol cannot be delivered."""
        program, self._puff, self._now_s = self._puff, None, puff.stop_s
        if not program or measured.starts[-1] < program.n_ticks:  # it was cut short
            return
        meter, problem = self._meter, "; ".join(puff.problems)
        volts = meter.read(measured.pid, puff.start_s, ticks(puffs.BEFORE_S))
        volts -= meter.lingering(puff.start_s, len(volts))
        if puff.purpose == "reference":
            self._reference_due_s = puff.stop_s + self._settings.reference_every_s
            top = puffs.reference_volts(volts) * meter.sensitivity(puff.start_s, len(volts))
            if problem:
                self.alarms.append(f"The lamp cannot be tracked: in the reference puff, {problem}.")
            elif alarm := meter.lamp.see(top, puff.start_s + puffs.BEFORE_S):
                self.alarms.append(alarm)
            return
        vial = self._unprobed.pop(0)
        try:
            if problem:
                raise UnrelatedError(problem)
            self._vials.identify(vial, program, volts)
            meter.expect(self._vials.tail(program), puff.stop_s)
        except UnrelatedError as error:
            self.alarms.append(f'"{vial}" will not be tuned: in its probe, {error}.')

    def prepare(self, program: Program) -> Program:
        start_s = self._now_s + self._rig.daq.output_lead_s
        try:
            sent = self._vials.tune(program, self._meter.lingering(start_s, program.n_ticks))
        except InputError as error:
            self.alarms.append(f"A trial goes untuned: {error}")
            sent = Sent(program, program)
        self._sent[program.planned] = sent
        return self._for_acquisition(sent.played)

    def take_trial(self, record: TrialRecord, measured: Measurement) -> Proof:
        sent, self._now_s = self._sent.pop(record.planned), record.stop_s
        meter, vials, n = self._meter, self._vials, len(measured.pid)
        # Tuning may add a step, but only a trial that waits for a sniff has times of its own.
        asked = shaping.asked(sent.asked, measured.starts if sent.tuning == "none" else None)
        asked = {
            vial: padded(share, n) for vial, share in asked.items() if vial in self._needs.odorous
        }
        shares = asked | {vial: aim[:n] for vial, aim in sent.aims.items()}
        start, stop = _extent(asked, n) or (0, n)
        volts = meter.read(measured.pid, record.start_s, (_extent(shares, n) or (n,))[0])
        good = record.status == "completed"
        if sent.tuning != "none":
            vials.learn(sent, volts - meter.lingering(record.start_s, n) if good else None)
            meter.expect(vials.tail(sent.played) * good, record.stop_s)
        elif good and len(asked) == 1:
            ((vial, share),) = asked.items()  # with nothing else to go by, its first trial will do
            vials.volts.setdefault(vial, max(float(volts[start:].sum() / share.sum()), 0))

        requested = sum((s * vials.volts.get(vial, 0) for vial, s in shares.items()), np.zeros(n))
        error = None
        if requested.max() > 0 and record.status in ("completed", "bad"):
            error = float(np.sqrt(np.mean((volts - requested)[start:stop] ** 2)) / requested.max())
        strength = {v: vials.tuners[v].strength() for v in shares if v in vials.tuners}
        if good and sent.tuning == "waveform" and error and error > self._settings.tolerance:
            faded = (f' Vial "{v}" has faded to {x:.0%}.' for v, x in strength.items() if x < 0.9)
            self.alarms.append(
                f"Trial {record.index} ({record.condition}) missed its waveform by {error:.1%} of "
                f"the peak.{''.join(faded)}"
            )
        per_ppm = self._v_per_ppm(sent.asked)
        return Proof(
            trial=record.index,
            condition=record.condition,
            requested=requested / (per_ppm or 1),
            delivered=volts / (per_ppm or 1),
            unit="ppm" if per_ppm else "V",
            odor_ticks=(start, stop),
            error=error,
            tuning=sent.tuning,
            key=sent.asked.key,
            lamp=meter.lamp.at((record.start_s + record.stop_s) / 2),
            strength=strength,
            drawn_scc=shaping.drawn_scc(sent.played, measured.starts, self._rig),
            anchor={"volts": dict(vials.volts), "reference_v": meter.lamp.reference_v},
        )

    def _v_per_ppm(self, program: Program) -> float | None:
        """None unless the whole session is in ppm."""
        own = (self._calibration.v_per_ppm(vial) for step in program.steps for vial in step.asked)
        return self._stored_v_per_ppm and next(filter(None, own), self._stored_v_per_ppm)

    def _for_acquisition(self, program: Program) -> Program:
        correction = None
        if (stored := self._stored_v_per_ppm) and (own := self._v_per_ppm(program)):
            lamp = self._meter.sensitivity(self._now_s, program.n_ticks)
            zero = (self._meter.zero_v - self._calibration.zero_v) / stored
            correction = zero, stored / (own * lamp)
        steps = [replace(step, asked={}) for step in program.steps]
        return replace(program, steps=steps, correction=correction, source=None)


def _extent(shares: dict[str, Array], n: int) -> tuple[int, int] | None:
    odor = np.flatnonzero(sum(shares.values(), np.zeros(n)) > _TRACE)
    return (int(odor[0]), int(odor[-1]) + 1) if len(odor) else None
