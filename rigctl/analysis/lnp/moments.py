"""Sums over lagged stimulus windows. Kernels follow from them, and they add across trials."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import reduce
from operator import add

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from rigctl.core.arrays import Array, padded

_WINDOWS_PER_PRODUCT = 512  # keeps the gathered windows in the processor's cache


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
    def of(
        cls, stimulus: Array, response: Array, n_lags: int, *, spiking: bool, quick: bool = False
    ) -> Moments:
        """The first `n_lags - 1` bins serve as history only.

        With `quick`, each block's products have single precision, which suits a stimulus about 0.
        """
        factors = stimulus.astype(np.float32) if quick else stimulus
        y = response[n_lags - 1 :]
        sum_xxy = np.zeros((n_lags, n_lags))
        if spiking:
            bins = np.flatnonzero(y != 0)
            windows, sum_xy = lagged(factors, n_lags)[:, ::-1], np.zeros(n_lags)
            for start in range(0, len(bins), _WINDOWS_PER_PRODUCT):
                some = bins[start : start + _WINDOWS_PER_PRODUCT]
                weighted, root = windows[some], np.sqrt(y[some], dtype=factors.dtype)
                weighted *= root[:, None]
                sum_xy += root @ weighted
                sum_xxy += weighted.T @ weighted
            sum_xy, sum_xxy = sum_xy[::-1], sum_xxy[::-1, ::-1]
        else:
            sum_xy = _lagged_sums(stimulus, y)
        sum_x = window_sums(stimulus, n_lags)
        return cls(
            len(y), float(y.sum()), float(y @ y), sum_x, sum_xy, _gram(factors, n_lags), sum_xxy
        )

    def __add__(self, other: Moments) -> Moments:
        return Moments(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def mean(self) -> float:
        """The stimulus's mean."""
        return float(self.sum_x[0] / self.n)

    def variance(self) -> float:
        """The response's variance."""
        return self.sum_yy / self.n - (self.sum_y / self.n) ** 2

    def sta(self) -> Array:
        return self.sum_xy / self.sum_y - self.sum_x / self.n

    def covariances(self) -> tuple[Array, Array]:
        """The covariances of the stimulus windows with themselves, and with the response."""
        mean = self.sum_x / self.n
        return self.sum_xx / self.n - np.outer(mean, mean), (
            self.sum_xy - self.sum_y * mean
        ) / self.n

    def stc(self, *, whiten: bool = False) -> Stc:
        """The STC. Whitening covers directions with at least 1% of the greatest variance."""
        mean, prior = self.sum_xy / self.sum_y, self.covariances()[0]
        change = self.sum_xxy / self.sum_y - np.outer(mean, mean) - prior
        if whiten:
            power, axes = np.linalg.eigh(prior)
            kept = power >= min(0.01 * power[-1], power[-2:][0])
            axes = axes[:, kept] / np.sqrt(power[kept])
            values, vectors = np.linalg.eigh(axes.T @ change @ axes)
            vectors = axes @ vectors / np.linalg.norm(axes @ vectors, axis=0)
        else:
            values, vectors = np.linalg.eigh(change)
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


def _lagged_sums(stimulus: Array, weights: Array) -> Array:
    """`weights` @ `lagged`. By the spectra of blocks, a few at a time, which stay in the cache."""
    history = len(stimulus) - len(weights)
    n = fft.next_fast_len(min(len(stimulus), 8 * history + 2048), real=True)
    size, spectrum = n - history, np.zeros(n // 2 + 1, complex)
    for i in range(0, len(weights), 16 * size):
        some = weights[i : i + 16 * size]
        some = padded(some, -(-len(some) // size) * size)
        blocks = sliding_window_view(padded(stimulus[i:], len(some) + history), n)[::size]
        spectrum += np.vecdot(fft.rfft(some.reshape(-1, size), n).T, fft.rfft(blocks).T)
    return np.asarray(fft.irfft(spectrum, n)[history::-1])


def _ends(stimulus: Array, n_lags: int) -> tuple[Array, Array]:
    """The samples that enter and leave a column of `lagged` with each step in lag."""
    return stimulus[: n_lags - 1][::-1], stimulus[::-1][: n_lags - 1]


def _gram(stimulus: Array, n_lags: int) -> Array:
    """XᵀX without forming X: each row is the one above, shifted, plus two end terms."""
    head, tail = _ends(stimulus, n_lags)
    change = np.outer(head, head) - np.outer(tail, tail)
    gram = np.empty((n_lags, n_lags))
    gram[0] = gram[:, 0] = _lagged_sums(stimulus, stimulus[n_lags - 1 :])
    for lag in range(1, n_lags):
        gram[lag, 1:] = gram[lag - 1, :-1] + change[lag - 1]
    return gram
