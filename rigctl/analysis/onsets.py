"""Onsets finer than a frame, from the shape of the rise, so that amplitude does not bias them.

Glomeruli share an indicator, so their rises are taken to have one unknown form, at speeds that
scatter about an unknown mean. Each onset is averaged over all that the data leave possible.
"""

from functools import cache

import numpy as np
from scipy import ndimage, special

from .arrays import Array
from .responses import REST_S, Responses

_ONSET_STEP_S = 0.002
_SEARCH_S = 0.16
_RISE_S = 0.12
_AFTER_S = 0.07  # any more would take in the next sniff
_HALF_RISES_S = np.geomspace(0.006, 0.3, 24)
# A rise is the impulse response of a chain of lags, here in units of the middle one. Data barely
# tell a gentle start from a later, abrupt one, so each has a log prior that favours the plain.
_CHAINS = {
    (1, fast, slow): -0.7 * k
    for k, fast in enumerate((0, 0.1, 0.25, 0.5, 0.95))
    for slow in (1.1, 5, 50)
} | {(1, 0.9, 0.8, 50): -5.0}
_RAMP_PRIOR, _COSINE_PRIOR = -1.0, -5.0
_SCATTERS = (0.07, 0.15, 0.25, 0.4)  # of the logarithm of the speed
_ODD_SHARE = 0.01  # of rises may have any form
_MODEL_ERROR = 0.01  # of the amplitude
_SHARPEST_FIT = 8000  # a larger chi-square would fall between the points of the grids
_BATCH = 16


