"""A mouse that breathes irregularly at 2 to 10 Hz, and the sensors that watch it."""

import numpy as np

from ..dynamics import Floats, Lag, stream


class Breathing:
    def __init__(self, seed: int, range_hz: tuple[float, float] = (2, 10)) -> None:
        self._rng, self._range_hz = stream(seed, "breathing"), sorted(range_hz)
        self._arousal = 0.0
        self._flow = np.zeros(0)
        self._onsets: list[int] = []
        self._tick = 0

    def ahead(self, n: int) -> Floats:
        """The airflow of the next ticks, positive inwards."""
        while len(self._flow) < n:
            self._onsets.append(self._tick + len(self._flow))
            self._flow = np.concatenate([self._flow, self._breath()])
        return self._flow[:n]

    def advance(self, n: int) -> tuple[Floats, list[int]]:
        """The airflow, and the ticks at which an inhalation starts."""
        flow, self._flow = self.ahead(n), self._flow[n:]
        self._tick += n
        begun = [tick for tick in self._onsets if tick < self._tick]
        self._onsets = self._onsets[len(begun) :]
        return flow, begun

    def _breath(self) -> Floats:
        # Arousal wanders slowly, which gives bouts of fast sniffing.
        self._arousal = 0.85 * self._arousal + 0.53 * self._rng.standard_normal()
        rate_hz = 4.5 * np.exp(0.42 * self._arousal + self._rng.normal(0, 0.12))
        period = round(1000 / min(max(rate_hz, self._range_hz[0]), self._range_hz[1]))
        inward = min(round(period * self._rng.uniform(0.36, 0.46)), 130)
        outward = min(period - inward, 260)
        inhale = np.sin(np.pi * np.arange(inward) / inward) * self._rng.lognormal(0, 0.18)
        exhale = np.sin(np.pi * (np.arange(outward) / outward) ** 0.7)
        pause = np.zeros(period - inward - outward)
        return np.concatenate([inhale, -exhale * inhale.sum() / exhale.sum(), pause])


class SniffSensor:
    def __init__(self, seed: int, name: str, kind: str, polarity: str) -> None:
        self._rng = stream(seed, "sniff sensor", name)
        # A thermistor follows the volume breathed more than the flow.
        self._lag = Lag(0.15 if kind == "thermistor" else 0.002)
        self._gain = (3 if kind == "thermistor" else 1) * (1 if polarity == "positive" else -1)

    def advance(self, flow: Floats) -> Floats:
        return 0.3 + self._gain * self._lag(flow) + 0.02 * self._rng.standard_normal(len(flow))


class HardwareGate:
    """A microcontroller. Once armed, it opens as an inhalation turns, and shuts when disarmed."""

    def __init__(self) -> None:
        self._inhaled = self._open = False

    def advance(self, armed: Floats, flow: Floats) -> Floats:
        valve = np.zeros(len(armed))
        for k in range(len(armed) if armed.any() else 1):
            valve[k] = self._open and armed[k]
            self._inhaled = bool(armed[k] and (self._inhaled or flow[k] > 0.3))
            self._open = self._inhaled and bool(self._open or flow[k] < -0.1)
        return valve
