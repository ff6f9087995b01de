"""Moves between a compiled trial and whole-trial waveforms, in shares of the total flow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
from numpy import fft

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery.tuning.hammerstein import fast_length
from rigctl.model.base import TICK_HZ
from rigctl.model.protocol import Carrier, Component, Phase

from . import plumbing
from .program import VALVE_CLOSING_TICKS, Program, compile_trial

_FOLLOWED_TICKS = 10
_SHARPEST_HZ = 100
_SHORTEST_SHUT_TICKS = 250


def odor_phases(program: Program) -> list[Phase]:
    assert program.source
    return [phase for phase in program.source.phases if phase.odor and phase.duration_s]


def is_tunable(program: Program, rig: Rig) -> bool:
    """Whether it asks only for ppm, and at known times."""
    phases = odor_phases(program)
    return (
        bool(rig.pid and phases)
        and all(part.ppm is not None for phase in phases for part in phase.components)
        and not any(step.gated for step in program.steps)
    )


def is_shapeable(program: Program, rig: Rig, layout: Layout) -> bool:
    """Whether it asks for a waveform, and leaves its flows and valves to us."""
    assert program.source
    phases = odor_phases(program)
    vials = {vial for step in program.steps for vial in step.asked}
    lines = [rig.line_of(vial) for vial in vials]
    return (
        any(p.bandwidth_hz or np.asarray(c.ppm).size > 1 for p in phases for c in p.components)
        and len({phase.carrier for phase in phases}) == 1
        and len(set(lines)) == len(lines)
        and all(plumbing.is_fast(rig, vial) for vial in vials)
        and all(
            not (p.modulation or p.flows_sccm) and p.final_valve in (None, bool(p.odor))
            for p in program.source.phases
        )
        and not any(step.rows[:, layout.dilutor].any() for step in program.steps)
    )


def low_pass(frequencies: Array, bandwidth_hz: float | None) -> Array:
    """The gain of a second-order Butterworth filter, run forwards and backwards."""
    return np.asarray(1 / (1 + (frequencies / (bandwidth_hz or _SHARPEST_HZ)) ** 4))


def asked(program: Program, starts: Sequence[int] | None = None) -> dict[str, Array]:
    """The requested share by vial. `starts` holds each step's first tick, then the trial's end."""
    starts = starts or [0, *accumulate(step.n_ticks for step in program.steps)]
    shares: dict[str, Array] = {}
    for step, (start, stop) in zip(program.steps, pairwise(starts), strict=False):
        for vial, share in step.asked.items():
            shares.setdefault(vial, np.zeros(starts[-1]))[start:stop] = share[: stop - start]
    return shares


def smoothed(share: Array, program: Program) -> Array:
    limits = [phase.bandwidth_hz for phase in odor_phases(program) if phase.bandwidth_hz]
    size = fast_length(len(share) + 2 * TICK_HZ)
    gain = low_pass(fft.rfftfreq(size, 1 / TICK_HZ), min(limits, default=None))
    return np.asarray(np.maximum(fft.irfft(fft.rfft(share, size) * gain, size)[: len(share)], 0))


def rows_of(program: Program) -> Array:
    return np.concatenate([step.render(0, step.n_ticks) for step in program.steps])


def as_followed(rows: Array, program: Program, layout: Layout) -> Array:
    """No controller follows a modulation that changes every tick, so its flows are averaged.

    It matters because the mean of odor over carrier is more than the ratio of their means.
    """
    rows = rows.astype(np.float64)
    if program.source and any(phase.modulation for phase in program.source.phases):
        from scipy.ndimage import uniform_filter1d

        flows = slice(len(layout.flows))
        rows[:, flows] = uniform_filter1d(rows[:, flows], _FOLLOWED_TICKS, axis=0)
    return rows


def commanded(program: Program, vial: str, rig: Rig, layout: Layout) -> Array:
    """What an ideal rig would deliver."""
    rows = as_followed(rows_of(program), program, layout)
    share = layout.share(rows, rig.line_of(vial)) * rows[:, layout.vials[vial]]
    return share if layout.final_valve is None else share * rows[:, layout.final_valve]


def bounds(aim: Array, lead: int, reach: tuple[float, float], *, may_shut: bool) -> Array:
    """The least and the most command in each tick. Both are 0 while the vial is shut."""
    limits = np.zeros((2, len(aim)))
    wanted = np.flatnonzero(aim > min(reach[0], aim.max()) / 2)
    pauses = np.flatnonzero(np.diff(wanted) > (_SHORTEST_SHUT_TICKS if may_shut else np.inf))
    for stretch in np.split(np.maximum(wanted - lead, 0), pauses + 1):
        limits[:, stretch[0] : stretch[-1] + 1] = np.array(reach)[:, None]
        # The flow waits at its least, so that it is the controller that makes the rise.
        limits[1, stretch[0]] = reach[0] if stretch[0] else reach[1]
    return limits


def shaped(program: Program, commands: Mapping[str, Array], rig: Rig, layout: Layout) -> Program:
    """The trial with these commands in place of its own. A command of 0 shuts its vial."""
    rows, carrier, flowing = rows_of(program), odor_phases(program)[0].carrier, {}
    for vial, command in commands.items():
        is_open = rows[:, layout.vials[vial]] = command > 0
        flowing[vial] = np.where(is_open, command, plumbing.reach(rig, vial, carrier)[0])
        idle = plumbing.idle_share(rig, vial)
        flowing[vial][np.flatnonzero(is_open)[-1] + VALVE_CLOSING_TICKS :] = idle
    for name, sccm in plumbing.mix(rig, flowing, carrier).items():
        rows[:, layout.flows[name]] = np.clip(sccm, *rig.flow[name].limits_sccm)
    if layout.final_valve is not None:
        rows[:, layout.final_valve] = np.any([command > 0 for command in commands.values()], axis=0)
    parts = np.split(
        layout.with_followers(rows), list(accumulate(step.n_ticks for step in program.steps))
    )
    steps = [
        replace(
            step, key=step.digest(), rows=part if np.ptp(part, axis=0).any() else part[:1].copy()
        )
        for step, part in zip(program.steps, parts, strict=False)
    ]
    return replace(program, steps=steps)


def scaled(program: Program, factors: Mapping[str, float], rig: Rig, layout: Layout) -> Program:
    """The trial with each vial's concentrations multiplied, as far as the controllers reach."""
    assert program.source

    def times(part: Phase | Component, carrier: Carrier) -> Array:
        vial = plumbing.find_vial(rig, part.odor or "")
        ppm, factor = np.asarray(part.ppm, dtype=np.float64), factors.get(vial, 1.0)
        headspace = rig.vials[vial].headspace_ppm or 0
        low = headspace * plumbing.least_share(rig, vial, carrier)
        high = headspace * plumbing.reach(rig, vial, carrier)[1]
        return np.asarray(np.minimum(ppm * max(factor, min(low / ppm.max(), 1)), high))

    phases = [
        replace(
            phase,
            ppm=times(phase, phase.carrier),
            mixed_with=[replace(c, ppm=times(c, phase.carrier)) for c in phase.mixed_with],
        )
        if phase.odor and phase.duration_s
        else phase
        for phase in program.source.phases
    ]
    made = compile_trial(replace(program.source, phases=phases), program.planned, rig, layout)
    keys = iter([step.digest() for step in program.steps if step.use])
    return replace(made, steps=[replace(s, key=next(keys)) if s.use else s for s in made.steps])


def drawn_scc(program: Program, starts: Sequence[int], rig: Rig) -> dict[str, float]:
    """The gas that went through each vial, by the commands."""
    layout = Layout(rig)
    drawn: dict[str, float] = {}
    for step, (start, stop) in zip(program.steps, pairwise(starts), strict=False):
        for vial, column in layout.vials.items():
            if step.rows[:, column].any():
                rows = step.render(0, stop - start)
                sccm = rows[:, layout.flows[rig.line_of(vial)]] * rows[:, column]
                drawn[vial] = drawn.get(vial, 0) + float(sccm.sum(dtype=float)) / (60 * TICK_HZ)
    return drawn
