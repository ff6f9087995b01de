"""Linear-nonlinear-Poisson models. Pass the measured stimulus, never the command."""

import numpy as np
from numpy.typing import ArrayLike

from rigctl.analysis.rates import bin_indices, bin_spikes
from rigctl.core.arrays import Array, finite, positive
from rigctl.core.threads import one_thread
from rigctl.errors import InputError

from . import likelihood
from .methods import METHODS, estimate
from .model import Model, peak_lag_s
from .moments import Moments, Stc, lagged, window_sums
from .significance import Significance, by_shifting
from .validation import HeldOut, Repeats, Score

__all__ = [
    "METHODS", "HeldOut", "Model", "Repeats", "Score", "Significance", "Stc",
    "fit", "fit_response", "peak_lag_s", "sta", "stc", "stc_significance",
]  # fmt: skip

MAX_LAGS = 4000


def sta(stimulus: ArrayLike, spike_times_s: ArrayLike, *, rate_hz: float, n_lags: int) -> Array:
    """The spike-triggered average of the stimulus, with its mean subtracted.

    Parameters
    ----------
    stimulus : array
        The measured stimulus, in any unit. Never pass the command.
    spike_times_s : array
        In seconds from the stimulus's first sample.
    rate_hz : float
        The sampling rate, in Hz.
    n_lags : int
        The kernel's length, in samples.

    Returns
    -------
    numpy.ndarray
        From 0 to `n_lags - 1` samples before a spike, in the stimulus's unit.
    """
    x = _stimulus(stimulus, rate_hz, n_lags)
    rows = _spike_bins(spike_times_s, rate_hz, len(x), n_lags) - (n_lags - 1)
    windows = lagged(x, n_lags)
    sums = sum(windows[rows[i : i + 512]].sum(axis=0) for i in range(0, len(rows), 512))
    average: Array = sums / len(rows) - window_sums(x, n_lags) / len(windows)
    return average


def stc(
    stimulus: ArrayLike,
    spike_times_s: ArrayLike,
    *,
    rate_hz: float,
    n_lags: int,
    whiten: bool = False,
) -> Stc:
    """The spike-triggered covariance: the directions in which spikes change the variance.

    Parameters
    ----------
    stimulus : array
        The measured stimulus, in any unit. Never pass the command.
    spike_times_s : array
        In seconds from the stimulus's first sample.
    rate_hz : float
        The sampling rate, in Hz.
    n_lags : int
        The kernel's length, in samples.
    whiten : bool
        Whether to correct for the stimulus's own correlations.

    Returns
    -------
    Stc
        With the largest change first.
    """
    x = _stimulus(stimulus, rate_hz, n_lags)
    counts = _counts(spike_times_s, rate_hz, len(x), n_lags)
    with one_thread():
        # Over this many spikes, single precision errs a million times less than chance does.
        quick = counts.sum() > 10_000 and 1e-12 < np.ptp(x) < 1e12
        moments = Moments.of(x - x.mean(), counts, n_lags, spiking=True, quick=quick)
        return moments.stc(whiten=whiten)


def stc_significance(
    stimulus: ArrayLike, spike_times_s: ArrayLike, *, rate_hz: float, n_lags: int, seed: int = 0
) -> Significance:
    """How many STC dimensions are more than chance, by shifting the spikes in time.

    For frozen noise, pass the stimulus once, and the spikes of all its repeats together.

    Parameters
    ----------
    stimulus : array
        The measured stimulus, in any unit. Never pass the command.
    spike_times_s : array
        In seconds from the stimulus's first sample.
    rate_hz : float
        The sampling rate, in Hz.
    n_lags : int
        The kernel's length, in samples.
    seed : int
        Fixes the random draws.

    Returns
    -------
    Significance
    """
    x = _varying(_stimulus(stimulus, rate_hz, n_lags), "stimulus", n_lags)
    with one_thread():
        return by_shifting([(x, _counts(spike_times_s, rate_hz, len(x), n_lags))], n_lags, seed)