def fit_onsets(responses: Responses, times: Array, window_s: float) -> Array:
    """Three rows: the onset of each responding ROI, and the two ends of its 90% interval."""
    found, step = responses.found, times[1] - times[0]
    trials, noise = responses.trials[:, found], responses.noise
    variance = (noise.variance * responses.share)[found]
    traces = trials.mean(axis=0)
    level = traces[:, (times < 0) & (times >= -max(REST_S, 3.5 * step))].mean(axis=1, keepdims=True)
    smooth = ndimage.gaussian_filter1d(traces - level, 0.015 / step, axis=1, mode="nearest")
    doubt = np.maximum(np.sqrt(variance)[:, None], trials.std(axis=0) / np.sqrt(len(trials)))
    anchors = _first_rise(smooth, (times >= 0) & (times <= window_s + 0.1), doubt, step)

    reach = max(_SEARCH_S, 4 * step)
    leads = np.linspace(-0.01, reach, round(_SEARCH_S / _ONSET_STEP_S) + 6)
    frames = np.arange(-round((reach + REST_S) / step), max(2, round(_AFTER_S / step)) + 1)
    index = np.clip(anchors[:, None] + frames, 0, len(times) - 1)
    data = np.take_along_axis(traces, index, axis=1)
    variance = np.maximum(variance, (1e-4 * np.ptp(data, axis=1)) ** 2)  # as in data without noise
    error = np.median((_MODEL_ERROR * np.ptp(data, axis=1)) ** 2 / variance) + 0.02
    covariance = noise.matrix(len(frames))
    rising = frames >= -max(0.06 / step, 2)
    jitter = _jitter(trials, smooth, index[:, rising], noise.variance[found], covariance) * step**2
    shapes = _shapes(frames * step + leads[:, None], np.sqrt(jitter))

    # A trace that ends inside its stretch is fitted on the frames that it has.
    inside = index == anchors[:, None] + frames
    few = max(1, round(0.02 / step))  # so that many traces share their frames
    inside &= np.arange(len(frames)) >= -(-inside.argmax(axis=1, keepdims=True) // few) * few
    moments = np.empty((3, len(traces), shapes.shape[0] * shapes.shape[1]))
    for kept in np.unique(inside, axis=0):
        rois = np.flatnonzero((inside == kept).all(axis=1))
        matrix = covariance[np.ix_(kept, kept)] + error * np.eye(kept.sum())
        scaled = data[rois][:, kept] / np.sqrt(variance[rois, None])
        onsets = times[anchors[rois], None] - leads
        moments[:, rois] = _moments(scaled, shapes[..., kept], matrix, onsets)
    evidence, first, second = moments
    weights = _shape_weights(evidence.reshape(len(traces), *shapes.shape[:2]))
    weights *= evidence
    weights /= weights.sum(axis=1, keepdims=True)
    means = first / evidence
    grid = (leads[1] - leads[0]) ** 2 / 12
    sds = np.sqrt(np.maximum(second / evidence - means**2, grid) + jitter / len(trials))
    bounds = [_quantile(weights, means, sds, share) for share in (0.05, 0.95)]
    return np.asarray(np.maximum([np.sum(weights * means, axis=1), *bounds], 0))


def _quantile(weights: Array, means: Array, sds: Array, share: float) -> Array:
    """Of each row's mixture of Gaussians, by bisection."""
    rows, columns = np.nonzero(weights > 1e-4)
    weights, means, sds = weights[rows, columns], means[rows, columns], sds[rows, columns]
    total = np.bincount(rows, weights)
    at = np.bincount(rows, weights * means) / total
    step = 2 * np.sqrt(np.bincount(rows, weights * (sds**2 + (means - at[rows]) ** 2)))
    for _ in range(8):
        below = np.bincount(rows, weights * special.ndtr((at[rows] - means) / sds)) / total
        at, step = at + step * np.sign(share - below), step / 2
    return at


def _moments(data: Array, shapes: Array, covariance: Array, onsets: Array) -> Array:
    """For each trace and shape, the likelihood summed over onsets, times 1, t and t squared."""
    precision = np.linalg.inv(covariance)
    level = precision.sum(axis=1)
    precision -= np.outer(level, level) / level.sum()
    flat = shapes.reshape(-1, shapes.shape[-1])
    used = flat.any(axis=0)
    flat = flat[:, used]
    energy = np.einsum("st,st->s", flat @ precision[np.ix_(used, used)].astype(np.float32), flat)
    flat /= np.sqrt(np.maximum(energy, 1e-6 * energy.max()))[:, None]
    weighted = data @ precision
    moments = []
    for k in range(0, len(data), _BATCH):
        part, at = slice(k, k + _BATCH), onsets[k : k + _BATCH]
        fit = weighted[part][:, used].astype(np.float32) @ flat.T
        fit = np.maximum(fit, 0, out=fit).reshape(len(at), -1, at.shape[1])
        possible = (at >= -_ONSET_STEP_S / 2).astype(np.float32)
        fit *= possible[:, None]
        fit *= fit
        best = fit.max(axis=(1, 2))
        misfit = (np.sum(weighted[part] * data[part], axis=1) - best) / max(data.shape[1] - 3, 1)
        # A rise that no shape describes gives a less certain onset.
        doubt = np.maximum(np.maximum(misfit - 0.25, 1), best / _SHARPEST_FIT)
        fit -= best[:, None, None]
        fit *= (0.5 / doubt).astype(np.float32)[:, None, None]
        np.exp(np.maximum(fit, -60, out=fit), out=fit)
        powers = possible[..., None] * at[..., None] ** np.arange(3)
        moments.append(fit @ powers.astype(np.float32))
    return np.moveaxis(np.concatenate(moments), 2, 0)


def _shape_weights(evidence: Array) -> Array:
    """Each ROI's prior over (form, speed), as the other ROIs' `evidence` has taught it."""
    speeds = np.log(_HALF_RISES_S)
    centres = np.linspace(speeds[0], speeds[-1], 2 * len(speeds) - 1)
    priors = np.vstack([np.exp(-0.5 * ((speeds - centres[:, None]) / s) ** 2) for s in _SCATTERS])
    priors /= priors.sum(axis=1, keepdims=True)
    odd = _ODD_SHARE * evidence.mean(axis=(1, 2), keepdims=True)
    chance = (1 - _ODD_SHARE) * evidence @ priors.T + odd
    logs = np.log(chance).sum(axis=0) + np.c_[[_RAMP_PRIOR, _COSINE_PRIOR, *_CHAINS.values()]]
    belief = np.exp(logs - logs.max()) / chance
    weights: Array = (1 - _ODD_SHARE) * belief @ priors
    weights += _ODD_SHARE * belief.sum(axis=(1, 2), keepdims=True) / evidence[0].size
    return weights.reshape(len(evidence), -1)


@cache
def _forms() -> tuple[Array, Array]:
    """Rises from abrupt to gentle, against time in units of what each takes to half its peak."""
    t = np.concatenate([[0], np.geomspace(0.005, 200, 600)])
    forms = [np.minimum(t, 1), 1 - np.cos(np.minimum(t, np.pi))]
    for chain in _CHAINS:
        rates = 1 / np.array([tau for tau in chain if tau])
        weights = 1 / np.prod(rates - rates[:, None] + np.eye(len(rates)), axis=1)
        forms.append(weights @ np.exp(-rates[:, None] * t))
    scaled = np.array([form / form.max() for form in forms])
    halves = [np.interp(0.5, f[: f.argmax()], t[: f.argmax()]) for f in scaled]
    return t / np.array(halves)[:, None], scaled


@cache
def _table(last_ms: int) -> Array:
    """(form, speed, millisecond since the onset)."""
    since = np.arange(last_ms + 1) / 1000 / _HALF_RISES_S[:, None]
    return np.array([np.interp(since, t, form) for t, form in zip(*_forms(), strict=True)], "f4")


def _shapes(since_s: Array, jitter_s: float) -> Array:
    """(form, speed, *since_s.shape), smeared as a mean of trials that jitter is."""
    margin = int(4000 * jitter_s) + 1
    table = _table(int(1000 * since_s.max()) + 2)
    table = np.pad(table, ((0, 0), (0, 0), (margin, 0)))
    if jitter_s > 0.0005:
        table = ndimage.gaussian_filter1d(table, 1000 * jitter_s, mode="nearest")
    at = np.maximum(np.round(1000 * since_s + margin, 3), 0)
    places, which = np.unique(at, return_inverse=True)
    left, share = places.astype(int), (places % 1).astype(np.float32)
    between = table[..., left] * (1 - share) + table[..., left + 1] * share
    between[..., places == 0] = 0
    shapes: Array = between.take(which.reshape(at.shape), axis=2)
    return shapes


def _jitter(trials: Array, smooth: Array, index: Array, variance: Array, noise: Array) -> float:
    """The variance of the onsets from trial to trial, in frames squared, beyond the noise's."""
    if len(trials) < 3:
        return 0.0
    rise, slope = (
        np.take_along_axis(x, index, axis=1) for x in (smooth, np.gradient(smooth, axis=1))
    )
    sharp = np.take_along_axis(np.gradient(trials.mean(axis=0), axis=1), index, axis=1)
    rise, slope = (x - x.mean(axis=1, keepdims=True) for x in (rise, slope))
    # Keep the part of the slope that neither a change of level nor one of size can imitate.
    slope -= rise * (np.sum(slope * rise, 1) / np.maximum(np.sum(rise**2, 1), 1e-300))[:, None]
    deviations = np.take_along_axis(trials - trials.mean(axis=0), index[None], axis=2)
    seen = np.sum(np.einsum("krt,rt->kr", deviations, slope) ** 2, axis=0) / (len(trials) - 1)
    n = index.shape[1]
    chance = np.maximum(variance * np.sum(slope @ noise[:n, :n] * slope, axis=1), 1e-300)
    gain = np.sum(slope * sharp, axis=1) ** 2
    jitter = 0.1
    for _ in range(3):
        weights = gain / np.maximum(chance + jitter * gain, 1e-150) ** 2
        jitter = max(weights @ (seen - chance) / max(weights @ gain, 1e-300), 0)
    return float(jitter)


def _first_rise(smooth: Array, searched: Array, doubt: Array, step: float) -> Array:
    """The frame at which a trace is well up its first rise. Later sniffs add rises of their own."""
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
