"""The noise of glomerular traces: what ROIs share, and how each one's is correlated in time.

Traces are (trial, roi, time), and have had their baseline's mean taken off.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from rigctl.core.arrays import Array

_MOST_PATTERNS = 6
_MOST_BLOCKS, _MOST_ROWS = 400, 1200
_BLOCK_S = 0.05
_LEAST_VARIANCE = 1e-24  # well above rounding errors in dF/F


@dataclass(frozen=True)
class Noise:
    """One trial's noise. Its size is each ROI's own; its time course is pooled over ROIs."""

    variance: Array  # (roi,)
    covariance: Array  # by lag, per unit of `variance`
    freedom: float

    @classmethod
    def of(cls, rests: Array, scatter: list[tuple[Array, Array]], n_lags: int) -> Noise:
        """From baselines, and from trials' deviations from their mean, each with its ROIs.

        The deviations show the noise over lags that are longer than the baseline.
        """
        variance = variance_of(rests)
        changes, pairs = np.zeros(n_lags), np.zeros(n_lags)
        alive = rests[0].any(axis=1)
        for traces, rois in [(rests, np.arange(len(variance))), *scatter]:
            live = alive[rois]
            rows = traces[: -(-_MOST_ROWS // len(rois)), live] / np.sqrt(variance[rois[live], None])
            rows = rows.reshape(-1, traces.shape[2])
            gram = rows.T @ rows
            apart = np.diag(gram) + np.diag(gram)[:, None] - 2 * gram
            lags = _lags(len(gram)).ravel()
            changes += np.bincount(lags, apart.ravel() / 2, n_lags)
            pairs += np.bincount(lags, minlength=n_lags) * len(rows)
        covariance = _fitted(changes, pairs)
        # Slow noise leaves fewer independent frames from which to learn each ROI's variance.
        within = covariance[_lags(rests.shape[2])]
        within -= within.mean(axis=0)
        within -= within.mean(axis=1, keepdims=True)
        return cls(variance, covariance, len(rests) * np.trace(within) ** 2 / np.sum(within**2))

    def matrix(self, n_frames: int) -> Array:
        matrix: Array = self.covariance[np.minimum(_lags(n_frames), len(self.covariance) - 1)]
        return matrix


def variance_of(rests: Array) -> Array:
    variance: Array = np.einsum("krt,krt->r", rests, rests) / (len(rests) * (rests.shape[2] - 1))
    return np.maximum(variance, max(1e-12 * float(variance.max()), _LEAST_VARIANCE))


def fading(rests: Array, n_frames: int) -> Array:
    """Bleaching, as an exponential carried on from the baselines; 0 unless the trials agree."""
    traces, before = rests.mean(axis=1), rests.shape[2]
    frames = np.arange(n_frames) - (before - 1) / 2
    slopes = traces @ frames[:before]
    if len(rests) < 4 or not -slopes.mean() > 4 * slopes.std(ddof=1) / np.sqrt(len(slopes)):
        return np.zeros(n_frames)
    curves = np.exp(-frames / (before * np.geomspace(0.1, 100, 40)[:, None]))
    curves -= curves[:, :before].mean(axis=1, keepdims=True)
    curves /= np.linalg.norm(curves[:, :before], axis=1, keepdims=True)
    sizes = curves[:, :before] @ traces.mean(axis=0)
    best: Array = sizes.max() * curves[sizes.argmax()]
    return best


class SharedNoise:
    """Patterns across ROIs that come and go together without odor, as blood and movement do."""

    def __init__(self, quiet: list[Array], variance: Array, step_s: float) -> None:
        self._sd = np.sqrt(variance)[:, None]
        size = max(1, min(round(_BLOCK_S / step_s), quiet[0].shape[2] // 4))
        blocks = []
        for traces in quiet:
            n = traces.shape[2] // size
            means = traces[..., : n * size].reshape(*traces.shape[:2], n, size) @ np.ones(size)
            blocks += list(means - means.mean(axis=2, keepdims=True))
        x = np.hstack(blocks)[:, :_MOST_BLOCKS] / self._sd
        # The commonest pattern is known beforehand, and so shows in far less data.
        uniform = np.where(x.any(axis=1, keepdims=True), 1 / self._sd, 0)
        uniform /= max(float(np.linalg.norm(uniform)), 1e-300)
        shared = np.mean((uniform.T @ x) ** 2) > 3 * np.mean(x**2)
        self._patterns = uniform[:, : int(shared)]
        x -= self._patterns @ (self._patterns.T @ x)
        if (power := np.mean(x**2)) > 1e-12:
            self._patterns = np.hstack([self._patterns, _components(x / np.sqrt(power))])

    def __bool__(self) -> bool:
        return bool(self._patterns.size)

    def remover(self, silent: Array) -> tuple[Array, Array]:
        """Two matrices `a` and `b`: `a @ (b @ traces)` is what the `silent` ROIs say is shared."""
        patterns = self._patterns[:, : max(int(silent.sum()) // 6 - 1, 0)]
        seen = patterns * silent[:, None]
        ridge = 0.01 * silent.mean() * np.eye(patterns.shape[1])
        return self._sd * patterns, np.linalg.solve(seen.T @ seen + ridge, seen.T) / self._sd.T


def _components(x: Array) -> Array:
    """The principal axes of (roi, sample) data that are too strong to be independent noise."""
    n_rois, n = x.shape
    memory = np.mean(x[:, 1:] * x[:, :-1]) ** 2
    edge = (1 + np.sqrt(n_rois / n * (1 + memory) / max(1 - memory, 0.01))) ** 2
    size, wide = min(x.shape), n > n_rois
    top = [max(size - _MOST_PATTERNS, 0), size - 1]
    values, vectors = linalg.eigh(x @ x.T if wide else x.T @ x, subset_by_index=top)
    strong = np.flatnonzero(values / n > 1.3 * edge)[::-1]
    axes: Array = vectors[:, strong] if wide else x @ vectors[:, strong] / np.sqrt(values[strong])
    return axes


def _lags(n: int) -> Array:
    return np.asarray(np.abs(np.arange(n) - np.arange(n)[:, None]))


def _fitted(changes: Array, pairs: Array) -> Array:
    """A valid covariance, as a sum of white, rough and smooth noise, from a measured variogram."""
    lags = np.arange(len(pairs))
    if not (changes[1:] > 0).any():
        return np.where(lags == 0, 1.0, 0.0)
    span = np.flatnonzero(pairs)[-1]
    used = np.unique(np.geomspace(1, max(1, 0.8 * span), 20).astype(int))
    scales = 2.0 ** np.arange(np.log2(4 * span))
    kernels = np.column_stack(
        [
            lags == 0,
            np.exp(-lags[:, None] / scales),
            np.exp(-((lags[:, None] / scales[scales <= span / 2]) ** 2)),
        ]
    )
    variogram = np.maximum(changes[used] / pairs[used], 1e-6)
    weights = optimize.nnls((1 - kernels[used]) / variogram[:, None], np.ones(len(used)))[0]
    covariance: Array = kernels @ weights
    return covariance
