"""Breaths after the fact: which way the sensor points, and when each inhalation starts."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, block_means, finite, positive, robust_sd
from rigctl.errors import InputError, suggest

from .edges import edges

SensorKind = Literal["pressure", "thermistor", "flow"]
Polarity = Literal["positive", "negative"]

USUAL_POLARITY: dict[str, Polarity] = {
    "pressure": "negative",
    "thermistor": "negative",
    "flow": "positive",
}
MIN_BREATH_S = 0.06
_MIN_BREATHS = 4
_CLEAR_SHAPE = 0.2
_QUICK_LAG_S = 0.05
_HABIT_S = 1.5


def inhalation_onsets(
    signal: ArrayLike,
    *,
    rate_hz: float,
    sensor: str,
    polarity: Polarity | None = None,
    lag_s: float | None = None,
) -> Array:
    """Find when each inhalation starts.

    Parameters
    ----------
    signal : array
        The sniff sensor's signal.
    rate_hz : float
        The sampling rate, in Hz.
    sensor : {"pressure", "flow", "thermistor"}
    polarity : {"positive", "negative"}, optional
        The way that the signal goes during inhalation. Default: what the breaths' shape shows or,
        failing that, the usual one for the sensor.
    lag_s : float, optional
        The sensor's time constant in seconds, which is then undone.

    Returns
    -------
    numpy.ndarray
        In seconds from the first sample.
    """
    x, factor = _thinned(signal, rate_hz, sensor)
    if len(x) < 8 or not is_breathing(x):
        return np.empty(0)
    polarity = polarity or find_polarity(x, rate_hz=rate_hz / factor, sensor=sensor, lag_s=lag_s)
    by_slope = sensor == "thermistor" and not lag_s
    flow = _slope(x, rate_hz / factor) if by_slope else _airflow(x, rate_hz / factor, lag_s)
    flow *= sign_of(polarity or USUAL_POLARITY[sensor])
    strong = np.quantile(flow, 0.95)
    rises, falls = edges(flow, 0.05 * strong, 0.25 * strong, was_high=True)
    ends = np.append(falls, len(flow))
    if by_slope:
        rises = _not_recoveries(flow, rises, ends[np.searchsorted(falls, rises)], rate_hz / factor)

    onsets: list[float] = []
    for rise in rises:
        after = np.searchsorted(falls, rise)
        start = ends[after - 1]
        peak = rise + flow[rise : ends[after]].argmax()
        # The upstroke, followed back to no flow, is unmoved by a pause before the breath.
        upstroke = flow[start : peak + 1] / flow[peak]
        if by_slope:
            upstroke = _after_pause(upstroke)
            start = peak + 1 - len(upstroke)
        early, late = _last_crossing(upstroke, 0.2), _last_crossing(upstroke, 0.6)
        onset = ((start + early - (late - early) / 2) * factor + (factor - 1) / 2) / rate_hz
        if onset >= (onsets[-1] + MIN_BREATH_S if onsets else 0):
            onsets.append(onset)
    return np.array(onsets)


def find_polarity(
    signal: ArrayLike, *, rate_hz: float, sensor: str, lag_s: float | None = None
) -> Polarity | None:
    """The way the signal goes during inhalation, or None if the breaths' shape does not tell."""
    x, factor = _thinned(signal, rate_hz, sensor)
    rate_hz /= factor
    if len(x) < 8 or not is_breathing(x):
        return None
    if sensor != "thermistor" or lag_s:
        return _polarity_of(_airflow(x, rate_hz, lag_s), rate_hz)
    # An unknown lag can mimic the other polarity, so a slow and a quick sensor must agree.
    slope = _slope(x, rate_hz)
    found = _polarity_of(slope, rate_hz)
    if not found or found != _polarity_of(_airflow(x, rate_hz, _QUICK_LAG_S), rate_hz):
        return None
    low, high = np.quantile(sign_of(found) * slope, [0.05, 0.95])
    return found if high > -1.1 * low else None


def sign_of(polarity: Polarity) -> int:
    if polarity not in ("positive", "negative"):
        raise InputError(f'polarity must be "positive" or "negative", not {polarity!r}.')
    return 1 if polarity == "positive" else -1


def is_breathing(x: Array) -> bool:
    """False for a flat or unplugged sensor, whose spread is all sample-to-sample noise."""
    return bool(x.std() > 1.5 * robust_sd(np.diff(x, 2)) / np.sqrt(6) and np.ptp(x) > 0)


