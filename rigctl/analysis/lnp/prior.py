"""Picks the kernel's penalty: the Gaussian prior under which the data is most probable.

A kernel is expected to be smooth, smoother at longer lags, and confined to a range of lags. How
smooth, how large and where are all taken from the data.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from rigctl.core.arrays import Array

from .moments import Moments

_SPLINES = (40, 120, 360)
# The logarithms of: the kernel's size, its smoothness, the lag from which that grows, and the
# centre and width of its range. Lags are shares of the kernel's length.
_TYPICAL = np.array([0, -1.8, -2, -1.8, -0.4])
_BROAD = np.array([0, -1.6, -2, -1.8, 0.2])  # for a fixed penalty
_LATITUDE = np.array([3, 1, 1.5, 1.5, 0.7])
_STARTS = _TYPICAL + np.array(
    list(product([0], [-1.3, 0], [0], [-1.5, -0.5, 0.5, 1.3], [-0.7, 0.3]))
)
# The best prior is itself uncertain, so some of a rougher and wider one is added to it.
_HEDGE = np.array([[0, 0, 0, 0, 0], [0, -0.5, 0, 0, 0.5]])
_MOST_WEIGHTS = 32


@dataclass(frozen=True)
class Prior:
    """A kernel is weights @ `basis`, where the weights are independent with SD 1."""

    basis: Array
    weights: Array
    """Those of the best linear model."""
    doubts: Array
    """Their posterior SDs."""
    evidence: float
    """The log odds of some kernel against none."""


def tune(moments: Moments, noise: float, penalty: float | None = None) -> Prior:
    """`noise` is the variance of the response about the model, as if bins were independent.

    With a `penalty`, nothing is searched: the kernel's output is expected to have a variance of
    the mean response squared, over the penalty.
    """
    covariance, cross = (moments.n / noise * c for c in moments.covariances())
    if penalty:
        expected = moments.sum_y**2 / moments.n / noise / penalty
        return _tuned(covariance, cross, *splines(len(cross)), expected)
    for n in _SPLINES:
        prior = _tuned(covariance, cross, *splines(len(cross), n))
        left = cross - covariance @ (prior.weights @ prior.basis)
        # Finer splines only for a kernel with detail that these cannot follow.
        if n >= len(cross) or (left**2 <= 25 * np.diag(covariance)).all():
            break
    return prior


@lru_cache(maxsize=8)
def splines(n_lags: int, n: int = _SPLINES[0]) -> tuple[Array, Array]:
    """Cubic splines (spline, lag), closer together at short lags, and where they are centred."""
    from scipy.interpolate import BSpline

    lags = (np.arange(n_lags) + 0.5) / n_lags
    if n_lags <= 1.5 * n:
        return np.eye(n_lags), lags
    even = np.linspace(0, 1, n - 2)
    linear = max(0.3, n / n_lags)
    knots = np.pad(linear * even + (1 - linear) * even**2, 3, mode="edge")
    basis = BSpline.design_matrix(lags, knots, 3).toarray().T
    return basis, basis @ lags / basis.sum(axis=1)


def _tuned(
    covariance: Array, cross: Array, basis: Array, lags: Array, expected: float | None = None
) -> Prior:
    from scipy.optimize import minimize

    values, vectors = np.linalg.eigh(basis @ covariance @ basis.T)
    seen = values > 1e-9 * values.max()
    # With these, the data says: z = root @ coefficients + white noise.
    root = (vectors[:, seen] * np.sqrt(values[seen])).T
    z = (basis @ cross) @ vectors[:, seen] / np.sqrt(values[seen])
    signal, seen_power = expected or max(z @ z - len(z), 1), root.T @ root

    def prior(logs: Array) -> Array:
        size, smoothness, onset, centre, width = np.exp(logs).T[:, :, None]
        time = np.log1p(lags / onset) / np.log1p(1 / onset) / smoothness
        scale = np.exp(-0.5 * (np.log((lags + 0.02) / (centre + 0.02)) / width) ** 2) + 1e-3
        shape = np.exp(-0.5 * np.minimum((time[:, :, None] - time[:, None]) ** 2, 100))
        shape *= scale[:, :, None] * scale[:, None]
        power = np.tensordot(shape, seen_power)
        return np.asarray(shape * (size[:, 0] * signal / power)[:, None, None])

    def cost(logs: Array) -> tuple[float, Array]:
        step = 1e-5
        priors = prior(logs + step * np.eye(len(logs) + 1, len(logs), -1))
        total = root @ priors[0] @ root.T + np.eye(len(z))
        inverse, far = np.linalg.inv(total), (logs - _TYPICAL) / _LATITUDE
        pull = root.T @ (inverse @ z)
        slope = root.T @ inverse @ root - np.outer(pull, pull)
        gradient = np.tensordot(priors[1:] - priors[0], slope) / step
        value = np.linalg.slogdet(total)[1] + z @ inverse @ z + far @ far
        return value / 2, gradient / 2 + far / _LATITUDE

    if expected:
        logs, least = _BROAD, cost(_BROAD)[0]
    else:
        totals = root @ prior(_STARTS) @ root.T + np.eye(len(z))
        costs = np.linalg.slogdet(totals)[1] + np.linalg.solve(totals, z) @ z
        bounds = np.column_stack([_TYPICAL - 4 * _LATITUDE, _TYPICAL + 3 * _LATITUDE]).tolist()
        options: Any = {"ftol": 3e-4, "maxfun": 40}
        best = minimize(cost, _STARTS[costs.argmin()], jac=True, bounds=bounds, options=options)
        logs, least = best.x, best.fun
    values, vectors = np.linalg.eigh(np.tensordot([1, 0.1], prior(logs + _HEDGE), 1))
    factor = vectors * np.sqrt(np.maximum(values, 0))
    # Rotated so that the data bears on each weight alone; those it hardly bears on are dropped.
    left, gains, turn = np.linalg.svd(root @ factor, full_matrices=False)
    weights, kernels = z @ left * gains / (1 + gains**2), turn @ factor.T @ basis
    n = max(2, int(np.sum(gains > 0.15)))
    if n > _MOST_WEIGHTS:  # the rest move as one
        n, rest = _MOST_WEIGHTS, slice(_MOST_WEIGHTS - 1, None)
        size = np.linalg.norm(weights[rest])
        kernels[n - 1], weights[n - 1] = weights[rest] @ kernels[rest] / size, size
    return Prior(kernels[:n], weights[:n], (1 + gains[:n] ** 2) ** -0.5, float(z @ z / 2 - least))
