"""Walks through a whole protocol before it runs, and refuses what the rig cannot do."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil

import numpy as np

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.errors import InputError, InterlockError
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.protocol import MAX_DURATION_S, MAX_TRIALS, Protocol, Trial

from .compile import puffs
from .compile.calibration import Calibration
from .compile.needs import Needs
from .compile.program import MAX_PHASE_S, Program, Step, compile_trial
from .dose.cautions import cautions
from .dose.witnesses import HIGHEST_UNCONFIRMED_RAISE
from .interlocks import Interlocks

LEAD_IN_S = 1.0  # of clean air before the first trial
_USUAL_SNIFF_WAIT_S = 0.3


@dataclass(frozen=True)
class Plan:
    order: tuple[str, ...]
    """Each trial's condition."""
    duration_s: float
    disk_bytes: int
    """Before compression."""
    clipped: float
    """The largest share of any waveform that lies beyond the flow limits."""
    needs: Needs
    delivery: str
    """How far the concentrations can be trusted."""
    cautions: tuple[str, ...]
    """Failed or old commissioning, and the trials that the PID cannot check."""
    digests: tuple[str, ...]
    """Of each trial, by all that it asks for."""

    @property
    def n_trials(self) -> int:
        return len(self.order)

    @property
    def conditions(self) -> dict[str, int]:
        """The number of trials of each condition."""
        return dict(Counter(self.order))

    def describe(self) -> list[str]:
        counts = [f"{n} x {name}" for name, n in sorted(self.conditions.items())]
        minutes, seconds = divmod(round(self.duration_s), 60)
        size, unit = (1e9, "GB") if self.disk_bytes >= 1e9 else (1e6, "MB")
        if len(counts) > 12:
            counts[12:] = ["..."]
        lines = [
            f"Trials:   {self.n_trials} ({', '.join(counts)})",
            f"Duration: {minutes} min {seconds} s",
            f"Disk:     {self.disk_bytes / size:.1f} {unit} before compression",
        ]
        if self.delivery:
            lines.append(f"Odor:     {self.delivery}")
        if self.clipped:
            lines.append(f"Clipped:  up to {self.clipped:.1%} of a waveform, at the flow limits")
        return lines + [f"Caution:  {text}" for text in self.cautions]


def programs(protocol: Protocol, rig: Rig, seed: int, max_trials: int | None) -> Iterator[Program]:
    layout = Layout(rig)
    for planned, trial in enumerate(trials_of(protocol, seed, max_trials)):
        yield compile_trial(trial, planned, rig, layout)


def check(protocol: Protocol, rig: Rig, seed: int, max_trials: int | None = None) -> Plan:
    _check_length(trials_of(protocol, seed, max_trials))
    layout = Layout(rig)
    interlocks = Interlocks(rig, layout)
    order, needs = [], Needs(protocol.delivery.tuning, protocol.delivery.reference)
    digests = []
    duration_s, imaging_s, clipped = LEAD_IN_S, 0.0, 0.0
    for program in programs(protocol, rig, seed, max_trials):
        assert program.source
        order.append(program.condition)
        digests.append(program.source.digest())
        needs.add(program, rig, layout)
        try:
            _admit(program, interlocks, ticks(rig.daq.output_lead_s), layout.idle)
        except InterlockError as error:
            raise InputError(f'trial {program.planned} ("{program.condition}"): {error}') from None
        for step in program.steps:
            seconds = usual_ticks(step) / TICK_HZ
            duration_s += seconds
            imaging_s += seconds * float(step.rows[0, layout.camera])
            clipped = max(clipped, step.clipped)
    if not order:
        raise InputError("The protocol has no trials.")
    needs.leave_out_faint(rig)
    needs.check(rig)
    if needs.rests_on_pid(rig):  # each trial then waits for the one before
        duration_s += len(order) * rig.daq.output_lead_s
    extra = []
    for vial, need in needs.tuned.items():
        extra.append(puffs.probe_trial(rig, vial, need))
        if Calibration(rig).full_volts(vial):
            extra.append(puffs.sample_trial(rig, vial, need))
    if needs.tracks_lamp(rig):
        each_s = duration_s / len(order)
        trials_apart = ceil(protocol.delivery.reference_every_s / each_s)
        n_references = ceil(len(order) / trials_apart)
        for probe in extra:  # another may fall due during each
            if (
                sum(phase.duration_s for phase in probe.phases)
                > protocol.delivery.reference_every_s
            ):
                n_references += 1
        extra += [puffs.reference_trial(rig)] * n_references
    duration_s += sum(phase.duration_s for trial in extra for phase in trial.phases)
    disk = disk_need(rig, duration_s, imaging_s)
    delivery, said = _delivery(rig, needs), tuple(cautions(rig, needs))
    return Plan(tuple(order), duration_s, disk, clipped, needs, delivery, said, tuple(digests))


def trials_of(protocol: Protocol, seed: int, max_trials: int | None) -> Iterator[Trial]:
    return islice(protocol.remaining(np.random.default_rng(seed)), max_trials)


def _check_length(trials: Iterator[Trial]) -> None:
    """Refuse too long a protocol before its trials are compiled, which takes far longer."""
    duration_s = 0.0
    for n, trial in enumerate(trials):
        for phase in trial.phases if isinstance(trial, Trial) else ():
            duration_s += min(phase.duration_s, _USUAL_SNIFF_WAIT_S if phase.until else MAX_PHASE_S)
        if n >= MAX_TRIALS or duration_s > MAX_DURATION_S:
            raise InputError(
                f"The protocol runs past the limit of {MAX_TRIALS} trials or 24 hours. Are its "
                "times in seconds?"
            )


def _delivery(rig: Rig, needs: Needs) -> str:
    if not (rig.pid and needs.odorous):
        return ""
    in_ppm = needs.v_per_ppm(rig)
    parts = ["tuned against the PID, after a 3 s probe" if needs.tuned else "nominal flows"]
    parts.append("recorded in ppm" if in_ppm else "recorded in volts, so ppm are nominal")
    if needs.tracks_lamp(rig):
        parts.append(f"puffs of {rig.reference} track the lamp")
    elif needs.tuned:
        parts.append(f"with no reference, flows go up {HIGHEST_UNCONFIRMED_RAISE:g} times at most")
    return "; ".join(parts)


def usual_ticks(step: Step) -> int:
    return min(step.n_ticks, ticks(_USUAL_SNIFF_WAIT_S)) if step.gated else step.n_ticks


def disk_need(rig: Rig, duration_s: float, imaging_s: float) -> int:
    inputs = len(rig.sensors) + bool(rig.final_valve) + bool(rig.camera)
    inputs += sum(flow.measured_by_daq for flow in rig.flow.values())
    columns = len(Layout(rig).idle) + len(rig.flow)
    need = duration_s * (2 * inputs * rig.daq.rate_hz + 4 * columns * TICK_HZ)
    if rig.camera and rig.camera.shape_px:
        need += imaging_s * rig.camera.rate_hz * 2 * int(np.prod(rig.camera.shape_px))
    return round(need)


def _admit(program: Program, interlocks: Interlocks, lead: int, idle: Array) -> None:
    for step in program.steps:
        # A wait is taken at its longest, which is what the on-times must allow for.
        held = step.n_ticks + step.gated * lead if len(step.rows) == 1 else 1
        interlocks.admit(step.rows, {}, held=held)
    interlocks.admit(idle[None], {}, held=0)