def fit(
    stimulus: ArrayLike,
    spike_times_s: ArrayLike,
    *,
    rate_hz: float,
    n_lags: int,
    method: str = "recommended",
    degree: int | None = None,
    history_s: float = 0,
    penalty: float | None = None,
) -> Model:
    """Fit a linear-nonlinear-Poisson model to spikes.

    Parameters
    ----------
    stimulus : array
        The measured stimulus, in any unit. Never pass the command.
    spike_times_s : array
        In seconds from the stimulus's first sample.
    rate_hz : float
        The sampling rate, in Hz.
    n_lags : int
        The kernel's length, in samples.
    method : str
        One of `METHODS`.
    degree : int, optional
        Make the nonlinearity a polynomial of this degree, from 1 to 9.
    history_s : float
        For how many seconds each spike changes the rate.
    penalty : float, optional
        In place of the one that the fit would pick. 1 suits a kernel that moves the rate by about
        its mean, and more makes the kernel smoother.

    Returns
    -------
    Model
        It predicts the rate in Hz.

    Examples
    --------
    >>> model = fit(pid, spike_times_s, rate_hz=1000, n_lags=200)
    >>> rate_hz = model.predict(pid)
    """
    x = _varying(_stimulus(stimulus, rate_hz, n_lags), "stimulus", n_lags)
    rate = _varying(_counts(spike_times_s, rate_hz, len(x), n_lags) * rate_hz, "rate", n_lags)
    if not 0 <= history_s * rate_hz <= n_lags - 1:
        raise InputError(f"history_s must be from 0 to the kernel's {(n_lags - 1) / rate_hz:g} s.")
    if degree not in (None, *range(1, 10)):
        raise InputError(f"degree must be a whole number from 1 to 9, not {degree}.")
    if penalty is not None and not 1e-6 <= penalty <= 1e6:
        raise InputError(f"penalty must be from 1e-6 to 1e6, not {penalty}.")
    n_history = int(np.ceil(history_s * rate_hz - 1e-6))
    with one_thread():
        return estimate(
            [(x, rate)],
            rate_hz=rate_hz,
            n_lags=n_lags,
            method=method,
            degree=degree,
            n_history=n_history,
            penalty=penalty,
        )


def fit_response(stimulus: ArrayLike, response: ArrayLike, *, rate_hz: float, n_lags: int) -> Model:
    """Fit the recommended model to a graded response.

    Parameters
    ----------
    stimulus : array
        The measured stimulus, in any unit. Never pass the command.
    response : array
        A firing rate or a calcium trace, sampled like the stimulus.
    rate_hz : float
        The sampling rate, in Hz.
    n_lags : int
        The kernel's length, in samples.

    Returns
    -------
    Model
        It predicts in the response's unit.
    """
    x, y = (
        _varying(_stimulus(stimulus, rate_hz, n_lags), "stimulus", n_lags),
        finite("response", response),
    )
    if len(y) != len(x):
        raise InputError(f"The stimulus has {len(x)} samples, but the response has {len(y)}.")
    _varying(y, "response", n_lags)
    with one_thread():
        moments = Moments.of(x, y, n_lags, spiking=False)
        prior = likelihood.graded_prior(moments, [(x, y)])
        return likelihood.fit([(x, y)], moments, prior, rate_hz=rate_hz, spiking=False)


def _varying(values: Array, name: str, n_lags: int) -> Array:
    if np.ptp(values[n_lags - 1 :]) == 0:
        raise InputError(f"The {name} is constant, so there is nothing to fit.")
    return values


def _stimulus(stimulus: ArrayLike, rate_hz: float, n_lags: int) -> Array:
    x = finite("stimulus", stimulus)
    positive("rate_hz", rate_hz)
    if not isinstance(n_lags, int | np.integer) or not 1 <= n_lags <= min(len(x) - 1, MAX_LAGS):
        raise InputError(
            f"n_lags is {n_lags}. It must be an integer from 1 to {MAX_LAGS}, and less than "
            f"the stimulus's {len(x)} samples."
        )
    return x


def _spike_bins(spike_times_s: ArrayLike, rate_hz: float, n_bins: int, n_lags: int) -> Array:
    bins = bin_indices(finite("spike_times_s", spike_times_s), rate_hz)
    usable: Array = bins[(bins >= n_lags - 1) & (bins < n_bins)]
    if not len(usable):
        raise InputError(
            f"No spike falls between {(n_lags - 1) / rate_hz:g} and {n_bins / rate_hz:g} s, "
            "where the stimulus has a full history. Are the spike times in seconds?"
        )
    return usable


def _counts(spike_times_s: ArrayLike, rate_hz: float, n_bins: int, n_lags: int) -> Array:
    bins = _spike_bins(spike_times_s, rate_hz, n_bins, n_lags)
    return bin_spikes(bins, rate_hz=1, n_bins=n_bins)
