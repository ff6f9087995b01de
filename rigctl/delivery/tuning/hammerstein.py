"""How a rig answers a command: a rising curve, the surge of an opened vial, and then a kernel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import fft

from rigctl.core.arrays import Array

SURGE_TIMES_S = (0.04, 0.15, 0.5, 1.5)
# Tuning makes up for a loss down to this gain. More would only drive controllers into their limits.
_REACH_GAIN = 0.3
_DAMPED_GAIN = 0.1
_REST_S = 0.7
_RHO, _RELAXATION, _MOST_STEPS = 0.1, 1.6, 200


def fast_length(n: int) -> int:
    from scipy.fft import next_fast_len

    return next_fast_len(n, real=True)


def convolve(values: Array, kernel: Array) -> Array:
    """Convolve along the last axis, from rest."""
    n = values.shape[-1]
    size = fast_length(n + min(len(kernel), n))
    full = fft.irfft(fft.rfft(values, size) * fft.rfft(kernel[:n], size), size)
    return np.asarray(full[..., :n])


def segments(command: Array, knots: Array) -> Array:
    """How far a command reaches into each stretch between knots. The outer ones go on for ever."""
    low, high = np.zeros(len(knots) - 1), np.diff(knots)
    low[0], high[-1] = -np.inf, np.inf
    return np.asarray(np.clip(command - knots[:-1, None], low[:, None], high[:, None]))


def surge_shapes(is_open: Array, rate_hz: float) -> Array:
    """The surge's decaying components over time. A vial surges again only after a rest."""
    ticks, rested = np.arange(len(is_open)), np.zeros(len(is_open), int)
    opened = np.flatnonzero(is_open)
    fresh = opened[np.diff(opened, prepend=-np.inf) > _REST_S * rate_hz]
    rested[fresh] = fresh
    since_s = (ticks - np.maximum.accumulate(rested)) / rate_hz
    return np.asarray(np.exp(-since_s / np.array(SURGE_TIMES_S)[:, None]))


@dataclass(frozen=True)
class HammersteinModel:
    """Commands count from rest. With a `surge`, a command of 0 means that the vial is shut."""

    rate_hz: float
    kernel: Array
    knots: Array
    slopes: Array
    surge: Array | None = None
    offset: float = 0.0

    def curve(self, command: Array) -> Array:
        return np.asarray(self.slopes @ segments(command, self.knots))

    def richness(self, is_open: Array) -> Array:
        if self.surge is None:
            return np.ones(len(is_open))
        return np.asarray(np.maximum(1 + self.surge @ surge_shapes(is_open, self.rate_hz), 0.2))

    def predict(self, command: Array) -> Array:
        """The response to a command, without the offset."""
        return convolve(self.curve(command) * self.richness(command > 0), self.kernel)

    def steady(self, command: float) -> float:
        return float(self.curve(np.array([command]))[0] * self.kernel.sum())

    def steady_command(self, level: float) -> float:
        return float(self._uncurve(np.array([level / self.kernel.sum()]))[0])

    def rise_s(self, share: float) -> float:
        """When the step response reaches this share of its final value, in seconds."""
        step = np.cumsum(self.kernel) / self.kernel.sum()
        return float(np.argmax(step >= share) / self.rate_hz)

    @property
    def lag_s(self) -> float:
        """The time constant of its early rise, on which the walls have little effect."""
        return (self.rise_s(0.5) - self.rise_s(0.05)) / float(np.log(0.95 / 0.5))

    @cached_property
    def gains(self) -> tuple[Array, Array]:
        """Frequencies, and the gain at each over the steady one."""
        size = fast_length(max(2 * len(self.kernel), round(10 * self.rate_hz)))
        gains = np.abs(fft.rfft(self.kernel / self.kernel.sum(), size))
        return fft.rfftfreq(size, 1 / self.rate_hz), gains

    @property
    def reach_hz(self) -> float:
        """The highest frequency that tuning can keep flat."""
        return self._falls_to(_REACH_GAIN)

    def invert(self, target: Array, low: Array, high: Array) -> Array:
        """The command between `low` and `high` whose response is nearest `target`, by ADMM."""
        n, total = len(target), self.kernel.sum()
        richness = self.richness(high > 0)
        size = fast_length(n + min(len(self.kernel), n))
        least, most, aim = np.zeros((3, size))
        least[:n], most[:n] = self.curve(low) * richness, self.curve(high) * richness
        aim[:n] = target / total
        transfer = fft.rfft(self.kernel[:n] / total, size)
        fast = fft.rfftfreq(size, 1 / self.rate_hz) / self._falls_to(_DAMPED_GAIN)
        weight = 1 / (np.abs(transfer) ** 2 + _DAMPED_GAIN**2 * fast**4 + _RHO)

        drive = np.clip(np.roll(aim, -round(self.rise_s(0.5) * self.rate_hz)), least, most)
        dual, small = np.zeros(size), 3e-5 * np.abs(aim).max()
        for step in range(_MOST_STEPS):
            if step % 20 == 0:  # whatever comes after the end is as good as anything else
                aim[n:] = fft.irfft(transfer * fft.rfft(drive), size)[n:]
                pull = transfer.conj() * fft.rfft(aim)
            free = fft.irfft(weight * (pull + _RHO * fft.rfft(drive - dual)), size)
            free = _RELAXATION * free + (1 - _RELAXATION) * drive
            before, drive = drive, np.clip(free + dual, least, most)
            dual += free - drive
            if max(np.std(free - drive), np.std(drive - before)) <= small:
                break
        return np.asarray(np.clip(self._uncurve(drive[:n] / richness), low, high))

    def _uncurve(self, drive: Array) -> Array:
        return np.asarray((1 / self.slopes) @ segments(drive, self.curve(self.knots)))

    def _falls_to(self, gain: float) -> float:
        frequencies, gains = self.gains
        return float(frequencies[np.argmax((gains < gain) | (frequencies >= self.rate_hz / 5))])
