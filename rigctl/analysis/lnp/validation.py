"""Scores against held-out repeats of one stimulus."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rigctl.analysis.rates import smooth
from rigctl.core.arrays import Array, pearson


@dataclass(frozen=True)
class Score:
    """A prediction against a held-out response, with both smoothed alike."""

    correlation: float
    rmse: float
    noise_floor: float  # the RMSE of a perfect model; NaN without repeats
    explained: float  # the share of the response's variance, once the noise is taken from both


@dataclass(frozen=True)
class Repeats:
    """Sums over repeats of one stimulus. Odd and even repeats stay apart, to measure the noise."""

    n: int
    stimuli: Array
    halves: Array

    @classmethod
    def of(cls, stimulus: Array, response: Array) -> Repeats:
        return cls(1, stimulus, np.array([response, np.zeros_like(response)]))

    def __add__(self, other: Repeats) -> Repeats:
        size = min(len(self.stimuli), len(other.stimuli))
        halves = np.roll(other.halves[:, :size], self.n, axis=0) + self.halves[:, :size]
        return Repeats(self.n + other.n, self.stimuli[:size] + other.stimuli[:size], halves)

    @property
    def stimulus(self) -> Array:
        return self.stimuli / self.n

    @property
    def response(self) -> Array:
        return np.asarray(self.halves.sum(axis=0) / self.n)

    def noise(self) -> Array:
        """As noisy as the mean response, but free of signal."""
        first, second = (self.n + 1) // 2, self.n // 2
        if not second:
            return np.full(len(self.stimuli), np.nan)
        difference: Array = self.halves[0] / first - self.halves[1] / second
        return difference * float(np.sqrt(first * second)) / self.n


class HeldOut:
    """Several stimuli end to end, each without its first `skip` bins, which lack a history."""

    def __init__(self, tests: list[Repeats], n_smooth: int, skip: int = 0) -> None:
        self._tests, self._n_smooth, self._skip = tests, n_smooth, skip
        self.stimulus = np.concatenate([test.stimulus[skip:] for test in tests])
        self.observed = self._smoothed([test.response for test in tests])
        self.noise_floor = _rms(self._smoothed([test.noise() for test in tests]))
        self.n_repeats = max(test.n for test in tests)

    def predicted(self, predict: Callable[[Array], Array], *, smoothed: bool = True) -> Array:
        traces = [predict(test.stimulus) for test in self._tests]
        return self._smoothed(traces) if smoothed else np.hstack([t[self._skip :] for t in traces])

    def score(self, predicted: Array) -> Score:
        rmse = _rms(predicted - self.observed)
        signal = self.observed.var() - self.noise_floor**2
        explained = 1 - (rmse**2 - self.noise_floor**2) / signal if signal > 0 else np.nan
        return Score(pearson(predicted, self.observed), rmse, self.noise_floor, float(explained))

    def _smoothed(self, traces: list[Array]) -> Array:
        return np.concatenate([smooth(trace[self._skip :], self._n_smooth) for trace in traces])


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
