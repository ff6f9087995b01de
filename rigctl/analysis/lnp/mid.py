"""Maximally informative dimensions (Sharpee, Rust and Bialek 2004)."""

from typing import Any

import numpy as np

from rigctl.analysis.nonlinearity import corners
from rigctl.core.arrays import Array

from .model import unit_norm
from .moments import Moments
from .pieces import Piece, pooling, project
from .prior import splines

_N_FOLDS = 4
_GRID_POINTS = {1: 13, 2: 8}
_REACH_SD = 3
_MOST_STEPS, _PATIENCE = 30, 4


def informative(pieces: list[Piece], moments: Moments, n_kernels: int) -> tuple[Array, Array]:
    """The kernels, and an estimate of them without each quarter of the data.

    Each estimate climbs from the STA and from the STC, and stops when the quarter that it
    leaves out no longer gains.
    """
    covariance, sta = moments.covariances()
    fading = np.exp(-2 * np.arange(len(sta)) / len(sta))
    smooth = np.linalg.qr(splines(len(sta))[0].T)[0].T * fading
    power, axes = np.linalg.eigh(smooth @ covariance @ smooth.T)
    seen = power > 1e-3 * power.max()
    # The climb reaches long lags and the stimulus's weak directions last, so stopping spares them.
    axes = axes[:, seen].T @ smooth
    pool = pooling(sta, covariance, int(moments.n))
    design, response = project(pieces, axes, moments.mean(), pool)
    first, second = moments.stc().filters[:2]
    starts = [[sta], [first]] if n_kernels == 1 else [[sta, first], [sta, second], [first, second]]
    begin = [np.linalg.qr((start @ axes.T).T)[0].T for start in np.array(starts)]
    folds = np.arange(len(response)) * _N_FOLDS // len(response)
    estimates = []
    for k in range(_N_FOLDS):
        sides = [(design[:, side], response[side]) for side in (folds != k, folds == k)]
        best = max((_climb(start, *sides) for start in begin), key=lambda each: each[0])
        estimates.append(best[1] @ axes)
    # Any basis of the subspace is as informative. The first kernel is the one nearest the STA.
    spans = np.array([np.linalg.qr(each.T)[0].T for each in estimates])
    shared = np.linalg.svd(np.concatenate(spans), full_matrices=False)[2][:n_kernels]
    kernels = np.linalg.svd((shared @ sta)[None])[2] @ shared
    signs = [kernels[0] @ sta, *(kernel[np.abs(kernel).argmax()] for kernel in kernels[1:])]
    kernels *= np.copysign(1, signs)[:, None]
    return kernels, unit_norm(kernels @ spans.transpose(0, 2, 1) @ spans)


def _climb(
    start: Array, train: tuple[Array, Array], test: tuple[Array, Array]
) -> tuple[float, Array]:
    from scipy.optimize import minimize

    (design, response), size = train, _GRID_POINTS[len(start)]
    spread, spikes = design @ design.T / len(response), response / max(response.sum(), 1e-300)
    tried: list[tuple[float, Array]] = []

    def placed(outputs: Array) -> Array:
        return np.asarray((np.clip(outputs / _REACH_SD, -1, 1) + 1) * (size - 1) / 2)

    def cost(flat: Array) -> tuple[float, Array]:
        """Minus the divergence of the spike-triggered outputs from all outputs."""
        raw = flat.reshape(start.shape)
        sd = np.sqrt(np.sum(raw @ spread * raw, axis=1, keepdims=True))
        outputs = (weights := raw / sd) @ design
        cells, shares = corners(placed(outputs), size)
        every, fired = (
            np.bincount(cells.ravel(), (shares * w).ravel(), size ** len(raw)) + 1e-4
            for w in (1 / len(spikes), spikes)
        )
        gain = fired / every
        held_cells, held_shares = corners(placed(weights @ test[0]), size)
        rate = np.sum(gain[held_cells] * held_shares, axis=0)
        tried.append((float(test[1] @ np.log(rate / rate.mean())), weights))
        value = spikes * (np.log(gain) + 1)[cells] - gain[cells] / len(spikes)
        if len(raw) == 1:
            slopes = value[1:] - value[:1]
        else:
            value, shares = value.reshape(2, 2, -1), shares.reshape(2, 2, -1)
            down = np.sum((value[1] - value[0]) * shares.sum(axis=0), axis=0)
            slopes = np.array(
                [down, np.sum((value[:, 1] - value[:, 0]) * shares.sum(axis=1), axis=0)]
            )
        pull = (slopes * (np.abs(outputs) < _REACH_SD)) @ design.T * (size - 1) / (2 * _REACH_SD)
        pull -= np.sum(pull * weights, axis=1, keepdims=True) * (weights @ spread)
        return -float(fired @ np.log(gain)), -(pull / sd).ravel()

    def stop_when_stale(intermediate_result: Any) -> None:
        if np.argmax([score for score, _ in tried]) < len(tried) - _PATIENCE:
            raise StopIteration

    options: Any = {"maxfun": _MOST_STEPS, "gtol": 0}
    minimize(
        cost,
        3 * start.ravel(),
        jac=True,
        method="L-BFGS-B",
        callback=stop_when_stale,
        options=options,
    )
    return max(tried, key=lambda each: each[0])
