"""Compares one cell's nonlinearities in noises of different means and contrasts."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from rigctl.core.arrays import Array

from .pieces import Piece, project

Noise = TypeVar("Noise")

_ALIKE_RATIO, _APART_RATIO = 1.25, 1.4


def gain(pieces: list[Piece], kernels: Array, stimulus_mean: float) -> tuple[float, float]:
    """The slope of the rate over a kernel's output, in Hz per unit, and its standard error.

    Parameters
    ----------
    pieces : list of (stimulus, rate_hz)
        Unbroken stretches of one noise.
    kernels : array of (1, lag)
    stimulus_mean : float
        It is subtracted before the kernel is applied.
    """
    (outputs,), rates = project(pieces, kernels, stimulus_mean, 1)
    (slope, _), covariance = np.polyfit(outputs, rates, 1, cov=True)
    return float(slope), float(np.sqrt(covariance[0, 0]))


def gap_between(one: tuple[Array, Array], other: tuple[Array, Array]) -> float | None:
    """How far the second (x, y) curve lies above the first on average, where both have data."""
    gaps = other[1] - np.interp(other[0], *one, left=np.nan, right=np.nan)
    return float(np.nanmean(gaps)) if np.isfinite(gaps).any() else None


def widest_series(
    noises: Sequence[Noise], varied: Callable[[Noise], float], fixed: Callable[[Noise], float]
) -> list[Noise]:
    """The noises that are alike in `fixed` and differ most in `varied`; none if they hardly do."""
    groups = [
        [noise for noise in noises if fixed(low) <= fixed(noise) <= _ALIKE_RATIO * fixed(low)]
        for low in noises
    ]

    def width(group: list[Noise]) -> tuple[float, int]:
        return max(map(varied, group)) / min(map(varied, group)), len(group)

    best = sorted(max(groups, key=width), key=varied)
    return best if varied(best[-1]) >= _APART_RATIO * varied(best[0]) else []
