"""Compiles a trial into command rows. Acquisition plays these, and never sees protocol code."""

import json
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha1
from itertools import pairwise
from typing import Any, Literal

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery.pid.odor_check import Expectation, OdorVerdict
from rigctl.errors import InputError, suggest
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.protocol import Phase, Trial
from rigctl.model.results import plain

from . import plumbing

MAX_PHASE_S = 3600
# The pause that tells one trial's frames from the next one's.
CAMERA_REST_TICKS = 200
VALVE_CLOSING_TICKS = 50


@dataclass(frozen=True)
class Step:
    """A phase as command rows: one for each tick, or one that is held.

    A row has a column for each output of the rig, in the order of `Layout`. A step without a name
    is the rest of the phase before it.
    """

    name: str
    n_ticks: int
    rows: Array
    gated: bool = False
    use: Literal["fit", "test"] | None = None
    exposes: bool = False
    """Whether the stimulus reaches the animal."""
    clipped: float = 0.0
    """The share of its waveform that the flow limits cut off."""
    asked: dict[str, Array] = field(default_factory=dict)
    """By vial, the nominal share of the flow at the animal: one value, or one for each tick."""
    key: str | None = None
    """Of a tuned step: the digest of the step as it was asked for."""

    def digest(self) -> str:
        """A checksum that is equal for steps that command the same stimulus."""
        return self.key or f"{self.n_ticks}-{zlib.crc32(self.rows.tobytes()):08x}"

    def render(self, start: int, n: int) -> Array:
        return self.rows.repeat(n, axis=0) if len(self.rows) == 1 else self.rows[start : start + n]


@dataclass(frozen=True)
class Program:
    """A trial or a puff, compiled into steps that acquisition can play."""

    planned: int
    """Its number in the protocol's order, from 0. It is negative for a puff."""
    condition: str
    blank: bool
    params: dict[str, Any]
    steps: list[Step]
    odor_steps: list[int]
    """The steps in which the stimulus reaches the animal."""
    expected_ppm: float | None
    """The nominal peak concentration at the animal, where the rig file tells."""
    purpose: Literal["reference", "probe"] | None = None
    """Set if this is no trial, but a puff that the PID's calibration or the tuning needs."""
    correction: tuple[float, float] | None = None
    """From its start on: what to subtract from the calibrated PID, and then multiply it by."""
    expectation: Expectation | None = None
    """What the PID should read. With None, its tests are off."""
    source: Trial | None = None
    """What it was compiled from. This stays with the supervisor."""

    @cached_property
    def key(self) -> str:
        """A checksum that is equal for trials that command the same stimulus."""
        return sha1(" ".join(step.digest() for step in self.steps).encode()).hexdigest()[:16]

    @property
    def vials(self) -> list[str]:
        """The vials whose odor reaches the animal."""
        return list(dict.fromkeys(vial for step in self.steps for vial in step.asked))

    @property
    def n_ticks(self) -> int:
        """The trial's length in ticks, without the waits for a sniff."""
        return sum(step.n_ticks for step in self.steps if not step.gated)

    def for_acquisition(self) -> "Program":
        """A copy without the parts that only the supervisor needs."""
        return replace(self, steps=[replace(step, asked={}) for step in self.steps], source=None)


@dataclass(frozen=True)
class Measurement:
    """What the PID read in each tick of a trial, and the tick at which each step began."""

    pid: Array
    starts: list[int]
    verdict: OdorVerdict | None = None
    """None if the PID's tests were off, or the trial was cut short."""
    flow_ratio: float = 1.0
    """The odor lines' measured share of the flow, over the commanded one."""


def compile_trial(trial: Trial, planned: int, rig: Rig, layout: Layout) -> Program:
    """Turn a trial's phases into steps with nominal flows. Raises if the rig cannot play them."""
    if not isinstance(trial, Trial):
        raise InputError(f"trial {planned}: `trials` gave a {type(trial).__name__}, not a Trial.")
    place = f'trial {planned} ("{trial.condition}")'
    phases = [phase for phase in trial.phases if phase.duration_s != 0]
    if not phases:
        raise InputError(f"{place} has no phase with a duration.")
    steps: list[Step] = []
    upcoming = layout.idle
    for phase in reversed(phases):
        try:
            steps.insert(0, _step(phase, rig, layout, upcoming))
        except InputError as error:
            raise InputError(f'{place}, phase "{phase.name}": {error}') from None
        upcoming = steps[0].rows[0]
    _check_gates(place, steps, ticks(rig.daq.output_lead_s))
    steps = _with_flows_held(steps, layout)

    dark = 0
    for step in reversed(steps):
        if step.rows[0, layout.camera]:
            if dark < CAMERA_REST_TICKS:
                steps.append(Step("camera rest", CAMERA_REST_TICKS - dark, layout.idle[None]))
            break
        dark += 0 if step.gated else step.n_ticks
    try:
        params = json.loads(json.dumps(plain(dict(trial.params))))
    except TypeError as error:
        raise InputError(f"{place}: params cannot be stored. {error}.") from None
    exposed = [k for k, step in enumerate(steps) if step.exposes]
    peak = _peak_ppm([steps[k].rows for k in exposed], rig, layout)
    return Program(
        planned, str(trial.condition), trial.blank, params, steps, exposed, peak, source=trial
    )


