"""Sees a protocol's odor delivered: it tunes each trial, tracks the lamp, and gives proof."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.errors import InputError, InterlockError
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.events import Puff, TrialRecord
from rigctl.model.proof import Proof
from rigctl.model.protocol import DeliverySettings

from . import plumbing, puffs, shaping
from .calibration import Calibration
from .identify import UnrelatedError
from .interlocks import Interlocks
from .lamp import Lamp
from .needs import Needs
from .program import Measurement, Program
from .tuning import Tuner

_TAIL_TICKS = 6000
_MARGIN_TICKS = 2500  # around a trial's odor, beyond which there is nothing to tune


@dataclass
class _Sent:
    """A trial as it was asked for, and as it was played."""

    asked: Program
    played: Program
    tuning: Literal["waveform", "level", "none"] = "none"
    aims: dict[str, Array] = field(default_factory=dict)


class Courier:
    """Works in volts, less the PID's zero and over its lamp's sensitivity."""

    def __init__(
        self, rig: Rig, settings: DeliverySettings, needs: Needs, anchor: dict[str, Any]
    ) -> None:
        """`anchor` comes from the last proof of a session that is being resumed."""
        self._rig, self._layout, self._settings, self._needs = rig, Layout(rig), settings, needs
        self.calibration = Calibration(rig)
        self.v_per_ppm = self.calibration.scale(list(needs.odorous), mixed=needs.mixed)
        self._volts: dict[str, float] = dict(anchor.get("volts", {}))  # of a share of 1
        for vial in needs.odorous:
            if (v := self.calibration.v_per_ppm(vial)) and (ppm := rig.vials[vial].headspace_ppm):
                self._volts[vial] = v * ppm
        self._lamp = Lamp(self.calibration.reference_v or anchor.get("reference_v"))
        self._tuners: dict[str, Tuner] = {}
        self._leads: dict[str, int] = {}
        self._unprobed = list(needs.tuned)
        self._zero_v, self._now_s, self._reference_due_s = self.calibration.zero_v, 0.0, 0.0
        self._tail, self._tail_from_s = np.zeros(0), 0.0
        self._sent: dict[int, _Sent] = {}
        self._puff: Program | None = None
        self.alarms: list[str] = []

    @property
    def puffing(self) -> bool:
        return self._puff is not None

    @property
    def learning(self) -> bool:
        """Whether each trial must end before the next can be made."""
        return bool(self._tuners)

    def puff(self) -> Program | None:
        """What has to go before the next trial, if anything."""
        rig = self._rig
        if puffs.tracks_lamp(rig, self._needs) and self._now_s >= self._reference_due_s:
            self._puff = puffs.program(puffs.reference_trial(rig), "reference", rig)
        elif self._unprobed:
            trial = puffs.probe_trial(rig, vial := self._unprobed[0], self._needs.tuned[vial])
            self._puff = puffs.program(trial, "probe", rig)
        return self._puff and self._for_acquisition(self._puff)

    def drop_puff(self) -> None:
        self._puff = None

    def take_puff(self, puff: Puff, measured: Measurement) -> None:
        """Raises if the probe shows that the protocol is out of reach."""
        program, self._puff, self._now_s = self._puff, None, puff.stop_s
        if not program or measured.starts[-1] < program.n_ticks:  # it was cut short
            return
        clean = measured.pid - self._lingering(puff.start_s, len(measured.pid))
        self._zero_v = puffs.zero(clean, ticks(puffs.BEFORE_S)) or self._zero_v
        problem = "; ".join(puff.problems)
        if puff.purpose == "probe":
            self._take_probe(self._unprobed.pop(0), program, clean, problem)
            return
        self._reference_due_s = puff.stop_s + self._settings.reference_every_s
        if problem:
            self.alarms.append(f"The lamp cannot be tracked: in the reference puff, {problem}.")
        elif alarm := self._lamp.see(puffs.reference_volts(clean), puff.start_s + 1):
            self.alarms.append(alarm)

    def prepare(self, program: Program) -> Program:
        sent = _Sent(program, program)
        shares = shaping.asked(program) if program.key in self._needs.repeats else {}
        if shares and shares.keys() <= self._tuners.keys():
            try:
                if shaping.is_shapeable(program, self._rig, self._layout):
                    sent = self._shaped(program, shares)
            except InterlockError:
                pass  # opening early would break a rule, so only the level is tuned
            if sent.tuning == "none":
                sent = self._levelled(program, shares)
        self._sent[program.planned] = sent
        return self._for_acquisition(sent.played)

    def take_trial(self, record: TrialRecord, measured: Measurement) -> Proof:
        sent, self._now_s = self._sent.pop(record.planned), record.stop_s
        shares = shaping.asked(sent.asked, measured.starts)
        n = len(measured.pid)
        shares |= {vial: aim[:n] for vial, aim in sent.aims.items()}
        odor = np.flatnonzero(sum(shaping.asked(sent.asked, measured.starts).values(), np.zeros(n)))
        span = (int(odor[0]), int(odor[-1]) + 1) if len(odor) else (0, n)
        begun = np.flatnonzero(sum(shares.values(), np.zeros(n)) > 1e-5)
        lingering = self._lingering(record.start_s, n)
        self._zero_v = (
            puffs.zero(measured.pid - lingering, min([*begun[:1], span[0]]) or n) or self._zero_v
        )
        lamp = self._lamp.at(record.start_s + sum(span) / 2 / TICK_HZ)
        volts = (measured.pid - self._zero_v) / (lamp or 1)
        good = record.status == "completed"
        if sent.tuning != "none":
            self._learn(sent, volts - lingering / (lamp or 1) if good else None)
        elif good and len(shares) == 1 and len(odor) and not shares.keys() & self._volts.keys():
            ((vial, share),) = shares.items()  # its first trial sets its scale
            self._volts[vial] = max(float(volts[span[0] :].sum() / share.sum()), 0)

        requested = sum((s * self._volts.get(v, 0) for v, s in shares.items()), np.zeros(n))
        error, peak = None, requested.max()
        if peak * (1 if shares.keys() <= self._needs.odorous.keys() else 0) > 0:
            error = float(np.sqrt(np.mean((volts - requested)[slice(*span)] ** 2)) / peak)
        if good and sent.tuning == "waveform" and (error or 0) > self._settings.tolerance:
            self._missed(record, error or 0, list(shares))
        per_ppm = self._v_per_ppm(sent.asked)
        return Proof(
            trial=record.index,
            condition=record.condition,
            requested=requested / (per_ppm or 1),
            delivered=volts / (per_ppm or 1),
            unit="ppm" if per_ppm else "V",
            odor_ticks=span,
            error=error,
            tuning=sent.tuning,
            key=sent.asked.key,
            lamp=lamp,
            strength={v: self._tuners[v].strength() for v in shares if v in self._tuners},
            drawn_scc=shaping.drawn_scc(sent.played, measured.starts, self._rig, self._layout),
            anchor={"volts": dict(self._volts), "reference_v": self._lamp.reference_v},
        )

    def _take_probe(self, vial: str, program: Program, clean: Array, problem: str) -> None:
        command = shaping.commanded(program, vial, self._rig, self._layout)
        volts = (clean - self._zero_v) / (self._lamp.at(self._now_s) or 1)
        try:
            if problem:
                raise UnrelatedError(problem)
            tuner = Tuner(command, volts, TICK_HZ, valved=True)
        except UnrelatedError as error:
            self.alarms.append(f'"{vial}" will not be tuned: in its probe, {error}.')
            return
        response, level = tuner.response, 0.7 * command.max()
        if response.steady(level) <= 0:
            self.alarms.append(f'"{vial}" will not be tuned: the PID falls when it opens.')
            return
        # Without a calibration, the vial's first state is taken for its nominal one.
        nominal = self._volts.setdefault(vial, response.steady(level) / level)
        strength = response.steady(level) / level / nominal
        self._needs.check_vial(self._rig, vial, strength, response.reach_hz, "In a probe just now")
        self._tuners[vial], self._leads[vial] = tuner, ticks(response.rise_s(0.5))
        self._leave_tail({vial: command})

    def _leave_tail(self, commands: dict[str, Array]) -> None:
        """Odor that is still leaving the walls would pass for a change of the PID's zero."""
        self._tail = self._lingering(self._now_s, _TAIL_TICKS)
        self._tail_from_s, lamp = self._now_s, self._lamp.at(self._now_s) or 1
        for vial, command in commands.items():
            tuner = self._tuners[vial]
            answer = tuner.response.predict(np.pad(command[-_TAIL_TICKS:], (0, _TAIL_TICKS)))
            self._tail += answer[-_TAIL_TICKS:] * tuner.strength() * lamp

    def _lingering(self, start_s: float, n: int) -> Array:
        left = self._tail[ticks(start_s - self._tail_from_s) :][:n]
        return np.pad(left, (0, n - len(left)))

    def _shaped(self, program: Program, shares: dict[str, Array]) -> _Sent:
        rig, carrier = self._rig, shaping.odor_phases(program)[0].carrier
        aims = {vial: shaping.smoothed(share, program) for vial, share in shares.items()}
        window, commands = _window(shares), {}
        for vial, aim in aims.items():
            reach = plumbing.reach(rig, vial, carrier)
            may_shut = not rig.vials[vial].valve.by_message
            low, high = shaping.bounds(aim[window], self._leads[vial], reach, may_shut=may_shut)
            start_s = self._now_s + rig.daq.output_lead_s
            wanted = aim * self._volts[vial] - self._lingering(start_s, len(aim)) / len(aims)
            commands[vial] = np.zeros(len(aim))
            commands[vial][window] = self._tuners[vial].command(
                wanted[window], low, high, program.key
            )
        played = shaping.shaped(program, commands, rig, self._layout)
        Interlocks(rig, self._layout).admit(shaping.rows_of(played), {})
        return _Sent(program, played, "waveform", aims)

    def _levelled(self, program: Program, shares: dict[str, Array]) -> _Sent:
        """Square pulses, each vial's at the mean height that was asked of it."""
        factors = {}
        for vial, share in shares.items():
            command = shaping.commanded(program, vial, self._rig, self._layout)
            given = self._tuners[vial].amount(command)
            factors[vial] = float(share.sum() * self._volts[vial] / given)
        try:
            return _Sent(
                program, shaping.scaled(program, factors, self._rig, self._layout), "level"
            )
        except InputError as error:
            self.alarms.append(f"A trial goes untuned: {error}")
            return _Sent(program, program)

    def _learn(self, sent: _Sent, volts: Array | None) -> None:
        shares = shaping.asked(sent.asked)
        window = _window(shares)
        whole = {v: shaping.commanded(sent.played, v, self._rig, self._layout) for v in shares}
        commands = {vial: command[window] for vial, command in whole.items()}
        # The PID cannot tell odors apart, so a mixture teaches only its strongest one's level.
        main = max(shares, key=lambda vial: shares[vial].sum() * self._volts[vial])
        for vial, command in commands.items():
            if volts is None or vial != main:
                self._tuners[vial].spend(command)
        if volts is not None:
            own = np.pad(volts, (0, 100), "edge")[window][: len(commands[main])].copy()
            for vial in shares.keys() - {main}:
                tuner = self._tuners[vial]
                own -= tuner.response.predict(commands[vial]) * tuner.strength()
            tuner, key = self._tuners[main], sent.asked.key
            again = self._needs.repeats[key] > 1
            if sent.tuning == "level":
                tuner.learn_amount(commands[main], own, key, again=again)
            else:
                tuner.learn(commands[main], own, key if len(shares) == 1 else None, again=again)
            self._leave_tail(whole)

    def _missed(self, record: TrialRecord, error: float, vials: list[str]) -> None:
        weakest = min(vials, key=lambda vial: self._tuners[vial].strength())
        left = self._tuners[weakest].strength()
        hint = f' Vial "{weakest}" has faded to {left:.0%}.' if left < 0.9 else ""
        self.alarms.append(
            f"Trial {record.index} ({record.condition}) missed its waveform by {error:.1%} of the "
            f"peak.{hint}"
        )

    def _v_per_ppm(self, program: Program) -> float | None:
        vials = [vial for step in program.steps for vial in step.asked]
        own = (self.calibration.v_per_ppm(vial) for vial in vials)
        return self.v_per_ppm and next(filter(None, own), self.v_per_ppm)

    def _for_acquisition(self, program: Program) -> Program:
        correction = None
        if (stored := self.v_per_ppm) and (own := self._v_per_ppm(program)):
            lamp = self._lamp.at(self._now_s + program.n_ticks / 2 / TICK_HZ) or 1
            correction = (self._zero_v - self.calibration.zero_v) / stored, stored / (own * lamp)
        steps = [replace(step, asked={}) for step in program.steps]
        return replace(program, steps=steps, correction=correction, source=None)


def _window(shares: dict[str, Array]) -> slice:
    odor = np.flatnonzero(np.sum(list(shares.values()), axis=0))
    return slice(max(odor[0] - _MARGIN_TICKS, 0), odor[-1] + _MARGIN_TICKS)
