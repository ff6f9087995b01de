"""Tunes trials, with a tuner for each vial that a probe has identified."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.errors import InterlockError
from rigctl.model.base import TICK_HZ, ticks

from . import plumbing, shaping
from .identify import UnrelatedError
from .interlocks import Interlocks
from .meter import TAIL_TICKS
from .needs import Needs
from .program import Program
from .tuning import Tuner

_MARGIN_TICKS = 2500  # around a trial's odor, beyond which there is nothing to tune
_WEAK = 0.5


@dataclass
class Sent:
    """A trial as it was asked for, and as it was played."""

    asked: Program
    played: Program
    tuning: Literal["waveform", "level", "none"] = "none"
    aims: dict[str, Array] = field(default_factory=dict)
    """The requests as they were smoothed."""


class Vials:
    def __init__(self, rig: Rig, needs: Needs, volts: dict[str, float], alarms: list[str]) -> None:
        self._alarms = alarms
        self._rig, self._layout, self._needs = rig, Layout(rig), needs
        self.volts = volts
        """By vial, what the PID should read for a nominal share of 1."""
        self.tuners: dict[str, Tuner] = {}
        self._leads: dict[str, int] = {}

    def identify(self, vial: str, probe: Program, volts: Array) -> None:
        """Raises if the probe tells nothing, or shows that the protocol is out of reach."""
        command = self._commanded(probe, vial)
        tuner = Tuner(command, volts, TICK_HZ, valved=True)
        response, level = tuner.response, 0.7 * command.max()
        if (found := response.steady(level) / level) <= 0:
            raise UnrelatedError("the PID fell")
        # Without a calibration, the vial's first state is taken for its nominal one.
        strength = found / self.volts.setdefault(vial, found)
        self._needs.check_vial(self._rig, vial, strength, response.reach_hz, "In a probe just now")
        self._needs.settling.check(vial, response.lag_s, "A probe just now gave")
        if strength < _WEAK:
            self._alarms.append(
                f'"{vial}" reads {strength:.0%} of its headspace_ppm, so its flows go up '
                f"{1 / strength:.1f} times. If the vial is not that weak, stop, and check the PID."
            )
        self.tuners[vial], self._leads[vial] = tuner, ticks(response.rise_s(0.5))

    def tune(self, program: Program, lingering: Array) -> Sent:
        shares = shaping.asked(program) if shaping.is_tunable(program, self._rig) else {}
        if not (shares and shares.keys() <= self.tuners.keys()):
            return Sent(program, program)
        if shaping.is_shapeable(program, self._rig, self._layout):
            with suppress(InterlockError):  # if opening early breaks a rule, the level will do
                return self._shaped(program, shares, lingering)
        factors = {
            vial: self.volts[vial] / self.tuners[vial].height(self._commanded(program, vial))
            for vial in shares
        }
        return Sent(program, shaping.scaled(program, factors, self._rig, self._layout), "level")

    def learn(self, sent: Sent, volts: Array | None) -> None:
        """`volts` is None if the trial was not a good one."""
        shares, key = shaping.asked(sent.asked), sent.asked.key
        window = _window(shares)
        commands = {vial: self._commanded(sent.played, vial)[window] for vial in shares}
        # The PID cannot tell odors apart, so a mixture teaches only its strongest one's level.
        main = max(shares, key=lambda vial: shares[vial].sum() * self.volts[vial])
        others = [vial for vial in shares if volts is None or vial != main]
        for vial in others:
            self.tuners[vial].spend(commands[vial])
        if volts is None:
            return
        own = volts[window] - sum(self.tuners[vial].answer(commands[vial]) for vial in others)
        tuner, again = self.tuners[main], self._needs.repeats[key] > 1
        was_steady = tuner.jump is None
        if sent.tuning == "level":
            tuner.learn_level(commands[main], own, key, again=again)
        else:
            tuner.learn(commands[main], own, None if others else key, again=again)
        if was_steady and (jump := tuner.jump) is not None:
            self._alarms.append(
                f'"{main}" suddenly reads {jump:.0%} of what it did, so its flows are '
                f"{'lowered' if 1 < jump < 2 else 'no longer refined'}. Check the vial, and the "
                "PID's inlet and gain switch."
            )

    def tail(self, played: Program) -> Array:
        """What a program that has just ended will go on giving."""
        tail = np.zeros(TAIL_TICKS)
        for vial in {vial for step in played.steps for vial in step.asked} & self.tuners.keys():
            command = np.pad(self._commanded(played, vial)[-TAIL_TICKS:], (0, TAIL_TICKS))
            tail += self.tuners[vial].answer(command)[-TAIL_TICKS:]
        return tail

    def _commanded(self, program: Program, vial: str) -> Array:
        return shaping.commanded(program, vial, self._rig, self._layout)

    def _shaped(self, program: Program, shares: dict[str, Array], lingering: Array) -> Sent:
        rig, carrier = self._rig, shaping.odor_phases(program)[0].carrier
        aims = {vial: shaping.smoothed(share, program) for vial, share in shares.items()}
        window, commands = _window(shares), {}
        for vial, aim in aims.items():
            reach = plumbing.reach(rig, vial, carrier)
            may_shut = not rig.vials[vial].valve.by_message
            low, high = shaping.bounds(aim[window], self._leads[vial], reach, may_shut=may_shut)
            wanted = aim * self.volts[vial] - lingering / len(aims)
            commands[vial] = np.zeros(len(aim))
            commands[vial][window] = self.tuners[vial].command(
                wanted[window], low, high, program.key
            )
        played = shaping.shaped(program, commands, rig, self._layout)
        Interlocks(rig, self._layout).admit(shaping.rows_of(played), {})
        return Sent(program, played, "waveform", aims)


def _window(shares: dict[str, Array]) -> slice:
    odor = np.flatnonzero(np.sum(list(shares.values()), axis=0))
    return slice(max(odor[0] - _MARGIN_TICKS, 0), odor[-1] + _MARGIN_TICKS)
