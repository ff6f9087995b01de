"""How faithfully an odor waveform was delivered."""

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite


def deviations(trials: ArrayLike, *, rate_hz: float, bandwidth_hz: float = 30) -> Array:
    """Each repeat's RMS deviation from the mean trial below a frequency, over the mean level."""
    from scipy import fft

    values = finite("trials", trials, 2)
    n = values.shape[1]
    slow = fft.dct(values - values.mean(axis=0), norm="ortho")[
        :, : int(2 * n * bandwidth_hz / rate_hz) + 1
    ]
    return np.asarray(np.sqrt(np.sum(slow**2, axis=1) / n) / abs(values.mean()))


def spectrum(values: ArrayLike, *, rate_hz: float) -> tuple[Array, Array]:
    """Frequencies about 2 Hz apart, and the power in each, per Hz."""
    from scipy.signal import welch

    signal = finite("values", values)
    size = min(round(rate_hz / 2), len(signal))
    frequencies, power = welch(signal - signal.mean(), rate_hz, nperseg=size, detrend=False)
    return frequencies[1:], power[1:]
