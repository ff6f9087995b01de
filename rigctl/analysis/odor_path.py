"""Fits a physical model of the way from a valve to the PID, for the simulator to take over.

Odor leaves the vial with a surge, travels, is smeared, and in part sticks to the walls for a while.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite, positive
from rigctl.core.threads import one_thread
from rigctl.errors import InputError

from .edges import edges

_BEFORE_S, _AFTER_S = 0.3, 3.0
# In the order of `OdorPath`'s fields, from the delay on.
_LOW = np.array([0, 0, 3e-4, 0, 0.008, 0, 0.2, 0, 0.02])
_HIGH = np.array([2, 0.05, 1, 0.9, 0.3, 0.9, 30, 1, 0.5])


@dataclass(frozen=True)
class Pulse:
    """One opening of the valve, with its signal's baseline subtracted."""

    valve: Array
    signal: Array


@dataclass(frozen=True)
class OdorPath:
    gain: float
    """The signal that an open valve settles to."""
    delay_s: float
    opening_s: float
    """How much longer the valve takes to open than to shut."""
    lag_s: float
    walls: tuple[tuple[float, float], ...]
    """The share of the odor that each kind of site holds up, and for how long, in seconds."""
    surge: float
    surge_s: float

    def predict(self, valve: Array, rate_hz: float) -> Array:
        from scipy.signal import lfilter

        def lagged(values: Array, tau_s: float) -> Array:
            keep = np.exp(-1 / (rate_hz * tau_s))
            return np.asarray(lfilter([1 - keep], [1, -keep], values))

        times = np.arange(len(valve)) / rate_hz
        since = times - times[np.argmax(valve)] - self.opening_s
        source = valve * np.clip(since * rate_hz + 1, 0, 1)
        source *= 1 + self.surge * np.exp(-np.maximum(since, 0) / self.surge_s)
        free = lagged(np.interp(times - self.delay_s, times, source, left=0), self.lag_s)
        held = sum(share * (lagged(free, tau_s) - free) for share, tau_s in self.walls)
        return np.asarray(self.gain * (free + held))


def pulses(valve: ArrayLike, signal: ArrayLike, *, rate_hz: float) -> list[Pulse]:
    """Cut a recording at each opening, from just before it until the odor should have gone."""
    line, values = finite("valve", valve), finite("signal", signal)
    positive("rate_hz", rate_hz)
    low, size = line.min(), np.ptp(line)
    rises, falls = edges(line, low + 0.3 * size, low + 0.7 * size, was_high=True)
    before, after, found = round(_BEFORE_S * rate_hz), round(_AFTER_S * rate_hz), []
    for rise, following in zip(rises, [*rises[1:], len(values)], strict=False):
        if rise >= before and (later := falls[np.searchsorted(falls, rise, "right") :]).size:
            times = np.arange(rise - before, min(later[0] + after, following, len(values)))
            is_open = ((times >= rise) & (times < later[0])).astype(float)
            found.append(Pulse(is_open, values[times] - values[rise - before : rise].mean()))
    return found


@one_thread()
def fit(some: Sequence[Pulse], *, rate_hz: float) -> OdorPath:
    """Least squares, in which a short pulse counts for more than its length."""
    from scipy.optimize import least_squares

    if not some:
        raise InputError(f"No valve pulse has {_BEFORE_S:g} s of clean air before it.")
    # Repeats of a pulse pose the same problem as their mean does, with more weight.
    alike = defaultdict(list)
    for pulse in some:
        alike[pulse.valve.tobytes()].append(pulse)
    weights = [each[0].valve.sum() ** -0.25 * len(each) ** 0.5 for each in alike.values()]
    some = [Pulse(each[0].valve, np.mean([p.signal for p in each], 0)) for each in alike.values()]
    seen = np.concatenate([w * pulse.signal for w, pulse in zip(weights, some, strict=True)])

    def path(x: Array, gain: float = 1) -> OdorPath:
        delay, opening, lag, fast, fast_s, slow, slow_s, surge, surge_s = x.tolist()
        walls = (fast * (1 - slow), fast_s), (slow, slow_s)
        return OdorPath(gain, delay, opening, lag, walls, surge, surge_s)

    def shape(x: Array) -> tuple[Array, float]:
        unit = np.concatenate(
            [w * path(x).predict(p.valve, rate_hz) for w, p in zip(weights, some, strict=True)]
        )
        return unit, float(unit @ seen / max(unit @ unit, 1e-12))

    def misfit(x: Array) -> Array:
        unit, gain = shape(x)
        return np.asarray((gain * unit - seen) / max(float(np.abs(seen).max()), 1e-12))

    tries = [
        np.array([d, 0.004, 0.005, 0.2, 0.05, 0.1, 1, 0.05, 0.1]) for d in np.geomspace(2e-3, 1, 30)
    ]
    start = min(tries, key=lambda x: float(np.sum(misfit(x) ** 2)))
    best = least_squares(misfit, start, bounds=(_LOW, _HIGH), x_scale=start, max_nfev=40).x
    return path(best, shape(best)[1])


def explained(predicted: Array, signal: Array) -> float:
    """R squared."""
    return float(1 - np.sum((signal - predicted) ** 2) / np.sum((signal - signal.mean()) ** 2))
