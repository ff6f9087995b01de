"""Telling a glomerular response from noise that is correlated in time and across glomeruli."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rigctl.core.arrays import Array

from .noise import Noise, SharedNoise, fading, variance_of

REST_S = 0.25
_PROBE_S = 0.1
_NOISE_TRIALS = 16
_QUIET_Z = 3.5
_PRIOR_FREEDOM = 10
_COMMON = 0.05  # of the ROIs


@dataclass(frozen=True)
class Responses:
    found: Array
    """Whether each ROI responds."""
    trials: Array
    """As (trial, roi, time), less the shared noise and the response to clean air."""
    noise: Noise
    share: Array
    """The variance of each ROI's mean trace, per unit of one trial's."""
    blank_rate: float
    """The share of ROIs in single blanks that pass the same test against the other blanks."""


def detect(
    odor: Array,
    air: Array,
    rests: Array,
    times: Array,
    window_s: float,
    false_positive_rate: float,
) -> Responses:
    """An ROI responds if its mean in some 100 ms of the window is too far above rest for chance.

    `air` holds the blanks and `rests` the baselines of other trials. Either may have no trials.
    """
    before, n = int(np.sum(times < 0)), len(odor)
    odor, air, rests = (
        group - group[..., :before].mean(axis=2, keepdims=True) for group in (odor, air, rests)
    )
    rests = np.concatenate([odor[..., :before], rests, air[::-1, :, :before]])
    lost = fading(rests, len(times))
    odor, air, rests = odor - lost, air - lost, rests[: 2 * _NOISE_TRIALS] - lost[:before]
    probes = _probes(times, window_s)
    odor, air, noise = _without_shared(odor, air, rests, times, probes)

    sd = _chance(noise, probes)
    held_out = _deviations(air) @ probes / sd
    if held_out.size >= 500:
        # Blanks have the last word on the tails.
        scale = max(1, np.quantile(np.abs(held_out), 0.99) / 2.576)
        sd, held_out = sd * scale, held_out / scale
    # An ROI whose trials differ more than its baseline foretells is held to its own scatter.
    scatter = np.concatenate([held_out, _deviations(odor) @ probes / sd])
    own = 2 * np.sum(np.mean(scatter**2, axis=2), axis=0)
    sd *= np.sqrt(np.maximum((_PRIOR_FREEDOM + own) / (_PRIOR_FREEDOM + 2 * len(scatter)), 1))[
        :, None
    ]

    share = np.full(len(sd), 1 / n)
    if len(air):
        weight = _air_weight(air.mean(axis=0) @ probes / sd * np.sqrt(len(air)))
        odor, share = odor - weight[:, None] * air.mean(axis=0), share + weight / len(air)
    z = odor.mean(axis=0) @ probes / sd / np.sqrt(share)[:, None]
    scores = (z / _excess(z)).max(axis=1)
    threshold = _threshold(scores, noise.freedom, false_positive_rate / probes.shape[1])
    blank_rate = np.mean(held_out.max(axis=2) > threshold) if held_out.size else np.nan
    return Responses(scores > threshold, odor, noise, share, float(blank_rate))


def _threshold(scores: Array, freedom: float, rate: float) -> float:
    """Where weak responses are rare, a score that only just passes is more likely false than not.

    One such ROI can spoil a primacy set, so `rate` holds in full only where they are common.
    """
    nominal = -special.stdtrit(max(freedom, 8), rate)
    others = max(int(np.sum((scores > nominal) & (scores < 2 * nominal))) - 1, 0.2)
    return float(-special.stdtrit(max(freedom, 8), rate * min(others / len(scores) / _COMMON, 1)))


def _probes(times: Array, window_s: float) -> Array:
    """As (time, probe): weights that give the mean of a stretch, less that at rest."""
    step = times[1] - times[0]
    rest = (times < 0) & (times >= -max(REST_S, 3.5 * step))
    starts = np.arange(0, max(min(window_s, times[-1] - _PROBE_S / 2), 0) + 1e-9, _PROBE_S / 2)
    probes = (times >= starts[:, None]) & (times < starts[:, None] + max(_PROBE_S, 1.5 * step))
    probes = probes[probes.any(axis=1)]
    weights: Array = probes / probes.sum(axis=1, keepdims=True) - rest / rest.sum()
    return weights.T


def _chance(noise: Noise, probes: Array) -> Array:
    """The SD of one trial's (roi, probe) values."""
    spread = np.sum(noise.matrix(len(probes)) @ probes * probes, axis=0)
    sd: Array = np.sqrt(np.outer(noise.variance, np.maximum(spread, 1e-12)))
    return sd


