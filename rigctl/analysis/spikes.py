"""Spike detection in extracellular voltage."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rigctl.errors import InputError

from .arrays import Array, finite, robust_sd

MIN_RATE_HZ = 4000
_BAND_HZ = (200, 2000)


def detect(
    voltage: ArrayLike,
    *,
    rate_hz: float,
    threshold_sd: float = 5.0,
    dead_time_s: float = 0.0025,
    polarity: Literal["either", "positive", "negative"] = "either",
) -> Array:
    """The time of each spike's largest deflection."""
    from scipy import signal  # late: it is slow to load, and an imaging rig never needs it

    x = finite("voltage", voltage)
    if not rate_hz >= MIN_RATE_HZ:
        raise InputError(f"Spike detection needs {MIN_RATE_HZ} Hz or more, not {rate_hz:g} Hz.")
    if len(x) < 32 or np.ptp(x) == 0:
        return np.empty(0)
    filtered = signal.sosfiltfilt(_band_pass(rate_hz), x)
    size = {"either": np.abs, "positive": np.positive, "negative": np.negative}[polarity](filtered)
    dead = max(1, round(dead_time_s * rate_hz))
    # The floor keeps a noise-free or clipped stretch from setting the threshold to zero.
    noise = max(robust_sd(filtered[:: max(1, int(rate_hz // 5000))]), 1e-4 * size.max())
    peaks, _ = signal.find_peaks(size, height=threshold_sd * noise, distance=dead)
    # A large spike rings beyond the dead time; its lobes are much smaller than itself.
    heights, close = size[peaks], np.diff(peaks) < 2 * dead
    lobe = np.zeros(len(peaks), dtype=bool)
    lobe[1:] |= close & (heights[1:] < 0.4 * heights[:-1])
    lobe[:-1] |= close & (heights[:-1] < 0.4 * heights[1:])
    times: Array = peaks[~lobe] / rate_hz
    return times


@lru_cache
def _band_pass(rate_hz: float) -> Array:
    from scipy import signal

    band = _BAND_HZ[0], min(_BAND_HZ[1], 0.45 * rate_hz)
    return signal.butter(2, band, "bandpass", fs=rate_hz, output="sos")
