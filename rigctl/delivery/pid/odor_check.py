"""Compares what the PID read in a trial with what it should have. Acquisition calls this."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigctl.core.arrays import Array

from .reading import BLOCK_TICKS, PidReading, read_pid

EARLY_ODOR = "odor came before the valve opened"
LATE_ODOR = "the odor did not stop"
SURELY_SEEN = 2  # times the detection limit
_STUCK_VALVE = "A valve may be stuck open."
MEASURABLE = 5  # times the detection limit, from which noise is small beside the tolerance
_HIGHEST_PEAK = 2  # times the expected one
_WASHOUT_TICKS = 500
_STRETCH_TICKS, _TIMING_TICKS, _WORST_STRETCH = 100, 20, 0.2


@dataclass(frozen=True)
class Level:
    """How much odor a trial should show. `low` and `high` bound the reading, over `area`."""

    area: float
    peak_v: float
    low: float
    high: float
    if_low: str
    if_high: str
    """The other readings, the likely causes and the way out."""
    trace: Array | None = None
    """The forecast until the vial shuts, over the PID's zero, if it is close enough to compare."""


@dataclass(frozen=True)
class Expectation:
    peak_v: float
    """The rise that the odor should at least give; infinite if nothing tells, and 0 for a blank."""
    level: Level | None = None
    stop_if_missing: bool = False
    """Whether a missing odor ends the run. Otherwise the trial is only tried again."""


@dataclass(frozen=True)
class OdorVerdict:
    reading: PidReading
    problem: str | None = None
    stop_advice: str | None = None
    """Set if the run must end before the next odor."""
    level: float | None = None
    """The reading over the expected one, if the two could be compared."""

    @property
    def is_measurable(self) -> bool:
        return self.reading.peak_v >= MEASURABLE * self.reading.detection_limit_v

    @property
    def disagrees(self) -> bool:
        return bool(self.stop_advice) and self.problem not in (EARLY_ODOR, LATE_ODOR)


def check_odor(
    name: str, volts: Array, before: Array, odor: slice, expected: Expectation, count_v: float
) -> OdorVerdict:
    """Judge a trial's PID trace `volts`, with a mean for each tick. `before` led up to it."""
    baseline = np.concatenate([before, volts[: odor.start]])
    reading = read_pid(baseline, volts[odor.start :], odor.stop - odor.start, count_v)
    limit_v, level = reading.detection_limit_v, expected.level
    rest_v = float(baseline[-BLOCK_TICKS:].mean())

    if odor.start >= BLOCK_TICKS:
        rise_before_v = rest_v - float(volts[:BLOCK_TICKS].mean())
        if rise_before_v > max(3 * limit_v, reading.peak_v):
            return OdorVerdict(reading, EARLY_ODOR, _STUCK_VALVE)
    if not reading.shows_odor:
        if expected.peak_v < SURELY_SEEN * limit_v:
            return OdorVerdict(reading)
        is_flat = volts.std() < 1.5 * count_v
        problem = f"{name} was flat" if is_flat else f"no odor arrived at {name}"
        advice = level.if_low if level and expected.stop_if_missing else None
        return OdorVerdict(reading, problem, advice)
    if _goes_on(volts[odor.stop + _WASHOUT_TICKS // 2 :] - rest_v, reading):
        return OdorVerdict(reading, LATE_ODOR, _STUCK_VALVE)
    if level is None:
        return OdorVerdict(reading)
    verdict = _compare(name, reading, level)
    if verdict.problem is None and level.trace is not None:
        clean_air = slice(max(odor.start - _STRETCH_TICKS, 1))  # the vial may open early
        zero_v = np.median(volts[clean_air] - level.trace[clean_air])
        if share := _worst_stretch(volts - zero_v, level.trace, limit_v):
            problem = f"{name} read {share:.2f} times the expected level for a while"
            return OdorVerdict(reading, problem, level=verdict.level)
    return verdict


def _worst_stretch(measured: Array, forecast: Array, limit_v: float) -> float | None:
    """The reading over the forecast in a stretch that is far off, as in a draught; else None."""
    n = min(len(measured), len(forecast))
    window = np.full(_STRETCH_TICKS, 1 / _STRETCH_TICKS)
    got, wanted = (np.convolve(values[:n], window, "same") for values in (measured, forecast))
    # A small error in timing is a large one on a steep edge.
    near = sliding_window_view(np.pad(wanted, _TIMING_TICKS, "edge"), 2 * _TIMING_TICKS + 1)
    outside = np.abs(got - np.clip(got, near.min(axis=1), near.max(axis=1)))
    excess = outside / (_WORST_STRETCH * wanted.clip(0) + 0.05 * wanted.max() + limit_v)
    worst = int(excess.argmax())
    if excess[worst] <= 1:
        return None
    return max(float(got[worst] / max(wanted[worst], limit_v)), 0.001)


def _goes_on(after_v: Array, reading: PidReading) -> bool:
    """Whether odor holds its level, as from an open vial. Odor from the tubing's walls fades."""
    if len(after_v) < _WASHOUT_TICKS:
        return False
    early, late = (half.mean() for half in np.array_split(after_v[-2000:], 2))
    return bool(late > max(0.2 * reading.peak_v, 3 * reading.detection_limit_v, 0.95 * early))


def _compare(name: str, reading: PidReading, level: Level) -> OdorVerdict:
    ratio, noise = reading.area / level.area, 3 * reading.area_error / level.area
    low = 1 - math.hypot(max(1 - level.low, 0), noise) if level.low <= 1 else level.low - noise
    high = 1 + math.hypot(max(level.high - 1, 0), noise) if level.high >= 1 else level.high + noise
    if low <= ratio <= high:
        # A change near the odor's end hardly shows in the area.
        highest_v = _HIGHEST_PEAK * high * level.peak_v + 3 * reading.detection_limit_v
        if reading.peak_v <= highest_v:
            return OdorVerdict(reading, level=ratio)
        problem = f"{name} peaked at {reading.peak_v / level.peak_v:.2f} times the expected level"
        return OdorVerdict(reading, problem, level.if_high, ratio)
    problem = f"{name} read {ratio:.2f} times the expected level, outside {low:.2f} to {high:.2f}"
    return OdorVerdict(reading, problem, level.if_low if ratio < low else level.if_high, ratio)
