"""Linear-nonlinear-Poisson models. Pass the measured stimulus, never the command."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from rigctl.errors import InputError, suggest

from .arrays import Array, finite, pearson, positive
from .moments import Moments, Stc, lagged, total, window_sums
from .nonlinearity import Nonlinearity
from .rates import bin_indices, bin_spikes, smooth
from .ridge import ridge_kernel

METHODS = ("recommended", "published", "stc")
N_FOLDS = 4
MAX_LAGS = 4000


@dataclass(frozen=True)
class Model:
    """Unit-norm kernels of shape (n, n_lags), followed by a static nonlinearity."""

    kernels: Array
    stimulus_mean: float
    nonlinearity: Nonlinearity

    def predict(self, stimulus: ArrayLike) -> Array:
        """The response to each sample, taking the stimulus to sit at its mean beforehand."""
        centred = finite("stimulus", stimulus) - self.stimulus_mean
        history = np.zeros(self.kernels.shape[1] - 1)
        return self.nonlinearity(_filter(np.concatenate([history, centred]), self.kernels))


@dataclass(frozen=True)
class Score:
    """A prediction against a held-out response, with both smoothed alike."""

    correlation: float
    rmse: float
    noise_floor: float  # the RMSE of a perfect model; NaN without repeats


def sta(stimulus: ArrayLike, spike_times_s: ArrayLike, *, rate_hz: float, n_lags: int) -> Array:
    """The mean of the mean-subtracted stimulus, 0 to `n_lags - 1` samples before a spike."""
    x = _stimulus(stimulus, rate_hz, n_lags)
    rows = _spike_bins(spike_times_s, rate_hz, len(x), n_lags) - (n_lags - 1)
    windows = lagged(x, n_lags)
    sums = sum(windows[rows[i : i + 512]].sum(axis=0) for i in range(0, len(rows), 512))
    average: Array = sums / len(rows) - window_sums(x, n_lags) / len(windows)
    return average


def stc(stimulus: ArrayLike, spike_times_s: ArrayLike, *, rate_hz: float, n_lags: int) -> Stc:
    """The directions in which spikes change the stimulus variance, by size of the change."""
    x = _stimulus(stimulus, rate_hz, n_lags)
    counts = _counts(spike_times_s, rate_hz, len(x), n_lags)
    with _one_thread():
        return Moments.of(x - x.mean(), counts, n_lags, spiking=True).stc()


def fit(
    stimulus: ArrayLike,
    spike_times_s: ArrayLike,
    *,
    rate_hz: float,
    n_lags: int,
    method: str = "recommended",
) -> Model:
    """A model that predicts the rate in Hz.

    Its kernel is the cross-validated ridge estimate ("recommended"), the plain STA
    ("published"), or the two leading STC filters ("stc").
    """
    x = _stimulus(stimulus, rate_hz, n_lags)
    rate = _counts(spike_times_s, rate_hz, len(x), n_lags) * rate_hz
    return _fit(x, rate, n_lags, method)


def fit_response(stimulus: ArrayLike, response: ArrayLike, *, rate_hz: float, n_lags: int) -> Model:
    """The recommended model of a rate or a calcium trace, sampled like the stimulus."""
    x, y = _stimulus(stimulus, rate_hz, n_lags), finite("response", response)
    if len(y) != len(x):
        raise InputError(f"The stimulus has {len(x)} samples, but the response has {len(y)}.")
    return _fit(x, y, n_lags, "recommended")


def from_moments(folds: list[Moments], pieces: list[tuple[Array, Array]], method: str) -> Model:
    """Kernels from `folds`, and their nonlinearity from (stimulus, response) `pieces`."""
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". {suggest(method, METHODS)}')
    everything = total(folds)
    if method == "recommended":
        kernels = ridge_kernel(folds)[None]
    elif method == "published":
        kernels = everything.covariances()[1][None]
    else:
        kernels = everything.stc().filters[:2]
    kernels = kernels / np.maximum(np.linalg.norm(kernels, axis=1, keepdims=True), 1e-300)
    mean = float(everything.sum_x[0] / everything.n)
    outputs = np.concatenate([_filter(x - mean, kernels) for x, _ in pieces], axis=1)
    response = np.concatenate([y[kernels.shape[1] - 1 :] for _, y in pieces])
    nonlinearity = Nonlinearity.fit(outputs, response)
    if response.min() >= 0:
        nonlinearity = replace(nonlinearity, values=np.maximum(nonlinearity.values, 0))
    return Model(kernels, mean, nonlinearity)


def score(predicted: Array, observed: Array, noise: Array, *, n_smooth: int) -> Score:
    """`noise` is a signal-free trace as noisy as `observed`, such as a split-half difference."""
    predicted, observed, noise = (smooth(a, n_smooth) for a in (predicted, observed, noise))
    rmse, floor = (float(np.sqrt(np.mean(a**2))) for a in (predicted - observed, noise))
    return Score(pearson(predicted, observed), rmse, floor)


def peak_lag_s(kernel: Array, rate_hz: float) -> float:
    """Where the kernel is largest in magnitude, refined between samples by a parabola."""
    size = np.abs(kernel)
    peak, offset = int(size.argmax()), 0.0
    if 0 < peak < len(size) - 1:
        before, top, after = size[peak - 1 : peak + 2]
        offset = float((before - after) / (2 * (before - 2 * top + after)))
    return (peak + offset) / rate_hz


def _fit(x: Array, y: Array, n_lags: int, method: str) -> Model:
    if np.ptp(x) == 0:
        raise InputError("The stimulus is constant, so it can explain nothing.")
    edges = np.unique(np.linspace(n_lags - 1, len(x), N_FOLDS + 1).astype(int))
    parts = [slice(start - n_lags + 1, stop) for start, stop in pairwise(edges)]
    with _one_thread():
        folds = [Moments.of(x[part], y[part], n_lags, spiking=method == "stc") for part in parts]
        return from_moments(folds, [(x, y)], method)


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def _one_thread() -> Any:
    """On matrices this small, BLAS threads cost more than they save."""
    return _libraries().limit(limits=1)


def _filter(stimulus: Array, kernels: Array) -> Array:
    return np.array([np.convolve(stimulus, kernel, "valid") for kernel in kernels])


def _stimulus(stimulus: ArrayLike, rate_hz: float, n_lags: int) -> Array:
    x = finite("stimulus", stimulus)
    positive("rate_hz", rate_hz)
    if not 1 <= n_lags <= min(len(x) - 1, MAX_LAGS):
        raise InputError(
            f"n_lags is {n_lags}. It must be from 1 to {MAX_LAGS}, and less than the "
            f"stimulus's {len(x)} samples."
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
