"""Tunes trials, with a tuner for each vial that a probe has identified."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery.compile import plumbing, shaping
from rigctl.delivery.compile.needs import Needs
from rigctl.delivery.compile.program import Program
from rigctl.delivery.interlocks import Interlocks
from rigctl.delivery.tuning.hammerstein import HammersteinModel
from rigctl.delivery.tuning.identify import UnrelatedError
from rigctl.delivery.tuning.tuner import Tuner
from rigctl.errors import InterlockError, RunError
from rigctl.model.base import TICK_HZ, ticks

from .levels import LevelReading
from .pid_correction import TAIL_TICKS
from .witnesses import DisagreementError, Witnesses

_MOST_SHAPING = 1.15  # times the flow that the vial's strength alone calls for
_FADE_IN_MIXTURE = 0.07
_SAMPLE_ERROR = 1.3
_SURELY_SAMPLED = 10  # times the PID's detection limit
_MARGIN_TICKS = 2500  # around a trial's odor, beyond which there is nothing to tune


@dataclass
class Sent:
    """A trial as it was asked for, and as it was played."""

    asked: Program
    played: Program
    tuning: Literal["waveform", "level", "none"] = "none"
    aims: dict[str, Array] = field(default_factory=dict)
    """The requests as they were smoothed."""


class Vials:
    def __init__(self, rig: Rig, needs: Needs, witnesses: Witnesses) -> None:
        self._rig, self._layout, self._needs = rig, Layout(rig), needs
        self._witnesses, self._volts = witnesses, witnesses.volts
        self.tuners: dict[str, Tuner] = {}
        self._leads: dict[str, int] = {}
        self._probed_strength: dict[str, float] = {}
        self._strength_alone: dict[str, float] = {}  # when a vial last played with no other

    def identify(self, vial: str, probe: Program, volts: Array, flow: float, time_s: float) -> None:
        """Fit a vial's model to its probe. Raises if that fails, disagrees, or falls short."""
        command = self._commanded(probe, vial)
        tuner = Tuner(command, self._until_cut(probe, volts), TICK_HZ, valved=True)
        response, level = tuner.response, 0.7 * command.max()
        if (found := response.steady(level) / level) <= 0:
            raise UnrelatedError("the PID fell")
        # Without a calibration, the vial's first state is taken for its nominal one.
        strength = found / self._volts.setdefault(vial, found)
        self._check_strength(vial, strength, level, flow, time_s)
        self._check_linearity(vial, response, command, time_s)
        self._needs.check_vial(self._rig, vial, strength, response.reach_hz, "In a probe just now")
        self._needs.settling.check(vial, response.lag_s, "A probe just now gave")
        self.tuners[vial], self._leads[vial] = tuner, ticks(response.rise_s(0.5))
        self._probed_strength[vial] = self._strength_alone[vial] = strength
        self._witnesses.see_vial(vial, strength)

    def tune(self, program: Program, lingering: Array) -> Sent:
        """Find the flows that give a trial. Raises if a vial has faded too far."""
        shares = shaping.asked(program) if shaping.is_tunable(program, self._rig) else {}
        if not (shares and shares.keys() <= self.tuners.keys()):
            return Sent(program, program)
        if shaping.is_shapeable(program, self._rig, self._layout):
            with suppress(InterlockError):  # if opening early breaks a rule, the level will do
                return self._shaped(program, shares, lingering)
        needed = {}
        for vial in shares:
            height = self.tuners[vial].height(self._commanded(program, vial))
            # A weak pulse may read as almost nothing, which must not send its flow far up.
            needed[vial] = min(self._volts[vial] / height, _MOST_SHAPING / self._strength(vial))
        factors = {vial: self._allowed_share(vial) * needed[vial] for vial in shares}
        played = shaping.scaled(program, factors, self._rig, self._layout)
        for vial in shares:
            raised = self._commanded(played, vial).sum() / self._commanded(program, vial).sum()
            self._check_reach(vial, program, raised / needed[vial])
        return Sent(program, played, "level")

    def forecast(self, sent: Sent) -> Array:
        """What the PID should read in a tuned trial, for a lamp at 1."""
        shares = shaping.asked(sent.asked)
        window, trace = _window(shares), np.zeros(sent.played.n_ticks)
        for vial in shares:
            command = self._commanded(sent.played, vial)[window]
            trace[window] += self.tuners[vial].forecast(command, sent.asked.key)
        if self._layout.final_valve is not None:
            delay = ticks(self.tuners[self.main_vial(sent)].response.rise_s(0.01))
            is_open = shaping.rows_of(sent.played)[:, self._layout.final_valve]
            trace *= np.pad(is_open, (delay, 0))[: len(trace)]
        return trace

    def main_vial(self, sent: Sent) -> str:
        """The vial that gives most of the PID's signal, which is all that a mixture tells about."""
        shares = shaping.asked(sent.asked)
        return max(shares, key=lambda vial: shares[vial].sum() * self._volts[vial])

    def shut_tick(self, sent: Sent) -> int:
        """When the main vial shuts for the last time."""
        return int(np.flatnonzero(self._commanded(sent.played, self.main_vial(sent)))[-1]) + 1

    def is_cut(self, sent: Sent) -> bool:
        """Whether a valve cuts this trial's odor in a way that its tuner knows nothing of."""
        if sent.tuning == "level":
            return True
        has_learnt = self.tuners[self.main_vial(sent)].has_learnt(sent.asked.key)
        return self._rig.final_valve is not None and not has_learnt

    def check_sample(self, vial: str, strength: float, share: float, time_s: float) -> None:
        """Raises if even a rough reading shows the vial to be far too strong for its probe."""
        most = self._witnesses.strength_range(vial)[1]
        if strength > most * (_SAMPLE_ERROR + 3 * self._flow_error(vial, share)):
            advice = self._witnesses.advice(vial, low=False, time_s=time_s)
            ratio = strength / self._witnesses.vials[vial].strength
            raise DisagreementError(
                f'In a weak sample, "{vial}" read {ratio:.2f} times the expected level. The run '
                f"has stopped before its probe. {advice}"
            )

    def check_silent_sample(self, vial: str, share: float, limit_v: float, time_s: float) -> None:
        """Raises if the sample should have shown. Whatever hid it may hide a strong vial too."""
        witnesses = self._witnesses
        expected_v = share * witnesses.volts[vial] * witnesses.vials[vial].strength
        if expected_v * (1 - 3 * self._flow_error(vial, share)) > _SURELY_SAMPLED * limit_v:
            raise DisagreementError(
                f'In a weak sample of "{vial}", no odor arrived at the PID. The run has stopped '
                f"before its probe. {witnesses.advice(vial, low=True, time_s=time_s)}"
            )

    def learn(self, sent: Sent, volts: Array, reading: LevelReading | None) -> None:
        """Update the tuners.

        `reading` is None unless the trial was completed and read as expected.
        """
        shares, key, main = shaping.asked(sent.asked), sent.asked.key, self.main_vial(sent)
        window = _window(shares)
        commands = {vial: self._commanded(sent.played, vial)[window] for vial in shares}
        others = [vial for vial in shares if reading is None or vial != main]
        for vial in others:
            self.tuners[vial].spend(commands[vial])
        if reading is None:
            return
        if sent.tuning == "level":
            self.tuners[main].learn_strength(commands[main], reading.ratio, reading.relative_sd)
        else:
            own = self._until_cut(sent.played, volts)[window]
            own = own - sum(self.tuners[vial].answer(commands[vial]) for vial in others)
            again = self._needs.repeats[key] > 1
            self.tuners[main].learn(commands[main], own, None if others else key, again=again)
        for vial in shares:
            self._witnesses.see_vial(vial, self._strength(vial))
        if not others:
            self._strength_alone[main] = self._strength(main)

    def to_probe_again(self, sent: Sent) -> list[str]:
        """A mixture's vials, once it has faded. Only a probe of each tells which of them did."""
        vials, main = sent.asked.vials, self.main_vial(sent)
        has_faded = self._strength(main) < (1 - _FADE_IN_MIXTURE) * self._strength_alone[main]
        return vials if has_faded else []

    def rescale(self, factors: dict[str, float]) -> None:
        for vial in factors.keys() & self.tuners.keys():
            self.tuners[vial].rescale(factors[vial])

    def tail(self, played: Program) -> Array:
        """The PID signal that a program will still give after it has ended."""
        tail = np.zeros(TAIL_TICKS)
        if self._rig.final_valve:
            return tail
        for vial in set(played.vials) & self.tuners.keys():
            command = np.pad(self._commanded(played, vial)[-TAIL_TICKS:], (0, TAIL_TICKS))
            tail += self.tuners[vial].answer(command)[-TAIL_TICKS:]
        return tail

    def _commanded(self, program: Program, vial: str) -> Array:
        return shaping.commanded(program, vial, self._rig, self._layout)

    def _until_cut(self, played: Program, volts: Array) -> Array:
        """NaN wherever a final valve has cut the odor off, which a tuner's model cannot do."""
        if self._layout.final_valve is None:
            return volts
        is_open = shaping.rows_of(played)[: len(volts), self._layout.final_valve] > 0
        return np.where(np.maximum.accumulate(is_open) & ~is_open, np.nan, volts)

    def _strength(self, vial: str) -> float:
        return self._probed_strength[vial] * self.tuners[vial].strength()

    def _allowed_share(self, vial: str) -> float:
        """How much of a request to aim at. Less than all, if more could be an overdose."""
        weakest = self._witnesses.weakest_to_make_up_for(vial)
        return min(self._strength(vial) / weakest, 1) if weakest else 1.0

    def _flow_error(self, vial: str, share: float) -> float:
        rig = self._rig
        return plumbing.flow_error_sccm(rig, rig.line_of(vial)) / (share * rig.total_sccm)

    def _check_strength(
        self, vial: str, strength: float, share: float, flow: float, time_s: float
    ) -> None:
        witnesses, tolerance = self._witnesses, self._rig.quality.odor_tolerance
        extra = math.hypot(tolerance, self._flow_error(vial, share)) - tolerance
        least, most = witnesses.strength_range(vial)
        if not least * (1 - extra) <= strength <= most * (1 + extra):
            ratio = strength / witnesses.vials[vial].strength
            advice = witnesses.advice(vial, low=strength < least, time_s=time_s)
            raise DisagreementError(
                f'In its probe, "{vial}" read {ratio:.2f} times the expected level. The odor flow '
                f"was {flow:.0%} of its setpoint. The run has stopped before the next trial. "
                + advice
            )

    def _check_linearity(
        self, vial: str, response: HammersteinModel, probe: Array, time_s: float
    ) -> None:
        tolerance = self._rig.quality.odor_tolerance
        top = float(probe.max())
        weakest_asked = self._needs.tuned[vial].least / self._needs.tuned[vial].most * top
        low = max(min(0.3 * top, weakest_asked), float(probe[probe > 0].min()))
        bend = (response.steady(low) / low) / (response.steady(top) / top)
        flow_error = 2 * (self._flow_error(vial, low) - self._flow_error(vial, top))
        # Tuning pivots on a middle level, so a bend puts the dose off by about half its size.
        allowed = tolerance if self._needs.v_per_ppm(self._rig) else 2.5 * tolerance
        # A leak also lowers the reference, which must not pass for a dim lamp.
        is_lamp_dim = self._witnesses.lamp.at(time_s) < 1 - tolerance / 2
        if bend > 1 + math.hypot(allowed, flow_error):
            advice = (
                "Likely causes: the PID saturates, in which case more flow would overdose, or the "
                "vial cannot keep up with high flows.\nLower the concentrations, or use a "
                "stronger vial at lower flows."
            )
        elif bend < 1 / (1 + math.hypot(tolerance if is_lamp_dim else 3 * tolerance, flow_error)):
            advice = (
                "Likely cause: a leak, or a controller that cannot hold such low flows.\nRun "
                "`rigctl commission leak flow-steps`, and tighten the fittings."
            )
        else:
            return
        raise DisagreementError(
            f'In its probe, low flows through "{vial}" read {bend:.2f} times what high ones '
            f"predict. The run has stopped before the next trial.\n{advice}"
        )

    def _check_reach(self, vial: str, program: Program, reached: float) -> None:
        """`reached` is the odor that the best command will give, over that asked for."""
        if reached >= 1 - self._rig.quality.odor_tolerance:
            return
        faded = f'"{vial}" reads {self._strength(vial):.0%} of its nominal headspace'
        if self._allowed_share(vial) < 1:
            raise DisagreementError(
                f"{faded}. Without a reference, that may be the PID's lamp, so the flows go no "
                "higher. The run has stopped before the next odor.\nRefill the vial, and continue "
                "with --resume. For long runs, give the PID a `reference` vial in the rig file."
            )
        raise RunError(
            f'{faded}, and could give only {reached:.0%} of "{program.condition}". The run has '
            "stopped before that trial.\nRefill the vial, and continue with --resume."
        )

    def _shaped(self, program: Program, shares: dict[str, Array], lingering: Array) -> Sent:
        rig, carrier = self._rig, shaping.odor_phases(program)[0].carrier
        aims = {vial: shaping.smoothed(share, program) for vial, share in shares.items()}
        window, commands = _window(shares), {}
        for vial, aim in aims.items():
            reach = plumbing.reach(rig, vial, carrier)
            may_shut = not rig.vials[vial].valve.by_message
            low, high = shaping.bounds(aim[window], self._leads[vial], reach, may_shut=may_shut)
            full = aim * self._volts[vial]
            wanted = self._allowed_share(vial) * full - lingering / len(aims)
            commands[vial] = np.zeros(len(aim))
            commands[vial][window] = self.tuners[vial].command(
                wanted[window], low, high, program.key
            )
            given = self.tuners[vial].forecast(commands[vial][window], program.key)
            given = given + lingering[window] / len(aims)
            self._check_reach(vial, program, float(given.sum() / full[window].sum()))
        played = shaping.shaped(program, commands, rig, self._layout)
        Interlocks(rig, self._layout).admit(shaping.rows_of(played), {})
        return Sent(program, played, "waveform", aims)


def _window(shares: dict[str, Array]) -> slice:
    odor = np.flatnonzero(np.sum(list(shares.values()), axis=0))
    return slice(max(odor[0] - _MARGIN_TICKS, 0), odor[-1] + _MARGIN_TICKS)
