"""The static map from one or two filter outputs to the response."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage

from .arrays import Array

_GRID_POINTS = {1: 41, 2: 15}
_MIN_BINS_VISITED = 10


@dataclass(frozen=True)
class Nonlinearity:
    """A smooth response on an even grid of filter outputs, held constant beyond it."""

    axes: Array  # (filter, grid point)
    values: Array
    visits: Array

    @classmethod
    def fit(cls, outputs: Array, response: Array) -> Nonlinearity:
        """Penalise curvature, by as much as generalised cross-validation asks for."""
        size = _GRID_POINTS[len(outputs)]
        shape = (size,) * len(outputs)
        low, high = np.quantile(outputs[:, :: max(1, len(response) // 20000)], [0.002, 0.998], 1)
        axes = np.linspace(low, np.where(high > low, high, low + 1), size, axis=1)
        cell = np.ravel_multi_index(tuple(np.rint(_on_grid(axes, outputs)).astype(int)), shape)
        visits, sums, squares = (
            np.bincount(cell, response**power, minlength=size ** len(outputs)) for power in range(3)
        )
        bend, same = np.diff(np.eye(size), 2, axis=0), np.eye(size)
        rough = bend.T @ bend
        if len(outputs) == 2:
            rough = np.kron(rough, same) + np.kron(same, rough)
        mean = float(response.mean())
        centred = np.array(
            [visits, sums - mean * visits, squares - mean * (2 * sums - mean * visits)]
        )
        values = mean + _smooth(centred, rough, len(response))
        if response.min() == 0 < mean:
            # Spike counts are noisier where the rate is high, and so must weigh less there.
            weights = mean / np.maximum(values, mean / 4)
            values = mean + _smooth(centred * weights, rough, len(response))
        return cls(axes, values.reshape(shape), visits.reshape(shape))

    def __call__(self, outputs: Array) -> Array:
        response: Array = ndimage.map_coordinates(
            self.values, _on_grid(self.axes, outputs), order=1, mode="nearest"
        )
        return response

    def masked(self) -> Array:
        """The values, with NaN where the stimulus hardly went."""
        return np.where(self.visits >= _MIN_BINS_VISITED, self.values, np.nan)


def _smooth(moments: Array, rough: Array, n: int) -> Array:
    weights, sums, squares = moments
    rough = (rough + 1e-8 * np.eye(len(weights))) * weights.mean()
    # One decomposition diagonalises the fit for every penalty.
    share, basis = linalg.eigh(np.diag(weights), np.diag(weights) + rough)
    gains = 1 / (share + np.logspace(-3, 4, 22)[:, None] * (1 - share))
    fits = (sums @ basis * gains) @ basis.T
    residual = squares.sum() - 2 * fits @ sums + fits**2 @ weights
    best: Array = fits[np.argmin(residual / (1 - gains @ share / (n + 1)) ** 2)]
    return best


def _on_grid(axes: Array, outputs: Array) -> Array:
    steps = (outputs - axes[:, :1]) / (axes[:, 1:2] - axes[:, :1])
    position: Array = np.clip(steps, 0, axes.shape[1] - 1)
    return position
