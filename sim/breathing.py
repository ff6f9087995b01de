"""A mouse that breathes irregularly at 2 to 10 Hz, and the sensors that watch it."""

import numpy as np

from .dynamics import Floats, Lag, stream


class Breathing:
    def __init__(self, seed: int) -> None:
        self._rng = stream(seed, "breathing")
        self._arousal = 0.0
        self._flow = np.zeros(0)
        self._onsets: list[int] = []
        self._tick = 0

    def advance(self, n: int) -> tuple[Floats, list[int]]:
        """The airflow, positive inwards, and the ticks at which an inhalation starts."""
        while len(self._flow) < n:
            self._onsets.append(self._tick + len(self._flow))
            self._flow = np.concatenate([self._flow, self._breath()])
        flow, self._flow = self._flow[:n], self._flow[n:]
        self._tick += n
        begun = [tick for tick in self._onsets if tick < self._tick]
        self._onsets = self._onsets[len(begun) :]
        return flow, begun

    def _breath(self) -> Floats:
        # Arousal wanders slowly, which gives bouts of fast sniffing.
        self._arousal = 0.85 * self._arousal + 0.53 * self._rng.standard_normal()
        rate_hz = np.clip(4.5 * np.exp(0.42 * self._arousal + self._rng.normal(0, 0.12)), 2, 10)
        period = round(1000 / rate_hz)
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
