"""The static map from one or two inputs, such as filter outputs, to the response."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
from scipy import linalg, ndimage

from rigctl.core.arrays import Array

_GRID_POINTS = {1: 41, 2: 15}
_PENALTIES = np.logspace(-2.5, 3.5, 9)
_N_FOLDS = 4
_MIN_VISITS = 10


@dataclass(frozen=True)
class Nonlinearity:
    """A smooth response on an even grid of inputs, held constant beyond it."""

    axes: Array  # (input, grid point)
    values: Array
    visits: Array

    @classmethod
    def ridge(
        cls, inputs: Array, response: Array, *, groups: Array | None = None, size: int | None = None
    ) -> Nonlinearity:
        """Linear splines whose curvature is penalised as cross-validation asks.

        Samples of one of `groups` are held out together; by default, each quarter of the record.
        """
        axes = _axes(inputs, size)
        n, size = len(response), axes.shape[1]
        folds = np.arange(n) * _N_FOLDS // n if groups is None else groups % _N_FOLDS
        cells, weights = corners(on_grid(axes, inputs), size)
        bend, mean = _curvature(size, len(axes)), response.mean()
        trust = np.ones(n)
        if response.min() == 0 < mean:
            # Spike counts are noisier where the rate is high, and so must weigh less there.
            nearest = cells[weights.argmax(axis=0), np.arange(n)]
            local = (np.bincount(nearest, response) + 50 * mean) / (np.bincount(nearest) + 50)
            trust = (mean / np.maximum(local, mean / 4))[nearest]
        # The normal equations of each fold, in banded form.
        cells, weighted = cells + folds * bend.shape[1], weights * trust
        grams, sums = np.zeros((len(bend), total := _N_FOLDS * bend.shape[1])), np.zeros(total)
        for i, j in combinations_with_replacement(range(len(cells)), 2):
            grams[cells[j, 0] - cells[i, 0]] += np.bincount(
                cells[i], weighted[i] * weights[j], total
            )
        for cell, weight in zip(cells, weighted, strict=True):
            sums += np.bincount(cell, weight * (response - mean), total)
        grams, sums = grams.reshape(len(bend), _N_FOLDS, -1), sums.reshape(_N_FOLDS, -1)
        gram, whole, bend = grams.sum(axis=1), sums.sum(axis=0), bend * n / bend.shape[1]

        def error(penalty: float, k: int) -> float:
            fit = _solve(gram - grams[:, k] + penalty * bend, whole - sums[k])
            held_out = linalg.blas.dsbmv(len(bend) - 1, 1, grams[:, k], fit, lower=1)
            return float(fit @ (held_out - 2 * sums[k]))

        best = min(_PENALTIES, key=lambda p: sum(error(p, k) for k in range(_N_FOLDS)))
        return cls.on(axes, mean + _solve(gram + best * bend, whole), inputs, response)

    @classmethod
    def polynomial(cls, inputs: Array, response: Array, degree: int) -> Nonlinearity:
        axes = _axes(inputs, None)
        powers = [p for p in product(range(degree + 1), repeat=len(axes)) if sum(p) <= degree]
        middle, reach = axes.mean(axis=1)[:, None], np.ptp(axes, axis=1)[:, None] / 2

        def terms(points: Array) -> Array:
            scaled = (points - middle).T / reach.T
            return np.column_stack([np.prod(scaled**power, axis=1) for power in np.array(powers)])

        weights = np.linalg.lstsq(terms(inputs), response)[0]
        grid = np.array(np.meshgrid(*axes, indexing="ij")).reshape(len(axes), -1)
        return cls.on(axes, terms(grid) @ weights, inputs, response)

    @classmethod
    def on(cls, axes: Array, values: Array, inputs: Array, response: Array) -> Nonlinearity:
        """Fitted `values`, which stay positive if the response does."""
        shape = (axes.shape[1],) * len(axes)
        nearest = np.ravel_multi_index(tuple(np.rint(on_grid(axes, inputs)).astype(int)), shape)
        visits = np.bincount(nearest, minlength=values.size)
        values = np.maximum(values, 0) if response.min() >= 0 else values
        return cls(axes, values.reshape(shape), visits.reshape(shape))

    def __call__(self, inputs: Array) -> Array:
        response: Array = ndimage.map_coordinates(
            self.values, on_grid(self.axes, inputs), order=1, mode="nearest"
        )
        return response

    def masked(self) -> Array:
        """The values, with NaN where the inputs hardly went."""
        # A thin track of visits counts, and so does a narrow hole between two tracks.
        cube = np.ones((3,) * self.visits.ndim, dtype=int)
        near = ndimage.convolve(self.visits, cube, mode="constant")
        within = ndimage.grey_closing(np.sign(self.visits), footprint=cube)
        return np.where((within > 0) & (near >= _MIN_VISITS), self.values, np.nan)


def on_grid(axes: Array, inputs: Array) -> Array:
    steps = (inputs - axes[:, :1]) / (axes[:, 1:2] - axes[:, :1])
    position: Array = np.clip(steps, 0, axes.shape[1] - 1)
    return position


def corners(position: Array, size: int) -> tuple[Array, Array]:
    """The flat index and the interpolating weight of the grid points about each sample."""
    low = np.minimum(position.astype(int), size - 2)
    part = position - low
    cells, weights = np.array([low[0], low[0] + 1]), np.array([1 - part[0], part[0]])
    if len(position) == 2:
        cells = np.array([cell * size + low[1] + step for cell in cells for step in (0, 1)])
        weights = np.array([weight * side for weight in weights for side in (1 - part[1], part[1])])
    return cells, weights


def _axes(inputs: Array, size: int | None) -> Array:
    low, high = np.quantile(inputs[:, :: max(1, inputs.shape[1] // 20000)], [5e-4, 1 - 5e-4], 1)
    size = size or _GRID_POINTS[len(inputs)]
    return np.linspace(low, np.where(high > low, high, low + 1), size, axis=1)


@cache
def _curvature(size: int, n_inputs: int) -> Array:
    """The thin-plate penalty, as its lower diagonals."""
    same, slope, bend = (d.T @ d for d in (np.diff(np.eye(size), k, axis=0) for k in range(3)))
    if n_inputs == 2:
        bend = np.kron(bend, same) + 2 * np.kron(slope, slope) + np.kron(same, bend)
    bend += 1e-9 * np.eye(len(bend))
    n = 2 * size ** (n_inputs - 1) + 1
    return np.array([np.pad(np.diagonal(bend, k), (0, k)) for k in range(n)])


def _solve(bands: Array, right: Array) -> Array:
    solution: Array = linalg.solveh_banded(bands, right, lower=True, check_finite=False)
    return solution
