"""Non-metric multidimensional scaling, by Kruskal's stress-1."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize
from scipy.spatial.distance import cdist, pdist, squareform

from rigctl.core.arrays import Array, whole
from rigctl.core.threads import one_thread
from rigctl.errors import InputError

Ties = Literal["equal", "free"]
_EXACT = 1e-10  # a squared stress below this is as good as none
_LEVELS = 1024
_PLACING_STEPS, _OVERSHOOT = 6, 1.8


@dataclass(frozen=True)
class Embedding:
    coordinates: Array
    """(point, dimension), on principal axes, with the RMS distance of the dissimilarities."""
    stress: float
    shepard: tuple[Array, Array]
    """Each dissimilarity, and the distance that stands for it."""

    def place(self, distances: Array) -> Array:
        """Coordinates for new points from their (new, point) dissimilarities. Nothing moves."""
        known = np.isfinite(self.coordinates[:, 0])
        points, given = self.coordinates[known], distances[:, known]
        top = self.shepard[0][-1] or 1.0
        table = np.interp(np.linspace(0, top, _LEVELS + 1), *self.shepard)
        wanted = table.take((np.nan_to_num(given) * (_LEVELS / top) + 0.5).astype(int), mode="clip")
        placed: Array = (np.sum(points**2, axis=1) - wanted**2) @ np.linalg.pinv(points).T / 2
        for _ in range(_PLACING_STEPS):
            pull = wanted / np.maximum(cdist(placed, points), 1e-9)
            better = (pull.sum(axis=1, keepdims=True) * placed - pull @ points) / len(points)
            placed += _OVERSHOOT * (better - placed)
        placed[np.isnan(given).any(axis=1)] = np.nan
        return placed


def embed(distances: ArrayLike, *, n_dims: int, ties: Ties = "equal") -> Embedding:
    """Place points so that their distances keep the order of given dissimilarities.

    Parameters
    ----------
    distances : square array
        A point whose dissimilarities are all NaN gets NaN coordinates.
    n_dims : int
        The dimensions of the space.
    ties : {"equal", "free"}
        Whether tied dissimilarities ask for equal distances, or leave them free, as MATLAB's
        mdscale does.

    Returns
    -------
    Embedding
    """
    return embeddings(distances, [n_dims], ties=ties, tolerance=1e-7)[n_dims]


@one_thread()
def embeddings(
    distances: ArrayLike, dims: Iterable[int], *, ties: Ties, tolerance: float = 1e-5
) -> dict[int, Embedding]:
    """`embed` for several numbers of dimensions."""
    square, known = _checked(distances)
    dims = [whole(f"n_dims, for {len(square)} points,", n, most=len(square) - 1) for n in dims]
    if ties not in ("equal", "free"):
        raise InputError(f'ties must be "equal" or "free", not {ties!r}.')
    size = np.sqrt(np.mean(squareform(square, checks=False) ** 2))
    stress, start = _Stress(square, ties), _classical(square / size, max(dims))
    found = {}
    for n in dims:
        best = optimize.minimize(
            stress.objective,
            start[:, :n].ravel(),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": tolerance, "gtol": 0, "maxiter": 500},
        )
        points = _principal(best.x.reshape(-1, n))
        apart = pdist(points)
        scale = size / np.sqrt(np.mean(apart**2))
        fitted = stress.fitted(apart)
        coordinates = np.full((len(known), n), np.nan)
        coordinates[known] = scale * points
        found[n] = Embedding(
            coordinates,
            float(np.linalg.norm(apart - fitted) / np.linalg.norm(apart)),
            (stress.values, scale * stress.group_means(fitted)),
        )
    return found


class _Stress:
    def __init__(self, square: Array, ties: Ties) -> None:
        self._n, self._ties = len(square), ties
        self.values, self._group, counts = np.unique(
            squareform(square, checks=False), return_inverse=True, return_counts=True
        )
        self._counts = counts.astype(float)

    def group_means(self, apart: Array) -> Array:
        means: Array = np.bincount(self._group, apart) / self._counts
        return means

    def fitted(self, apart: Array) -> Array:
        """The nearest distances that rise with the dissimilarities."""
        if self._ties == "equal":
            rising = optimize.isotonic_regression(self.group_means(apart), weights=self._counts)
            return rising.x.take(self._group)
        order, fitted = np.argsort(self._group + apart / (2 * apart.max())), np.empty_like(apart)
        fitted[order] = optimize.isotonic_regression(apart[order]).x
        return fitted

    def objective(self, flat: Array) -> tuple[float, Array]:
        """The logarithm of the squared stress, so that the tolerance is relative."""
        points = flat.reshape(self._n, -1)
        apart = pdist(points)
        fitted, total = self.fitted(apart), apart @ apart
        squared = max(1 - (fitted @ fitted) / total, 0)
        fitted /= np.maximum(apart, 1e-12, out=apart)
        pull = squareform(fitted, checks=False) @ np.column_stack([points, np.ones(self._n)])
        spread = (1 - squared) * self._n * (points - points.mean(axis=0))
        slope = spread - pull[:, -1:] * points + pull[:, :-1]
        return np.log(squared + _EXACT), 2 * slope.ravel() / (total * (squared + _EXACT))


def _classical(square: Array, n_dims: int) -> Array:
    products = square**2 / -2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    n = len(square)
    values, vectors = linalg.eigh(products, subset_by_index=(n - n_dims, n - 1))
    # An axis that starts with no extent would never gain any.
    start: Array = (vectors * np.sqrt(np.maximum(values, 1e-6 * values[-1])))[:, ::-1]
    return start


def _principal(points: Array) -> Array:
    left, lengths, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    turned: Array = left * lengths * np.where(np.sum(left**3, axis=0) < 0, -1, 1)
    return turned


def _checked(distances: ArrayLike) -> tuple[Array, Array]:
    """The dissimilarities of the points that have any, and which those are."""
    square = np.array(distances, dtype=np.float64)
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise InputError(f"distances has shape {square.shape}, but must be a square matrix.")
    known = np.isfinite(square).sum(axis=1) > 1
    square = square[np.ix_(known, known)]
    if len(square) < 3:
        raise InputError(f"distances must hold 3 points or more, not {len(square)}.")
    if not np.isfinite(square).all():
        raise InputError("distances holds NaN or infinity, other than for whole points.")
    slack = 1e-6 * np.abs(square).max()
    if square.min() < -slack or square.diagonal().max() > slack:
        raise InputError(
            "distances must not be negative, and must be 0 on the diagonal. For similarities "
            "such as tau, give 1 - tau."
        )
    if np.abs(square - square.T).max() > slack or not slack:
        raise InputError("distances must be symmetric, and not all 0.")
    return square, known
