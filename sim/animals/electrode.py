"""The voltage that an electrode in a sensillum sees, in mV."""

import numpy as np
from scipy import signal

from ..dynamics import Floats, stream
from ..settings.fly import FlySettings

_SPIKE_TICKS, _ARTIFACT_TICKS = 5, 60
_RECOVERY_TICKS = 80
_HARMONICS = {1: 1.0, 3: 0.25, 5: 0.12, 7: 0.06}


class _Unit:
    """Its spikes shrink and widen with its own recent firing."""

    def __init__(self, rng: np.random.Generator, size_mv: float, width: float, shrink_to: float):
        self._rng, self._size_mv, self._width, self._loss = rng, size_mv, width, 1 - shrink_to
        self._rate_hz, self._last = 0.0, -np.inf

    def spike(self, tick: float, since: Floats) -> Floats:
        self._rate_hz *= np.exp((self._last - tick) / _RECOVERY_TICKS)
        loss = self._loss * min(self._rate_hz / 194, 1.25)  # 194 just before a spike at 200 Hz
        self._rate_hz, self._last = self._rate_hz + 1000 / _RECOVERY_TICKS, tick
        t = (since - 0.8) / (self._width * (1 + 0.25 * loss))
        shape = 0.45 * np.exp(-(((t - 0.9) / 0.6) ** 2)) - np.exp(-((t / 0.3) ** 2))
        return np.asarray(shape * self._size_mv * (1 - loss) * self._rng.normal(1, 0.06))


class Electrode:
    """Spikes of A and B, noise, hum and artifacts, through a 30 to 2,000 Hz amplifier."""

    def __init__(self, seed: int, name: str, per_tick: int, settings: FlySettings) -> None:
        self._noise, self._mishaps = stream(seed, "electrode", name), stream(seed, "pops", name)
        self._units = (
            _Unit(stream(seed, "spikes", name), 1, 1, settings.shrink_to),
            _Unit(stream(seed, "spikes", name, "B"), settings.b_spike_mv, 1.1, settings.shrink_to),
        )
        self._settings, self._per_tick, rate_hz = settings, per_tick, per_tick * 1000
        band = (30, min(2000, 0.45 * rate_hz))
        self._b, self._a = signal.butter(1, band, "bandpass", fs=rate_hz)
        self._state = np.zeros(2)
        impulse = signal.lfilter(self._b, self._a, np.eye(1, rate_hz)[0])
        self._noise_mv = settings.electrode_noise_mv / float(np.linalg.norm(impulse))
        phase = np.linspace(0, 2 * np.pi, 4096, endpoint=False)
        waves = [size * np.sin(k * phase + k) for k, size in _HARMONICS.items()]
        self._hum = settings.hum_mv * np.sum(waves, axis=0)
        self._ahead = np.zeros(0)
        self._tick, self._next_artifact = 0, self._quiet_ticks()

    def advance(self, a_ticks: Floats, b_ticks: Floats, n: int) -> Floats:
        size = n * self._per_tick
        # Refractoriness can put a spike some way beyond the block.
        last = max(n, a_ticks.max(initial=0) - self._tick, b_ticks.max(initial=0) - self._tick)
        trace = np.zeros(max(int(last + _ARTIFACT_TICKS + 2) * self._per_tick, len(self._ahead)))
        trace[: len(self._ahead)] = self._ahead
        for unit, ticks in zip(self._units, (a_ticks, b_ticks), strict=True):
            for tick in ticks:
                where, since = self._samples(tick, _SPIKE_TICKS)
                trace[where] += unit.spike(tick, since)
        while self._next_artifact < self._tick + n:
            where, since = self._samples(self._next_artifact, _ARTIFACT_TICKS)
            trace[where] += self._artifact(since)
            self._next_artifact += self._quiet_ticks()
        samples = self._tick * self._per_tick + np.arange(size)
        steps = self._settings.mains_hz / 1000 / self._per_tick * len(self._hum)
        noisy = trace[:size] + self._hum[(samples * steps).astype(np.int64) % len(self._hum)]
        noisy += self._noise_mv * self._noise.standard_normal(size)
        self._ahead, self._tick = trace[size:], self._tick + n
        mv, self._state = signal.lfilter(self._b, self._a, noisy, zi=self._state)
        return np.asarray(mv, dtype=np.float64)

    def _samples(self, tick: float, length: int) -> tuple[slice, Floats]:
        """Where an event falls in this block, and each sample's time since it in ticks."""
        first = int(np.ceil(tick * self._per_tick))
        since = (first + np.arange(length * self._per_tick)) / self._per_tick - tick
        start = first - self._tick * self._per_tick
        return slice(start, start + len(since)), since

    def _quiet_ticks(self) -> float:
        rate_hz = self._settings.artifact_rate_hz
        return self._mishaps.exponential(1000 / rate_hz) if rate_hz else np.inf

    def _artifact(self, since: Floats) -> Floats:
        """A jump that decays, as when the fly twitches, or a burst of ringing."""
        size, decay, cycles = self._mishaps.uniform([0.5, 1, 0.3], [3.5, 8, 1.5])
        ringing, sign = self._mishaps.integers(2, size=2)
        wave = np.sin(2 * np.pi * cycles * since) if ringing else 1
        return np.asarray((2 * sign - 1) * size * np.exp(-since / decay) * wave)
