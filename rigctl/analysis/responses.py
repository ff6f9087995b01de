"""Telling a glomerular response from noise that is correlated in time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from .arrays import Array

_REST_S = 0.25
_PROBE_S = 0.1
_MIN_TRIALS_FOR_SCATTER = 3


@dataclass(frozen=True)
class Noise:
    """One trial's noise. Its size is each ROI's own; its time course is pooled over ROIs."""

    variance: Array  # (roi,)
    variogram: Array  # half the mean squared change over each lag, per unit of `variance`
    freedom: float

    @classmethod
    def of(cls, odor: Array, times: Array, air: Array | None) -> Noise:
        groups = [odor] if air is None else [odor, air]
        rest = np.concatenate([group[:, :, times < 0] for group in groups])
        variance = rest.var(axis=2, ddof=1).mean(axis=0)
        variance = np.maximum(variance, 1e-12 * max(float(np.abs(odor).max()), 1e-100) ** 2)
        # Scatter between trials shows the noise over lags as long as the response window.
        # A trial or two have only their baseline to go by.
        scatter = [
            (group - group.mean(axis=0)) * np.sqrt(len(group) / (len(group) - 1))
            for group in groups
            if len(group) >= _MIN_TRIALS_FOR_SCATTER
        ]
        quiet = np.concatenate(scatter) if scatter else rest
        lags = np.unique(np.geomspace(1, max(1, 0.6 * quiet.shape[2]), 12).astype(int))
        changes = np.array(
            [np.mean((quiet[..., lag:] - quiet[..., :-lag]) ** 2, axis=(0, 2)) for lag in lags]
        )
        live = changes[0] > 0
        pooled = np.median(changes[:, live] / variance[live], axis=1) / 2 if live.any() else 1
        pooled = np.maximum.accumulate(pooled * np.ones(len(lags)))
        variogram = np.interp(np.arange(len(times)), [0, *lags], [0, *pooled])
        # Slow noise leaves fewer independent frames from which to learn each ROI's variance.
        correlation = 1 - variogram[: rest.shape[2]] / variogram[rest.shape[2] - 1]
        independent = (rest.shape[2] - 1) / (2 * np.sum(correlation**2) - 1)
        return cls(variance, variogram, len(rest) * max(float(independent), 8.0))


def responds(
    mean: Array, times: Array, noise: Noise, n_trials: float, window_s: float, error_rate: float
) -> Array:
    """Whether each ROI's mean trace rises above its rest level, in any 100 ms of the window."""
    step = times[1] - times[0]
    rest = (times < 0) & (times >= -max(_REST_S, 3.5 * step))
    starts = np.arange(0, min(window_s, times[-1] - _PROBE_S / 2) + 1e-9, _PROBE_S / 2)
    starts = starts if len(starts) else np.zeros(1)
    probes = (times >= starts[:, None]) & (times < starts[:, None] + max(_PROBE_S, 1.5 * step))
    probes = probes[probes.any(axis=1)]
    contrasts = probes / probes.sum(axis=1, keepdims=True) - rest / rest.sum()
    index = np.arange(len(times))
    spread = -np.sum(contrasts @ noise.variogram[np.abs(index - index[:, None])] * contrasts, 1)
    sd = np.sqrt(np.outer(noise.variance, np.maximum(spread, 1e-12)) / n_trials)
    threshold = -special.stdtrit(noise.freedom, error_rate / len(contrasts))
    found: Array = (mean @ contrasts.T / sd).max(axis=1) > threshold
    return found
