"""The two neurons of an ab2-like sensillum.

A is Or59b-like, and no LNP model: the running mean sets the receptors' half-saturation, the rate
has a gradient term after that nonlinearity, and the spikes are more regular than Poisson.
"""

import numpy as np

from ..dynamics import Delay, Floats, Lag, stream

_REFRACTORY_TICKS = 3.5


class Firing:
    """Gamma-distributed intervals at a given rate, with a refractory period."""

    def __init__(self, seed: int, *key: str) -> None:
        self._rng = stream(seed, "neuron", *key)
        self._until_spike = self._interval()
        self._tick, self._last_spike = 0, -np.inf

    def advance(self, rate_hz: Floats) -> Floats:
        """Spike times in ticks. The last may lie a little ahead."""
        expected = np.concatenate([[0], np.cumsum(rate_hz) / 1000])
        spikes = []
        while self._until_spike < expected[-1]:
            due = self._tick + np.interp(self._until_spike, expected, np.arange(len(expected)))
            self._last_spike = max(due, self._last_spike + _REFRACTORY_TICKS)
            spikes.append(self._last_spike)
            self._until_spike += self._interval()
        self._until_spike -= expected[-1]
        self._tick += len(rate_hz)
        return np.array(spikes)

    def _interval(self) -> float:
        return float(self._rng.gamma(2, 0.5))


class Neuron:
    def __init__(self, seed: int, name: str) -> None:
        self._diffusion, self._binding, self._membrane = Delay(0.008), Lag(0.008), Lag(0.006)
        self._mean, self._feedback = Lag(1.0), Lag(0.06)
        self._firing = Firing(seed, name)

    def advance(self, ppm: Floats, injury_hz: float = 0) -> tuple[Floats, Floats]:
        """The true rate in Hz, and the spike times in ticks."""
        bound = self._binding(self._diffusion(ppm))
        active = bound / (bound + 30 + 0.3 * self._mean(bound))
        drive = self._membrane(5 + 75 * active + 220 * (active - self._feedback(active)))
        rate = 300 * np.tanh(3 * np.logaddexp(0, (drive + injury_hz) / 3) / 300)
        return rate, self._firing.advance(rate)
