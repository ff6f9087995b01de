"""From spike times to counts and firing rates."""

import numpy as np

from rigctl.core.arrays import Array


def bin_indices(times_s: Array, rate_hz: float) -> Array:
    # The margin keeps a time of exactly k / rate_hz in bin k despite rounding.
    return np.floor(times_s * rate_hz + 1e-6).astype(np.int64)


def bin_spikes(times_s: Array, *, rate_hz: float, n_bins: int) -> Array:
    """Count spikes in bins from time 0. Those outside the bins are left out.

    Parameters
    ----------
    times_s : array
        Spike times, in seconds.
    rate_hz : float
        Bins per second.
    n_bins : int
    """
    index = bin_indices(times_s, rate_hz)
    return np.bincount(index[(index >= 0) & (index < n_bins)], minlength=n_bins).astype(np.float64)


def smooth(values: Array, n: int) -> Array:
    """The mean over a centred window of `n` samples, which shrinks at the two ends."""
    total = np.concatenate([[0.0], np.cumsum(values)])
    edges = np.arange(len(total))
    centres = edges[:-1] + 0.5
    low, high = np.maximum(centres - n / 2, 0), np.minimum(centres + n / 2, len(values))
    means: Array = (np.interp(high, edges, total) - np.interp(low, edges, total)) / (high - low)
    return means


def psth(
    trials: list[Array], *, duration_s: float, window_s: float = 0.1, step_s: float = 0.025
) -> tuple[Array, Array]:
    """The peri-stimulus time histogram, in a sliding window.

    Parameters
    ----------
    trials : list of arrays
        Each trial's spike times, in seconds from its start.
    duration_s : float
        The trials' length, in seconds.
    window_s : float
        The window's width, in seconds.
    step_s : float
        The seconds from one window to the next.

    Returns
    -------
    (numpy.ndarray, numpy.ndarray)
        The windows' centres in seconds, and the mean rate in Hz.
    """
    spikes = np.sort(np.concatenate(trials))
    centres = np.arange(window_s / 2, duration_s - window_s / 2 + 1e-9, step_s)
    low, high = np.searchsorted(spikes, [centres - window_s / 2, centres + window_s / 2])
    return centres, (high - low) / (window_s * len(trials))


def rebin(values: Array, from_hz: float, to_hz: float) -> Array:
    """Means over bins of another rate, which need not be a whole fraction of the first."""
    size = from_hz / to_hz
    centres = (np.arange(int(len(values) / size + 1e-6)) + 0.5) * size - 0.5
    return np.interp(centres, np.arange(len(values)), smooth(values, max(1, round(size))))
