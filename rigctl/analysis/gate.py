"""The causal trigger that opens the final valve as an exhalation starts."""

from collections import deque

import numpy as np

from rigctl.core.arrays import Array, robust_sd

from .sniff import Polarity, find_polarity, is_breathing, sign_of

_LEVELS_S, _POLARITY_S = 2, 10
_RETRY_S = 0.05


class ExhalationGate:
    """Once armed, waits for an inhalation and then fires as the next exhalation starts."""

    def __init__(
        self,
        *,
        rate_hz: float,
        sensor: str,
        polarity: Polarity | None = None,
        lag_s: float | None = None,
    ) -> None:
        """Without a `polarity`, it stays shut until the breaths' shape has shown one."""
        self._rate_hz, self._sensor = rate_hz, sensor
        self._lag_s = lag_s if sensor == "thermistor" else None  # the others are quick enough
        self.polarity = polarity
        self._by_slope = sensor == "thermistor" and not lag_s
        self._span = max(1, round((0.008 if sensor == "thermistor" else 0.003) * rate_hz))
        self._history: deque[float] = deque(
            maxlen=round((_LEVELS_S if polarity else _POLARITY_S) * rate_hz)
        )
        self._recent: list[float] = []
        self._levels: tuple[float, float] | None = None
        self._inhaling = self._armed = False
        self._sign = self._retry_in = 0

    @property
    def threshold(self) -> float | None:
        """The level whose crossing fires it, unless it goes by the signal's slope."""
        if not self._levels or self._by_slope or self._lag_s:
            return None
        return self._sign * self._levels[0]

    def arm(self) -> None:
        self._armed, self._inhaling, self._levels, self._retry_in = True, False, None, 0

    def disarm(self) -> bool:
        """Stop waiting for a breath. Gives whether it was still waiting."""
        waiting, self._armed = self._armed, False
        return waiting

    def feed(self, samples: Array) -> bool:
        """Whether an exhalation has begun in these samples and is still under way."""
        values = samples.tolist()
        self._history.extend(values)
        self._recent = self._recent[-2 * self._span :] + values
        if not self._armed or len(self._recent) < 2 * self._span + len(values):
            return False
        self._retry_in -= len(values)
        if self._levels is None and self._retry_in <= 0:
            self._levels, self._retry_in = self._find_levels(), round(_RETRY_S * self._rate_hz)
        if self._levels is None:
            return False
        exhale, inhale = self._levels
        flow = self._flow(np.array(self._recent))[-len(values) :]
        self._inhaling |= bool((flow > inhale).any())
        if self._inhaling and flow[-1] < exhale:
            self._armed = False
            return True
        return False

    def _flow(self, x: Array) -> Array:
        span = self._span
        means = np.convolve(x, np.full(span, self._sign / span), "valid")
        slope: Array = (means[span:] - means[:-span]) * self._rate_hz / span
        return slope if self._by_slope else means[span:] + (self._lag_s or 0) * slope

    def _find_levels(self) -> tuple[float, float] | None:
        history = np.array(self._history)
        self.polarity = self.polarity or find_polarity(
            history, rate_hz=self._rate_hz, sensor=self._sensor, lag_s=self._lag_s
        )
        history = history[-round(_LEVELS_S * self._rate_hz) :]
        if not (self.polarity and is_breathing(history)):
            return None
        self._sign = sign_of(self.polarity)
        flow = self._flow(history)
        low, high = np.quantile(flow, [0.05, 0.95])
        still = flow.mean()
        # A sensor that has just died leaves a history with breaths in it, but no two levels.
        if not min(high - still, still - low) > 5 * robust_sd(np.diff(flow)):
            return None
        # A thermistor starts to warm while the inhalation is still slowing down.
        depth = 0.6 if self._by_slope else 0.15
        return still + depth * (low - still), still + 0.3 * (high - still)
