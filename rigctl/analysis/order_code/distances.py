"""How differently two glomeruli rank the odors."""

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array
from rigctl.errors import InputError

MAX_GLOMERULI = 10_000
_BLOCK = 4_000_000  # signs held at once; float32 sums of this many are still exact


def kendall_distances(amplitudes: ArrayLike, others: ArrayLike | None = None) -> Array:
    """1 - Kendall's tau-b between glomeruli: how differently they rank the odors.

    Parameters
    ----------
    amplitudes : array of (glomerulus, odor)
    others : array of (glomerulus, odor), optional
        Give the distances to these. Default: among `amplitudes`.

    Returns
    -------
    numpy.ndarray
        NaN for a glomerulus that responds to all odors alike.
    """
    rows = _ranks("amplitudes", amplitudes)
    columns = rows if others is None else _ranks("others", others)
    if len(rows) != len(columns):
        raise InputError(f"amplitudes has {len(rows)} odors, but others has {len(columns)}.")
    n_odors = len(rows)
    agreement = np.zeros((rows.shape[1], columns.shape[1]))
    step = max(1, _BLOCK // (n_odors * max(agreement.shape)))
    untied = [np.zeros(n) for n in agreement.shape]
    for first in range(1, n_odors, step):
        lags = range(first, min(first + step, n_odors))
        left = _signs(rows, lags)
        right = left if others is None else _signs(columns, lags)
        agreement += left.T @ right
        for total, signs in zip(untied, (left, right), strict=True):
            total += np.einsum("pg,pg->g", signs, signs)
    with np.errstate(invalid="ignore"):
        agreement /= np.sqrt(np.outer(*untied))
    distances: Array = np.subtract(1, agreement, out=agreement)
    if others is None:
        np.fill_diagonal(distances, 0)
    return distances


def varies(amplitudes: Array) -> Array:
    """Which glomeruli tell any two odors apart."""
    found: Array = np.ptp(amplitudes, axis=1) > 0
    return found


def _ranks(name: str, amplitudes: ArrayLike) -> Array:
    """Whole numbers in the amplitudes' order, as (odor, glomerulus). float32 holds them exactly."""
    values = np.asarray(amplitudes, dtype=np.float64)
    if values.ndim != 2 or values.shape[1] < 2 or not 0 < len(values) <= MAX_GLOMERULI:
        raise InputError(
            f"{name} has shape {values.shape}, but must be (glomerulus, odor), with 2 odors or "
            f"more and 1 to {MAX_GLOMERULI:,} glomeruli."
        )
    if not np.isfinite(values).all():
        raise InputError(
            f"{name} holds NaN or infinity. Write 0 for no response, and leave out odors that "
            "some glomeruli did not get."
        )
    order = np.argsort(values, axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    ranks = np.zeros(values.shape, dtype=np.float32)
    np.put_along_axis(ranks, order[:, 1:], np.cumsum(ordered[:, 1:] > ordered[:, :-1], 1), axis=1)
    return np.ascontiguousarray(ranks.T)


def _signs(ranks: Array, lags: range) -> Array:
    """Which odor of each pair is stronger, for the pairs that are so many columns apart."""
    signs = np.concatenate([ranks[lag:] - ranks[:-lag] for lag in lags])
    return np.clip(signs, -1, 1, out=signs)
