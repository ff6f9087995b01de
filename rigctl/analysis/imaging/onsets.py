"""Onsets finer than a frame, from the shape of the rise, so that amplitude does not bias them.

Glomeruli share an indicator, so their rises are taken to have one unknown form, at speeds that
scatter about an unknown mean. Each onset is averaged over all that the data leave possible.
"""

from functools import cache

import numpy as np
from scipy import ndimage, special

from rigctl.core.arrays import Array

from .responses import REST_S, Responses
from .rises import AFTER_S, first_rises, in_step, jitter_of

_ONSET_STEP_S = 0.002
_SEARCH_S = 0.16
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
_FORM_ERROR_S = 0.003  # clean rises may all fit a form that starts this much too early or late
_BATCH = 16
_Z_90 = 1.645


def fit_onsets(responses: Responses, times: Array, window_s: float) -> Array:
    """Rows: each responder's onset, the ends of its 90% interval, and its SD for ranking."""
    found, step = responses.found, times[1] - times[0]
    trials, noise = responses.trials[:, found], responses.noise
    variance = (noise.variance * responses.share)[found]
    anchors = first_rises(trials, variance, times, window_s)
    jitter = jitter_of(trials, anchors, noise.variance[found], noise, step)
    lags_s = np.zeros(1)
    if jitter > step**2 / 2:
        # An error in time zero moves a whole trial, and would smear every rise in the mean.
        trials, lags_s = in_step(trials, anchors, variance, step)
        anchors = first_rises(trials, variance, times, window_s)
        jitter = jitter_of(trials, anchors, noise.variance[found], noise, step)
    traces = trials.mean(axis=0)

    reach = max(_SEARCH_S, 4 * step)
    leads = np.linspace(-0.01, reach, round(_SEARCH_S / _ONSET_STEP_S) + 6)
    frames = np.arange(-round((reach + REST_S) / step), max(2, round(AFTER_S / step)) + 1)
    index = np.clip(anchors[:, None] + frames, 0, len(times) - 1)
    data = np.take_along_axis(traces, index, axis=1)
    variance = np.maximum(variance, (1e-4 * np.ptp(data, axis=1)) ** 2)  # as in data without noise
    error = np.median((_MODEL_ERROR * np.ptp(data, axis=1)) ** 2 / variance) + 0.02
    covariance = noise.matrix(len(frames))
    shapes, places = _shapes(frames * step + leads[:, None], np.sqrt(jitter))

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
        moments[:, rois] = _moments(scaled, shapes, places[:, kept], matrix, onsets)
    evidence, first, second = moments
    weights = _shape_weights(evidence.reshape(len(traces), *shapes.shape[:2]))
    weights *= evidence
    weights /= weights.sum(axis=1, keepdims=True)
    means = first / evidence
    grid = (leads[1] - leads[0]) ** 2 / 12
    sds = np.sqrt(np.maximum(second / evidence - means**2, grid) + jitter / len(trials))
    onset = np.sum(weights * means, axis=1)
    ends = np.array([_quantile(weights, means, sds, share) for share in (0.05, 0.95)]) - onset
    own_sd = (ends[1] - ends[0]) / (2 * _Z_90)
    shared = _Z_90**2 * lags_s.var() / max(len(trials) - 1, 1)
    below, above = np.maximum(np.sqrt(ends**2 + shared), _FORM_ERROR_S)
    onset += lags_s.mean()
    return np.asarray(np.maximum([onset, onset - below, onset + above, own_sd], 0))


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


def _moments(data: Array, shapes: Array, places: Array, covariance: Array, onsets: Array) -> Array:
    """For each trace and shape, the likelihood summed over onsets, times 1, t and t squared."""
    precision = np.linalg.inv(covariance)
    level = precision.sum(axis=1)
    precision -= np.outer(level, level) / level.sum()
    used = np.take(shapes.any(axis=(0, 1)), places).any(axis=0)
    flat = shapes.take(places[:, used], axis=2).reshape(-1, used.sum())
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
    """Each ROI's prior over (form, speed), learnt from the other ROIs' `evidence`."""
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


def _shapes(since_s: Array, jitter_s: float) -> tuple[Array, Array]:
    """(form, speed, place), smeared as a mean of trials that jitter is, and each time's place."""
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
    return between, which.reshape(at.shape)