def _deviations(trials: Array) -> Array:
    """Each of the latest trials against the others, scaled to one trial's noise."""
    if (n := len(trials)) < 2:
        return trials[:0]
    deviations: Array = (trials[-_NOISE_TRIALS:] - trials.mean(axis=0)) * np.sqrt(n / (n - 1))
    return deviations


def _without_shared(
    odor: Array, air: Array, rests: Array, times: Array, probes: Array
) -> tuple[Array, Array, Noise]:
    """Estimate the shared noise from the silent ROIs, and subtract it from every ROI."""
    variance, everyone = variance_of(rests), np.arange(odor.shape[1])
    evoked = odor.mean(axis=0) @ probes
    # Responses vary from trial to trial, so only the quieter ROIs' scatter is noise.
    quieter = np.argsort(np.ptp(evoked, axis=1) / np.sqrt(variance))[: -(-len(everyone) // 2)]

    def noise_of(odor: Array, air: Array, rests: Array) -> Noise:
        scatter = [(_deviations(odor[:, quieter]), quieter), (_deviations(air), everyone)]
        return Noise.of(rests, scatter, len(times))

    noise = noise_of(odor, air, rests)
    if not (shared := SharedNoise([rests, _deviations(air)], variance, times[1] - times[0])):
        return odor, air, noise
    n = float(len(odor))
    if len(air):
        evoked, n = evoked - air.mean(axis=0) @ probes, 1 / (1 / n + 1 / len(air))
    silent = np.abs(evoked / _chance(noise, probes)).max(axis=1) < _QUIET_Z / np.sqrt(n)
    a, b = shared.remover(silent)
    if not a.size:
        return odor, air, noise
    noise = noise_of(*(group - a @ (b @ group) for group in (odor, air, rests)))
    sd = _chance(noise, probes) / np.sqrt(n)
    for _ in range(4):
        z = (evoked - a @ (b @ evoked)) / sd
        z -= np.median(z[silent], axis=0)
        spread = np.maximum(np.median(np.abs(z[silent]), axis=0) / 0.6745, 1)
        closer = np.abs(z / spread).max(axis=1) < _QUIET_Z
        if (nearer := shared.remover(closer))[0].shape == a.shape:
            silent, (a, b) = closer, nearer
    return odor - a @ (b @ odor), air - a @ (b @ air), noise


def _air_weight(z: Array) -> Array:
    """How much of the mean blank is real. Where it is not, subtracting it would only add noise."""
    power = np.maximum(np.mean(z**2, axis=1), 1e-12)
    weight: Array = np.maximum(1 - 1 / power.mean(), 1 - 3 / power).clip(0, 1)
    return weight


def _excess(z: Array) -> Array:
    """Noise beyond the baselines', estimated from the scores below 0, since chance is symmetric."""
    below = np.sort(np.minimum(z, 0), axis=0)
    n = np.sum(below < 0, axis=0)
    spread = -below[n // 3, np.arange(len(n))] / 0.967
    return np.where(n >= 10, np.clip(spread * (1 - 1 / np.sqrt(np.maximum(n, 1))), 1, 4), 1)
