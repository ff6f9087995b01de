"""Onsets finer than a frame, from the shape of the rise, so that amplitude does not bias them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from .arrays import Array

_ONSET_STEP_S = 0.002
_SEARCH_S = 0.16
_RISE_S = 0.12
_REST_S = 0.25
# Rises follow 1 - exp(-(t / tau) ** power): from an abrupt start to a gentle one.
_TAU_S, _POWER = (
    grid.ravel() for grid in np.meshgrid(np.geomspace(0.015, 0.4, 14), [1.0, 1.3, 1.6, 2.0])
)


def fit_onsets(traces: Array, times: Array, variance: Array, window_s: float) -> Array:
    """The posterior mean onset of each (roi, time) trace, whose frames have that `variance`."""
    step = times[1] - times[0]
    rest = (times < 0) & (times >= -max(_REST_S, 3.5 * step))
    traces = traces - traces[:, rest].mean(axis=1, keepdims=True)
    smooth = ndimage.gaussian_filter1d(traces, 0.015 / step, axis=1, mode="nearest")
    smooth[:, (times < 0) | (times > window_s + 0.1)] = -np.inf
    anchors = _first_rise(smooth, np.sqrt(variance), step)

    reach = max(_SEARCH_S, 4 * step)
    before = np.arange(-_ONSET_STEP_S * 5, reach + _ONSET_STEP_S, _ONSET_STEP_S)
    frames = np.arange(-round((reach + _REST_S) / step), max(2, round(0.07 / step)) + 1)
    since = np.maximum(frames * step + before[:, None], 0)
    shapes = 1 - np.exp(-((since / _TAU_S[:, None, None]) ** _POWER[:, None, None]))

    index = anchors[:, None] + frames
    inside = (index >= 0) & (index < len(times))
    data = np.take_along_axis(traces, np.clip(index, 0, len(times) - 1), axis=1) * inside
    n = inside.sum(axis=1)
    data = (data - (data.sum(axis=1) / n)[:, None]) * inside
    flat, weights = shapes.reshape(-1, len(frames)), inside.astype(np.float64)
    energy = weights @ (flat**2).T - (weights @ flat.T) ** 2 / n[:, None]
    explained = np.maximum(data @ flat.T, 0) ** 2 / np.maximum(energy, 1e-12)
    onsets = times[anchors][:, None] - before
    explained = explained.reshape(len(traces), len(_TAU_S), len(before))
    explained = np.where((onsets >= -_ONSET_STEP_S / 2)[:, None], explained, -np.inf)

    best = explained.max(axis=(1, 2))
    misfit = np.maximum(variance, (np.sum(data**2, axis=1) - best) / n)
    likelihood = np.exp((explained - best[:, None, None]) / (2 * misfit[:, None, None]))
    prior = _shared_shapes(likelihood.sum(axis=2))
    posterior = np.einsum("rso,s->ro", likelihood, prior)
    mean: Array = np.sum(posterior * onsets, axis=1) / posterior.sum(axis=1)
    return np.maximum(mean, 0)


def _first_rise(smooth: Array, sd: Array, step: float) -> Array:
    """The frame at which a trace is well up its first rise. Later sniffs add rises of their own."""
    top, frames = smooth.max(axis=1, keepdims=True), np.arange(smooth.shape[1])
    main = (smooth >= 0.4 * top).argmax(axis=1)
    # A smaller, earlier rise counts only if it is clear of the noise, and lasts.
    n = max(2, round(_RISE_S / 2 / step))
    lasting = sliding_window_view(smooth, n, axis=1).min(axis=2)
    clear = lasting >= np.maximum(4 * sd[:, None], 0.1 * top)
    begun = np.where(clear.any(axis=1), clear.argmax(axis=1), len(frames))[:, None]
    first = (frames >= begun) & (frames <= begun + _RISE_S / step)
    up = first & (smooth >= 0.4 * np.where(first, smooth, 0).max(axis=1, keepdims=True))
    frame: Array = np.where(up.any(axis=1), np.minimum(up.argmax(axis=1), main), main)
    return frame


def _shared_shapes(evidence: Array) -> Array:
    """How common each rise shape is. Glomeruli share an indicator, so the strong teach the weak."""
    prior = np.full(evidence.shape[1], 1 / evidence.shape[1])
    for _ in range(30):
        share = evidence * prior
        counts = (share / share.sum(axis=1, keepdims=True)).sum(axis=0) + 1 / len(prior)
        prior = counts / counts.sum()
    return prior
