"""Breaths: refined inhalation onsets after the fact, and a causal gate on exhalation."""

from collections import deque
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rigctl.errors import InputError, suggest

from .arrays import Array, block_means, finite, positive, robust_sd
from .edges import edges

SensorKind = Literal["pressure", "thermistor", "flow"]
Polarity = Literal["positive", "negative"]

USUAL_POLARITY: dict[str, Polarity] = {
    "pressure": "negative",
    "thermistor": "negative",
    "flow": "positive",
}
MIN_BREATH_S = 0.06


def inhalation_onsets(
    signal: ArrayLike, *, rate_hz: float, sensor: str, polarity: Polarity | None = None
) -> Array:
    """When each inhalation starts. `polarity` is the way the signal goes during inhalation."""
    from scipy.ndimage import gaussian_filter1d  # late: acquisition needs only the gate

    positive("rate_hz", rate_hz)
    factor = max(1, int(rate_hz // 1000))
    x = _sign(sensor, polarity) * block_means(finite("signal", signal), factor)
    rate = rate_hz / factor
    if len(x) < 8 or not is_breathing(x):
        return np.empty(0)
    if sensor == "thermistor":
        # Temperature integrates the airflow, so its slope stands in for the flow.
        flow = np.gradient(gaussian_filter1d(x, 0.008 * rate, mode="nearest"))
    else:
        # As much air goes out as comes in, so the local mean is the level of no flow.
        flow = gaussian_filter1d(x, 0.002 * rate, mode="nearest")
        coarse = max(1, int(rate // 50))
        level = gaussian_filter1d(block_means(x, min(coarse, len(x))), 0.6 * rate / coarse)
        flow -= np.interp(np.arange(len(x)), (np.arange(len(level)) + 0.5) * coarse, level)
    strong = np.quantile(flow, 0.95)
    rises, falls = edges(flow, 0.05 * strong, 0.25 * strong, was_high=True)
    ends = np.append(falls, len(flow))

    onsets: list[float] = []
    for rise in rises:
        after = np.searchsorted(falls, rise)
        start = ends[after - 1]
        peak = rise + flow[rise : ends[after]].argmax()
        # The upstroke, followed back to no flow, is unmoved by a pause before the breath.
        upstroke = flow[start : peak + 1] / flow[peak]
        if sensor == "thermistor":
            upstroke = _after_pause(upstroke)
            start = peak + 1 - len(upstroke)
        early, late = _last_crossing(upstroke, 0.2), _last_crossing(upstroke, 0.6)
        onset = ((start + early - (late - early) / 2) * factor + (factor - 1) / 2) / rate_hz
        if onset >= (onsets[-1] + MIN_BREATH_S if onsets else 0):
            onsets.append(onset)
    return np.array(onsets)


class ExhalationGate:
    """Once armed, waits for an inhalation and then fires as the next exhalation starts."""

    def __init__(self, *, rate_hz: float, sensor: str, polarity: Polarity | None = None) -> None:
        self._sign = _sign(sensor, polarity)
        self._slope = sensor == "thermistor"
        self._span = max(1, round((0.008 if self._slope else 0.003) * rate_hz))
        self._history: deque[float] = deque(maxlen=round(2 * rate_hz))
        self._recent: list[float] = []
        self._levels: tuple[float, float] | None = None
        self._inhaling = self._armed = False

    def arm(self) -> None:
        self._armed, self._inhaling, self._levels = True, False, None

    def disarm(self) -> None:
        self._armed = False

    def feed(self, samples: Array) -> bool:
        """Whether an exhalation has begun in these samples and is still under way."""
        values = (self._sign * samples).tolist()
        self._history.extend(values)
        self._recent = self._recent[-2 * self._span :] + values
        if not self._armed or len(self._recent) < 2 * self._span + len(values):
            return False
        self._levels = self._levels or self._find_levels()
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
        means = np.convolve(x, np.full(self._span, 1 / self._span), "valid")
        return means[self._span :] - means[: -self._span] if self._slope else means

    def _find_levels(self) -> tuple[float, float] | None:
        history = np.array(self._history)
        if not is_breathing(history):
            return None
        flow = self._flow(history)
        low, high = np.quantile(flow, [0.05, 0.95])
        still = flow.mean()
        # A sensor that has just died leaves a history with breaths in it, but no two levels.
        if not min(high - still, still - low) > 5 * robust_sd(np.diff(flow)):
            return None
        # A thermistor starts to warm while the inhalation is still slowing down.
        depth = 0.6 if self._slope else 0.15
        return still + depth * (low - still), still + 0.3 * (high - still)


def _sign(sensor: str, polarity: Polarity | None) -> int:
    if sensor not in USUAL_POLARITY:
        raise InputError(f'There is no sensor "{sensor}". {suggest(sensor, USUAL_POLARITY)}')
    if polarity not in (None, "positive", "negative"):
        raise InputError(f'polarity must be "positive" or "negative", not {polarity!r}.')
    return 1 if (polarity or USUAL_POLARITY[sensor]) == "positive" else -1


def is_breathing(x: Array) -> bool:
    """False for a flat or unplugged sensor, whose spread is all sample-to-sample noise."""
    return bool(x.std() > 1.5 * robust_sd(np.diff(x, 2)) / np.sqrt(6) and np.ptp(x) > 0)


def _after_pause(upstroke: Array) -> Array:
    """A thermistor cools in a pause too. The inhalation is the rise from the dip that follows."""
    back = upstroke[::-1]
    dips = np.minimum.accumulate(back)
    if not len(humps := np.flatnonzero((back - dips > 0.03) & (dips < 0.75))):
        return upstroke
    foot = int(back[: humps[0]].argmin())
    level = max(back[foot], 0)
    rise: Array = (upstroke[-foot - 1 :] - level) / (1 - level)
    return rise


def _last_crossing(values: Array, level: float) -> float:
    below = np.flatnonzero(values < level)
    if not len(below):
        return 0.0
    k = below[-1]
    return float(k + (level - values[k]) / (values[k + 1] - values[k]))
