"""What the PID should read in trials that are played with nominal flows.

No probe has shown how the tubing shapes them. So a trial's first play may lie anywhere between a
sticky odor's and a surging one's, and its later plays are compared with that first one.
"""

import math
from dataclasses import dataclass

import numpy as np

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery.compile.program import Program
from rigctl.delivery.compile.shaping import as_followed
from rigctl.delivery.pid.reading import BLOCK_TICKS, PidReading, read_pid
from rigctl.delivery.tuning.hammerstein import convolve
from rigctl.model.base import TICK_HZ

# Shares of the odor that the walls hold, and for how long: linalool's, in Barta et al. (2022).
_STICKY_WALLS = ((0.33, 0.088), (0.30, 0.68))
_MANIFOLD_LAG_S = 0.2
_VALVE_OPENING_TICKS = 12
_SURGE, _SURGE_S = 0.15, 0.4


@dataclass(frozen=True)
class Nominal:
    """One vial's part of a trial, in shares of its headspace."""

    area: float
    peak: float
    least_yield: float
    most_yield: float
    """The PID's area over the nominal one, through the slowest and the fastest likely path."""


def kind_of(program: Program, peak: float, layout: Layout) -> str:
    """A key for trials with the same valve timing, and levels within about twofold."""
    valves = []
    for step in program.steps:
        opened = [vial for vial, column in layout.vials.items() if step.rows[0, column]]
        if opened or step.exposes:
            valves.append((step.n_ticks, *opened, step.exposes))
    return repr((round(math.log2(peak)), valves))


def nominal(program: Program, vial: str, rig: Rig, layout: Layout) -> Nominal:
    rows = np.concatenate([s.render(0, s.n_ticks) for s in program.steps if not s.gated])
    is_open = rows[:, layout.vials[vial]] > 0
    share = layout.share(as_followed(rows, program, layout), rig.line_of(vial))
    to_animal = is_open if layout.final_valve is None else rows[:, layout.final_valve] > 0
    ideal = share * is_open * to_animal

    held = sum(
        part * _lagged(share * _opened_late(is_open), lag_s) for part, lag_s in _STICKY_WALLS
    )
    slow = held + (1 - sum(part for part, _ in _STICKY_WALLS)) * share * _opened_late(is_open)
    if layout.final_valve is not None:
        slow = _lagged(slow, _MANIFOLD_LAG_S) * _opened_late(to_animal)
    fast = ideal * (1 + _SURGE * np.exp(-_ticks_open(is_open) / (_SURGE_S * TICK_HZ)))

    area = float(ideal.sum())
    least = as_read(slow, program).area / area
    return Nominal(area, float(ideal.max()), least, float(fast.sum()) / area)


def as_read(trace: Array, program: Program) -> PidReading:
    """A predicted trace, measured as the real one will be. It leaves out the waits for a sniff."""
    lengths = [0 if step.gated else step.n_ticks for step in program.steps]
    start, stop = sum(lengths[: program.odor_steps[0]]), sum(lengths[: program.odor_steps[-1] + 1])
    baseline = np.concatenate([np.full(BLOCK_TICKS, trace[0] if start else 0.0), trace[:start]])
    return read_pid(baseline, trace[start:], stop - start)


def _lagged(values: Array, lag_s: float) -> Array:
    kernel = np.exp(-np.arange(round(8 * lag_s * TICK_HZ)) / (lag_s * TICK_HZ))
    return convolve(values, kernel / kernel.sum())


def _ticks_open(is_open: Array) -> Array:
    ticks = np.arange(len(is_open))
    return np.asarray(ticks - np.maximum.accumulate(np.where(is_open, -1, ticks)))


def _opened_late(is_open: Array) -> Array:
    return np.asarray(_ticks_open(is_open) > _VALVE_OPENING_TICKS)
