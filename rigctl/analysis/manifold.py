"""The encoding manifold: the firing rate over concentration and its gradient."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite, positive
from rigctl.errors import InputError

from .nonlinearity import Nonlinearity

GRID_POINTS = 21
_LONGEST_DELAY_S = 0.2


@dataclass(frozen=True)
class Manifold:
    surface: Nonlinearity
    delay_s: float
    rate_hz: float
    window_s: float

    def outputs(self, stimulus: ArrayLike) -> Array:
        """The concentration and gradient to which the response in each sample belongs."""
        now = coordinates(stimulus, rate_hz=self.rate_hz, window_s=self.window_s)
        return _delayed(now, round(self.delay_s * self.rate_hz))

    def predict(self, stimulus: ArrayLike) -> Array:
        return self.surface(self.outputs(stimulus))


def coordinates(stimulus: ArrayLike, *, rate_hz: float, window_s: float = 0.055) -> Array:
    """The concentration and its gradient per second, from a line through a centred window."""
    positive("rate_hz", rate_hz)
    half = max(1, round((window_s * rate_hz - 1) / 2))
    x, steps = np.pad(finite("stimulus", stimulus), half, "edge"), np.arange(-half, half + 1)
    weights = np.full(len(steps), 1 / len(steps)), steps * rate_hz / (steps @ steps)
    return np.array([np.correlate(x, each) for each in weights])


def fit(
    stimuli: list[Array], rates: list[Array], *, rate_hz: float, window_s: float = 0.055
) -> Manifold:
    """Fit the firing rate over the concentration and its gradient, and the response's delay.

    Parameters
    ----------
    stimuli : list of arrays
        Each waveform's mean stimulus.
    rates : list of arrays
        Each waveform's mean rate in Hz, sampled alike.
    rate_hz : float
        The sampling rate, in Hz.
    window_s : float
        The seconds over which the gradient is taken.

    Returns
    -------
    Manifold
    """
    if not stimuli or [len(x) for x in stimuli] != [len(y) for y in rates]:
        raise InputError("Give a rate for each stimulus waveform, with as many samples.")
    now = [coordinates(x, rate_hz=rate_hz, window_s=window_s) for x in stimuli]
    rate = finite("rates", np.concatenate(rates))
    low, reach = np.hstack(now).min(axis=1), np.ptp(np.hstack(now), axis=1) + 1e-300
    cells = [np.array([[13, 1]]) @ np.rint(12 * (each.T - low) / reach).T for each in now]

    def explained(delay: int) -> float:
        cell = np.hstack([_delayed(each, delay) for each in cells])[0].astype(int)
        return float(np.sum(np.bincount(cell, rate) ** 2 / np.maximum(np.bincount(cell), 1)))

    step = max(1, round(0.005 * rate_hz))
    delay = max(range(0, round(_LONGEST_DELAY_S * rate_hz) + 1, step), key=explained)
    return Manifold(
        surface([_delayed(c, delay) for c in now], rates), delay / rate_hz, rate_hz, window_s
    )


def surface(inputs: list[Array], rates: list[Array]) -> Nonlinearity:
    """Over any two coordinates. Its smoothness is chosen by holding out whole waveforms."""
    groups = np.repeat(np.arange(len(rates)), [len(rate) for rate in rates])
    return Nonlinearity.ridge(
        np.hstack(inputs),
        np.hstack(rates),
        groups=groups if len(rates) > 3 else None,
        size=GRID_POINTS,
    )


def _delayed(values: Array, n: int) -> Array:
    return values[:, np.maximum(np.arange(values.shape[1]) - n, 0)]
