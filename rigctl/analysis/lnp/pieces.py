"""Unbroken stretches of stimulus and response. No window reaches from one into the next."""

from itertools import pairwise

import numpy as np

from rigctl.core.arrays import Array

from .moments import Moments, lagged, total

Piece = tuple[Array, Array]
"""Stimulus and response, equally long. The first `n_lags - 1` bins serve as history only."""

_ROWS_PER_PRODUCT = 512  # keeps the gathered windows in the processor's cache
_POOLING_LOSS = 0.03  # of the variance of the kernel's output


def moments(pieces: list[Piece], n_lags: int, *, spiking: bool = False) -> Moments:
    return total([Moments.of(x, y, n_lags, spiking=spiking) for x, y in pieces])


def split(pieces: list[Piece], n_lags: int, n: int) -> list[list[Piece]]:
    """Up to `n` consecutive parts of equal length."""
    history = n_lags - 1
    starts = np.cumsum([0] + [len(x) - history for x, _ in pieces])
    parts = []
    for first, last in pairwise(np.unique(np.linspace(0, starts[-1], n + 1).astype(int))):
        cuts = np.clip([first - starts[:-1], last - starts[:-1]], 0, np.diff(starts)).T
        both = zip(pieces, cuts, strict=True)
        parts.append([(x[a : b + history], y[a : b + history]) for (x, y), (a, b) in both if b > a])
    return parts


def pooling(kernel: Array, covariance: Array, n_bins: int) -> int:
    """How many bins may share a row, because the kernel's output hardly changes within them."""
    step = np.diff(kernel, prepend=0)
    change = step @ covariance @ step / max(kernel @ covariance @ kernel, 1e-300)
    return int(max(1, min(np.sqrt(6 * _POOLING_LOSS / max(change, 1e-9)), n_bins / 12000, 50)))


def project(pieces: list[Piece], filters: Array, mean: float, pool: int) -> tuple[Array, Array]:
    """The outputs (filter, row) and the response (row,), as means over `pool` bins."""
    n_lags = filters.shape[1]
    # Averaging the output over bins is the same as filtering with a widened kernel.
    wide = np.array([np.convolve(f, np.full(pool, 1 / pool))[::-1] for f in filters], np.float32)
    outputs: list[Array] = [np.empty((len(filters), 0))]
    responses: list[Array] = [np.empty(0)]
    for x, y in pieces:
        if n := (len(x) - n_lags + 1) // pool:
            windows = lagged((x - mean).astype(np.float32), wide.shape[1])[::pool, ::-1]
            starts = range(0, n, _ROWS_PER_PRODUCT)
            outputs += [wide @ windows[i : i + _ROWS_PER_PRODUCT].copy().T for i in starts]
            responses.append(y[n_lags - 1 :][: n * pool].reshape(n, pool) @ np.full(pool, 1 / pool))
    return np.concatenate(outputs, axis=1), np.concatenate(responses)
