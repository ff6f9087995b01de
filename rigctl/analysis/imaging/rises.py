"""Where responses first rise, to within a few frames, and how that varies from trial to trial.

Trials are (trial, roi, time). An ROI's anchor is the frame at which it is well up its first rise.
"""

import numpy as np
from scipy import ndimage

from rigctl.core.arrays import Array

from .noise import Noise
from .responses import REST_S

AFTER_S = 0.07  # of the rise after its anchor; any more would take in the next sniff
_RISE_S = 0.12
_MOST_LAG_S = 0.1


def first_rises(trials: Array, variance: Array, times: Array, window_s: float) -> Array:
    """The anchors. Later sniffs add rises of their own. `variance` is that of the trials' mean."""
    step = times[1] - times[0]
    rest = (times < 0) & (times >= -max(REST_S, 3.5 * step))
    smooth = _smooth_mean(trials, step) - trials[..., rest].mean(axis=(0, 2))[:, None]
    doubt = np.maximum(np.sqrt(variance)[:, None], trials.std(axis=0) / np.sqrt(len(trials)))
    searched = (times >= 0) & (times <= window_s + 0.1)
    n, frames = max(2, round(_RISE_S / 2 / step)), np.arange(smooth.shape[1])
    lasting = ndimage.minimum_filter1d(smooth, n, axis=1, mode="nearest", origin=-(n // 2))
    smooth, lasting = (np.where(searched, x, -np.inf) for x in (smooth, lasting))
    top = smooth.max(axis=1, keepdims=True)
    # Noise may reach as high as a weak response, but does not stay there.
    main = ((smooth >= 0.4 * top) & (lasting >= 0.3 * top) | (smooth == top)).argmax(axis=1)
    # A smaller, earlier rise counts only if it is clear of the noise, and the trials agree on it.
    clear = lasting >= np.maximum(3 * doubt, 0.1 * top)
    begun = np.where(clear.any(axis=1), clear.argmax(axis=1), len(frames))[:, None]
    first = (frames >= begun) & (frames <= begun + _RISE_S / step)
    up = first & (smooth >= 0.4 * np.where(first, smooth, 0).max(axis=1, keepdims=True))
    frame: Array = np.where(up.any(axis=1), np.minimum(up.argmax(axis=1), main), main)
    return frame


def jitter_of(trials: Array, anchors: Array, variance: Array, noise: Noise, step: float) -> float:
    """The variance of the onsets from trial to trial, in seconds squared, beyond the noise's."""
    if len(trials) < 3:
        return 0.0
    frames = np.arange(-max(int(0.06 / step + 1e-6), 2), max(2, round(AFTER_S / step)) + 1)
    index = np.clip(anchors[:, None] + frames, 0, trials.shape[2] - 1)
    smooth = _smooth_mean(trials, step)
    rise, slope = (
        np.take_along_axis(x, index, axis=1) for x in (smooth, np.gradient(smooth, axis=1))
    )
    sharp = np.take_along_axis(np.gradient(trials.mean(axis=0), axis=1), index, axis=1)
    rise, slope = (x - x.mean(axis=1, keepdims=True) for x in (rise, slope))
    # Keep the part of the slope that neither a change of level nor one of size can imitate.
    slope -= rise * (np.sum(slope * rise, 1) / np.maximum(np.sum(rise**2, 1), 1e-300))[:, None]
    deviations = np.take_along_axis(trials - trials.mean(axis=0), index[None], axis=2)
    seen = np.sum(np.einsum("krt,rt->kr", deviations, slope) ** 2, axis=0) / (len(trials) - 1)
    chance = np.maximum(
        variance * np.sum(slope @ noise.matrix(index.shape[1]) * slope, axis=1), 1e-300
    )
    gain = np.sum(slope * sharp, axis=1) ** 2
    jitter = 0.1
    for _ in range(3):
        weights = gain / np.maximum(chance + jitter * gain, 1e-150) ** 2
        jitter = max(weights @ (seen - chance) / max(weights @ gain, 1e-300), 0)
    return float(jitter * step**2)


def in_step(trials: Array, anchors: Array, variance: Array, step: float) -> tuple[Array, Array]:
    """The trials, each moved by the whole frames by which all its rises lag; and those seconds."""
    last, most = trials.shape[2] - 1, max(1, round(_MOST_LAG_S / step))
    tried = np.arange(-most, most + 1)
    index = anchors[:, None] + np.arange(-2 * most, most + 1)
    data = np.take_along_axis(trials, index.clip(0, last)[None], axis=2)
    moved = trials
    for _ in range(3):
        mean = _smooth_mean(moved, step)
        rises = np.take_along_axis(mean[None], (index - tried[:, None, None]).clip(0, last), axis=2)
        rises -= rises.mean(axis=2, keepdims=True)
        rises /= np.sqrt(np.maximum(np.sum(rises**2, axis=2) * variance, 1e-300))[..., None]
        fits = np.maximum(np.einsum("krt,lrt->klr", data, rises), 0) ** 2
        lags = tried[fits.sum(axis=2).argmax(axis=1)]
        lags -= round(lags.mean())
        frames = (np.arange(last + 1) + lags[:, None, None]).clip(0, last)
        moved = np.take_along_axis(trials, frames, axis=2)
    return moved, lags * step


def _smooth_mean(trials: Array, step: float) -> Array:
    smooth: Array = ndimage.gaussian_filter1d(trials.mean(axis=0), 0.015 / step, mode="nearest")
    return smooth