def _thinned(signal: ArrayLike, rate_hz: float, sensor: str) -> tuple[Array, int]:
    """The signal at under 2 kHz, and the samples behind each of its values."""
    if sensor not in USUAL_POLARITY:
        raise InputError(f'There is no sensor "{sensor}". {suggest(sensor, USUAL_POLARITY)}')
    positive("rate_hz", rate_hz)
    factor = max(1, int(rate_hz // 1000))
    return block_means(finite("signal", signal), factor), factor


def _smoothed(x: Array, sd: float) -> Array:
    """Smooth by a Gaussian, without SciPy, which acquisition cannot wait to load."""
    reach = int(4 * sd + 0.5)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sd) ** 2)
    return np.convolve(np.pad(x, reach, "symmetric"), bell / bell.sum(), "valid")


def _slope(x: Array, rate_hz: float) -> Array:
    """A thermistor's slope, which stands in for the airflow that its temperature integrates."""
    return np.asarray(np.gradient(_smoothed(x, 0.008 * rate_hz)))


def _airflow(x: Array, rate_hz: float, lag_s: float | None) -> Array:
    if lag_s:
        x = _smoothed(x, min(lag_s / 4, 0.008) * rate_hz)
        x = x + lag_s * rate_hz * np.gradient(x)
    # As much air goes out as comes in, so the local mean is the level of no flow.
    coarse = min(max(1, int(rate_hz // 50)), len(x))
    level = _smoothed(block_means(x, coarse), 0.6 * rate_hz / coarse)
    level = np.interp(np.arange(len(x)), (np.arange(len(level)) + 0.5) * coarse, level)
    return np.asarray(_smoothed(x, 0.002 * rate_hz) - level)


def _polarity_of(flow: Array, rate_hz: float) -> Polarity | None:
    """The polarity by which inhalation is the briefer half of a breath, with no pause after it."""
    low, high = np.quantile(flow, [0.05, 0.95])
    ups, downs = edges(flow, 0.4 * low, 0.4 * high, was_high=bool(flow[0] > 0))
    if min(len(ups), len(downs)) < _MIN_BREATHS:
        return None
    turns = np.sort(np.concatenate([ups, downs]))
    strong = np.cumsum((flow > 0.4 * high) | (flow < 0.4 * low))
    lobes = np.diff(strong[turns - 1])
    pauses = np.diff(turns) - lobes
    # Each row compares, breath by breath, the downward half with the upward one.
    first = int(turns[0] != ups[0])
    n = (len(lobes) - first) // 2
    halves = np.array([lobes, pauses + 0.01 * rate_hz])[:, first : first + 2 * n]
    cues = np.log(halves[:, 1::2] / halves[:, ::2]).mean(axis=0)
    clear = abs(cues.mean()) > max(_CLEAR_SHAPE, 3 * cues.std() / np.sqrt(n))
    if not clear:
        return None
    return "positive" if cues.mean() > 0 else "negative"


def _not_recoveries(slope: Array, rises: Array, stops: Array, rate_hz: float) -> Array:
    """In a long pause a thermistor cools and settles, so two rises come with no exhalation between.

    The inhalation is the later one, unless that is much the smaller. Pauses are a habit: one such
    pair alone is more likely two inhalations.
    """
    level = np.append(0, np.cumsum(slope))
    sizes = level[stops] - level[rises]
    warming = level[stops[:-1]] - level[rises[1:]]
    pairs = np.flatnonzero((warming < 0.2 * sizes[:-1]) & (sizes[1:] > 0.5 * sizes[:-1]))
    near = np.diff(rises[pairs], prepend=-np.inf, append=np.inf) < _HABIT_S * rate_hz
    return np.delete(rises, pairs[near[:-1] | near[1:]])


def _after_pause(upstroke: Array) -> Array:
    """A thermistor cools in a pause too. The inhalation is the rise from the knee that follows."""
    back = upstroke[::-1]
    steps = -np.diff(back)
    knees = np.flatnonzero((steps < 0.3 * np.maximum.accumulate(steps)) & (back[1:] < 0.75))
    if not len(knees):
        return upstroke
    level = max(back[foot := knees[0] + 1], 0)
    rise: Array = (upstroke[-foot - 1 :] - level) / (1 - level)
    return rise


def _last_crossing(values: Array, level: float) -> float:
    below = np.flatnonzero(values < level)
    if not len(below):
        return 0.0
    k = below[-1]
    return float(k + (level - values[k]) / (values[k + 1] - values[k]))
