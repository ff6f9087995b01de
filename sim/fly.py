"""An Or59b-like neuron, and the voltage that an electrode in its sensillum sees.

It is not an LNP model: the running mean sets the receptors' half-saturation, the rate has a
gradient term after that nonlinearity, and the spikes are more regular than Poisson.
"""

import numpy as np
from scipy import signal

from .dynamics import Delay, Floats, Lag, stream

_REFRACTORY_TICKS = 3.5
_SPIKE_S = 0.005


class Neuron:
    def __init__(self, seed: int, name: str) -> None:
        self._rng = stream(seed, "neuron", name)
        self._diffusion, self._binding, self._membrane = Delay(0.008), Lag(0.008), Lag(0.006)
        self._mean, self._feedback = Lag(1.0), Lag(0.06)
        self._until_spike = self._interval()
        self._tick, self._last_spike = 0, -np.inf

    def advance(self, ppm: Floats) -> tuple[Floats, Floats]:
        """The true rate in Hz, and the spike times in ticks. The last may lie a little ahead."""
        bound = self._binding(self._diffusion(ppm))
        active = bound / (bound + 30 + 0.3 * self._mean(bound))
        drive = self._membrane(5 + 75 * active + 220 * (active - self._feedback(active)))
        rate = 300 * np.tanh(3 * np.logaddexp(0, drive / 3) / 300)

        expected = np.concatenate([[0], np.cumsum(rate) / 1000])
        spikes = []
        while self._until_spike < expected[-1]:
            due = self._tick + np.interp(self._until_spike, expected, np.arange(len(expected)))
            self._last_spike = max(due, self._last_spike + _REFRACTORY_TICKS)
            spikes.append(self._last_spike)
            self._until_spike += self._interval()
        self._until_spike -= expected[-1]
        self._tick += len(ppm)
        return rate, np.array(spikes)

    def _interval(self) -> float:
        return float(self._rng.gamma(2, 0.5))


class Electrode:
    """Biphasic spikes in noise, through the amplifier's 30 to 2,000 Hz band."""

    def __init__(self, seed: int, name: str, per_tick: int, noise_mv: float) -> None:
        self._noise, self._sizes = stream(seed, "electrode", name), stream(seed, "spikes", name)
        self._per_tick, rate_hz = per_tick, per_tick * 1000
        t = np.arange(round(_SPIKE_S * rate_hz)) / rate_hz
        self._shape = 0.45 * np.exp(-(((t - 0.0017) / 0.0006) ** 2)) - np.exp(
            -(((t - 0.0008) / 0.0003) ** 2)
        )
        band = (30, min(2000, 0.45 * rate_hz))
        self._b, self._a = signal.butter(1, band, "bandpass", fs=rate_hz)
        self._state = np.zeros(2)
        impulse = signal.lfilter(self._b, self._a, np.eye(1, rate_hz)[0])
        self._noise_mv = noise_mv / float(np.linalg.norm(impulse))
        self._ahead = np.zeros(0)
        self._tick = 0

    def advance(self, spike_ticks: Floats, n: int) -> Floats:
        size = n * self._per_tick
        starts = ((spike_ticks - self._tick) * self._per_tick).astype(int)
        trace = np.zeros(max(size, len(self._ahead), starts.max(initial=0) + len(self._shape)))
        trace[: len(self._ahead)] = self._ahead
        for start in starts:
            trace[start : start + len(self._shape)] += self._shape * self._sizes.normal(1, 0.06)
        self._ahead, self._tick = trace[size:], self._tick + n
        noisy = trace[:size] + self._noise_mv * self._noise.standard_normal(size)
        mv, self._state = signal.lfilter(self._b, self._a, noisy, zi=self._state)
        return np.asarray(mv, dtype=np.float64)
