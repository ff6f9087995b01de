"""Sums over lagged stimulus windows. Kernels follow from them, and they add across trials."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import reduce
from operator import add

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .arrays import Array

_WINDOWS_PER_PRODUCT = 2048  # keeps the gathered windows in the processor's cache


@dataclass(frozen=True)
class Stc:
    """Spike-triggered minus prior covariance, largest change in variance first."""

    eigenvalues: Array
    filters: Array


@dataclass(frozen=True)
class Moments:
    """With X the (bin, lag) stimulus windows and y the response in each bin."""

    n: float
    sum_y: float
    sum_yy: float
    sum_x: Array
    sum_xy: Array
    sum_xx: Array
    sum_xxy: Array

    @classmethod
    def of(cls, stimulus: Array, response: Array, n_lags: int, *, spiking: bool) -> Moments:
        """The first `n_lags - 1` bins serve as history only."""
        y = response[n_lags - 1 :]
        sum_xxy = np.zeros((n_lags, n_lags))
        if spiking:
            windows, bins = lagged(stimulus, n_lags), np.flatnonzero(y)
            for start in range(0, len(bins), _WINDOWS_PER_PRODUCT):
                some = bins[start : start + _WINDOWS_PER_PRODUCT]
                weighted = windows[some] * np.sqrt(y[some])[:, None]
                sum_xxy += weighted.T @ weighted
        sum_xy = np.correlate(stimulus, y)[::-1]
        sum_x = window_sums(stimulus, n_lags)
        return cls(
            len(y), float(y.sum()), float(y @ y), sum_x, sum_xy, _gram(stimulus, n_lags), sum_xxy
        )

    def __add__(self, other: Moments) -> Moments:
        return Moments(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def sta(self) -> Array:
        return self.sum_xy / self.sum_y - self.sum_x / self.n

    def covariances(self) -> tuple[Array, Array]:
        """Of the stimulus windows with themselves, and with the response."""
        mean = self.sum_x / self.n
        return self.sum_xx / self.n - np.outer(mean, mean), (
            self.sum_xy - self.sum_y * mean
        ) / self.n

    def stc(self) -> Stc:
        mean = self.sum_xy / self.sum_y
        triggered = self.sum_xxy / self.sum_y - np.outer(mean, mean)
        values, vectors = np.linalg.eigh(triggered - self.covariances()[0])
        # A saturating cell lowers the variance, so negative eigenvalues count as much.
        order = np.argsort(-np.abs(values))
        filters = vectors.T[order]
        peaks = filters[np.arange(len(filters)), np.abs(filters).argmax(axis=1)]
        return Stc(values[order], filters * np.sign(peaks)[:, None])


def total(parts: list[Moments]) -> Moments:
    return reduce(add, parts)


def lagged(stimulus: Array, n_lags: int) -> Array:
    """A (bin, lag) view. Its first row belongs to bin `n_lags - 1`."""
    return sliding_window_view(stimulus, n_lags)[:, ::-1]


def window_sums(stimulus: Array, n_lags: int) -> Array:
    """The column sums of `lagged`."""
    head, tail = _ends(stimulus, n_lags)
    sums: Array = stimulus[n_lags - 1 :].sum() + np.concatenate([[0], np.cumsum(head - tail)])
    return sums


def _ends(stimulus: Array, n_lags: int) -> tuple[Array, Array]:
    """The samples that enter and leave a column of `lagged` with each step in lag."""
    return stimulus[: n_lags - 1][::-1], stimulus[::-1][: n_lags - 1]


def _gram(stimulus: Array, n_lags: int) -> Array:
    """XᵀX without forming X: each row is the one above, shifted, plus two end terms."""
    head, tail = _ends(stimulus, n_lags)
    change = np.outer(head, head) - np.outer(tail, tail)
    gram = np.empty((n_lags, n_lags))
    gram[0] = gram[:, 0] = np.correlate(stimulus, stimulus[n_lags - 1 :])[::-1]
    for lag in range(1, n_lags):
        gram[lag, 1:] = gram[lag - 1, :-1] + change[lag - 1]
    return gram