def _with_flows_held(steps: list[Step], layout: Layout) -> list[Step]:
    """Delay each rise of a flow after a valve shuts, which would otherwise give a puff of odor."""
    held, flows, vials = [steps[0]], slice(len(layout.flows)), list(layout.vials.values())
    end = Step("end", 0, layout.idle[None])
    for before, step in pairwise([*steps, end]):
        last, rows = before.rows[-1], step.rows.copy()
        shuts = last[vials].any() and not rows[0, vials].any()
        if shuts and (last[flows] != rows[0, flows]).any() and not (step.gated or step.use):
            rows[0, flows] = last[flows]
            n = min(VALVE_CLOSING_TICKS, step.n_ticks or VALVE_CLOSING_TICKS)
            held.append(replace(step, n_ticks=n, rows=rows))
            step = replace(step, name="", n_ticks=step.n_ticks - n)
        if step.n_ticks > 0:
            held.append(step)
    return held


def _reaches_animal(phase: Phase) -> bool:
    return phase.odor is not None if phase.final_valve is None else phase.final_valve


def _step(phase: Phase, rig: Rig, layout: Layout, upcoming: Array) -> Step:
    _check_phase(phase, rig)
    rows = layout.idle[None].copy()
    exposes, clipped, shares = _reaches_animal(phase), 0.0, {}
    if phase.odor is None:
        # Flows settle on the next odor's first value before its vial opens.
        rows[0, : len(layout.flows)] = upcoming[: len(layout.flows)]
    else:
        shares = plumbing.requests(rig, phase)
        wanted, clipped = plumbing.flows(rig, shares, phase)
        rows = rows.repeat(max(len(values) for values in wanted.values()), axis=0)
        for name, values in wanted.items():
            rows[:, layout.flows[name]] = values
        rows[:, [layout.vials[vial] for vial in shares]] = 1
        if phase.modulation:
            shares = {vial: layout.share(rows, rig.line_of(vial)) for vial in shares}
    for name, sccm in phase.flows_sccm.items():
        if name not in layout.flows:
            raise InputError(f'the rig has no flow "{name}". {suggest(name, layout.flows)}')
        rows[:, layout.flows[name]] = sccm
    if layout.final_valve is not None:
        arms = phase.until and rig.final_valve and rig.final_valve.hardware_gate
        rows[:, layout.final_valve] = (
            upcoming[layout.final_valve] if arms else _reaches_animal(phase)
        )
    rows[:, layout.camera] = phase.camera
    layout.with_followers(rows)
    return Step(
        phase.name,
        ticks(phase.duration_s),
        rows,
        gated=phase.until is not None,
        use=phase.use,
        exposes=exposes,
        clipped=clipped,
        asked=shares if exposes else {},
    )


def _check_phase(phase: Phase, rig: Rig) -> None:
    if not 0.5 / TICK_HZ < phase.duration_s <= MAX_PHASE_S:
        raise InputError(f"it lasts {phase.duration_s:g} s, not 0.001 to {MAX_PHASE_S} s.")
    if phase.until not in (None, "exhalation"):
        raise InputError(f'until must be "exhalation" or None, not {phase.until!r}.')
    if phase.use not in (None, "fit", "test") or (phase.use and phase.until):
        raise InputError('use must be "fit", "test" or None, and None while waiting for a sniff.')
    if phase.carrier not in ("complementary", "fixed"):
        raise InputError(f'carrier must be "complementary" or "fixed", not {phase.carrier!r}.')
    if phase.odor is None and (
        phase.ppm is not None or phase.dilution is not None or phase.mixed_with
    ):
        raise InputError("it gives a concentration, but no odor.")
    if phase.bandwidth_hz is not None and not 0.1 <= phase.bandwidth_hz <= TICK_HZ / 2:
        raise InputError(f"bandwidth_hz is {phase.bandwidth_hz:g}, not 0.1 to {TICK_HZ / 2:g}.")
    if phase.camera and not rig.camera:
        raise InputError("it takes frames, but the rig has no [camera].")
    if phase.until and not rig.sensor("sniff"):
        raise InputError("it waits for an exhalation, but the rig has no sniff sensor.")
    if not rig.final_valve and (phase.until or _reaches_animal(phase) != bool(phase.odor)):
        raise InputError("it needs a final valve, but the rig has no [final_valve].")


def _check_gates(place: str, steps: list[Step], lead: int) -> None:
    """Refuse a waveform just after a sniff: clocked outputs are queued ahead, so cannot follow."""
    since_gate = lead
    for step in steps:
        if (len(step.rows) > 1 or step.use) and (step.gated or since_gate < lead):
            raise InputError(
                f'{place}, phase "{step.name}": a waveform must start at least daq.output_lead_s '
                f"({lead / TICK_HZ:g} s) after a wait for a sniff."
            )
        since_gate = 0 if step.gated else since_gate + step.n_ticks


def _peak_ppm(blocks: list[Array], rig: Rig, layout: Layout) -> float | None:
    peak = 0.0
    for rows in blocks:
        for name, column in layout.vials.items():
            if rows[0, column]:
                if (headspace := rig.vials[name].headspace_ppm) is None:
                    return None
                share = layout.share(rows, rig.line_of(name))
                peak = max(peak, float(share.max()) * headspace)
    return peak
