"""How many STC dimensions are more than chance."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rigctl.core.arrays import Array

from .moments import lagged
from .pieces import Piece, moments

N_SHIFTS = 199
LEVEL = 0.01
_MOST_DIMENSIONS = 4


@dataclass(frozen=True)
class Significance:
    """Of the leading STC eigenvalues, each tested once those before it are set aside."""

    magnitudes: Array
    p_values: Array
    chance: Array
    """The magnitude that each eigenvalue has to exceed."""

    @property
    def n_dimensions(self) -> int:
        return int(np.cumprod(self.p_values <= LEVEL).sum())


def by_shifting(pieces: list[Piece], n_lags: int, seed: int) -> Significance:
    """Shifts all spikes together, in a circle. Repeats of one noise must be pooled in one piece.

    That keeps the spike train's own structure, which random spike times would lose.
    """
    everything = moments(pieces, n_lags)
    power, axes = np.linalg.eigh(everything.covariances()[0])
    # Directions in which the stimulus hardly varies cannot hold a large eigenvalue.
    axes, power = axes[::-1, power > 1e-3 * power[-1]], power[power > 1e-3 * power[-1]]
    stimulus = np.concatenate([x for x, _ in pieces]) - everything.mean()
    windows = lagged(stimulus.astype(np.float32), n_lags)[:, ::-1]
    starts = np.cumsum([0] + [len(x) for x, _ in pieces])
    rows = np.concatenate([np.arange(a, b - n_lags + 1) for a, b in pairwise(starts)])
    response = np.concatenate([y[n_lags - 1 :] for _, y in pieces])
    fired = np.flatnonzero(response)
    weights, axes = (response[fired] / response.sum()).astype(np.float32), axes.astype(np.float32)

    def change(shift: int) -> Array:
        at, second, mean = rows[(fired + shift) % len(rows)], np.diag(-power), np.zeros(len(power))
        for i in range(0, len(at), 1024):
            some, share = windows[at[i : i + 1024]] @ axes, weights[i : i + 1024]
            second, mean = second + some.T * share @ some, mean + share @ some
        return np.asarray(second - np.outer(mean, mean))

    values, vectors = np.linalg.eigh(change(0))
    order = np.argsort(-np.abs(values))
    values, vectors, n = (
        np.abs(values[order]),
        vectors[:, order],
        min(_MOST_DIMENSIONS, len(values)),
    )
    least = min(n_lags, len(rows) // 4)
    null = np.zeros((N_SHIFTS, n))
    shifts = np.random.default_rng(seed).integers(least, len(rows) - least, N_SHIFTS)
    for row, shift in zip(null, shifts, strict=True):
        turned = vectors.T @ change(shift) @ vectors
        row[:] = [np.abs(np.linalg.eigvalsh(turned[k:, k:])).max() for k in range(n)]
    p_values = (1 + np.sum(null >= values[:n], axis=0)) / (1 + N_SHIFTS)
    return Significance(values[:n], p_values, np.sort(null, axis=0)[-round(LEVEL * (1 + N_SHIFTS))])
