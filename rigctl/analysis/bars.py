"""Bayesian adaptive regression splines (DiMatteo, Genovese and Kass 2001) for a PSTH.

The log rate is a cubic spline. Reversible-jump sampling adds, removes and moves its knots, with
the BIC standing in for the marginal likelihood, and a uniform prior on their number and places.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from rigctl.core.arrays import Array, finite, positive
from rigctl.core.threads import one_thread
from rigctl.errors import InputError

_WINDOW_BINS, _OVERLAP_BINS = 100, 15
_NEAR_BINS, _FAR_SHARE = 3.0, 0.3  # a new knot is drawn near an old one, or else anywhere


@dataclass(frozen=True)
class Bars:
    """The posterior mean rate in each bin, its pointwise 95% band, and the mean number of knots."""

    times_s: Array
    rate_hz: Array
    band_hz: Array
    n_knots: float


@dataclass(frozen=True)
class _Spline:
    knots: Array
    score: float
    log_mean: Array
    basis: Array
    root: Array  # Cholesky factor of the coefficients' precision


def bars(
    counts: ArrayLike, *, bin_s: float, n_trials: int = 1, n_steps: int = 1000, seed: int = 0
) -> Bars:
    """Smooth a PSTH by Bayesian adaptive regression splines.

    A long PSTH is sampled in overlapping windows, so that the time grows only with its length.

    Parameters
    ----------
    counts : array
        The spikes of all trials in each bin.
    bin_s : float
        A bin's width, in seconds.
    n_trials : int
        How many trials the counts are of.
    n_steps : int
        The length of the Markov chain.
    seed : int
        Fixes the random draws.

    Returns
    -------
    Bars
        The rate in Hz, with its 95% band.
    """
    y, rng = finite("counts", counts), np.random.default_rng(seed)
    positive("bin_s", bin_s)
    positive("n_trials", n_trials)
    if len(y) < 10 or y.min() < 0 or n_steps < 10:
        raise InputError("BARS needs 10 or more bins and steps, and no negative count.")
    sums, weights, n_knots = np.zeros((3, len(y))), np.zeros(len(y)), 0.0
    edges = np.linspace(0, len(y), max(1, round(len(y) / _WINDOW_BINS)) + 1).astype(int)
    with one_thread():
        for start, stop in np.column_stack([edges[:-1], edges[1:]]):
            first, last = max(start - _OVERLAP_BINS, 0), min(stop + _OVERLAP_BINS, len(y))
            draws, knots = _sample(y[first:last], n_steps, rng)
            fade = np.minimum(np.arange(last - first), np.arange(last - first)[::-1]) + 1.0
            sums[:, first:last] += fade**2 * [draws.mean(0), *np.quantile(draws, [0.025, 0.975], 0)]
            weights[first:last] += fade**2
            n_knots += np.sum((knots >= start - first) & (knots < stop - first)) / len(draws)
    rates = sums / weights / (bin_s * n_trials)
    return Bars((np.arange(len(y)) + 0.5) * bin_s, rates[0], rates[1:], float(n_knots))


def _sample(counts: Array, n_steps: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws of the mean count, and the knots of all of them."""
    n, rough = len(counts), np.log(np.convolve(counts + 0.5, [0.25, 0.5, 0.25], "same"))
    evenly = (
        np.linspace(0, n, k + 2)[1:-1] for k in np.unique(np.geomspace(1, n / 3, 8).astype(int))
    )
    now = max((_fit(counts, knots, rough, 8) for knots in evenly), key=lambda each: each.score)
    draws, kept = [], []
    for step in range(n_steps):
        knots, log_odds = _propose(now.knots, n, rng)
        if 0 < len(knots) <= n // 2 and knots[0] > 0 and knots[-1] < n:
            other = _fit(counts, knots, now.log_mean, 3)
            now = other if -rng.exponential() < other.score - now.score + log_odds else now
        if step >= n_steps // 4 and step % 2:
            error = lapack.dtrtrs(now.root, rng.standard_normal(len(now.root)))[0]
            # Where no spike fell, the normal approximation would allow any rate at all.
            room = np.log1p(5 * np.exp(-np.maximum(now.log_mean, -20) / 2))
            draws.append(np.exp(now.log_mean + np.minimum(now.basis @ error, room)))
            kept.append(now.knots)
    return np.array(draws), np.concatenate(kept)


def _propose(knots: Array, n: int, rng: np.random.Generator) -> tuple[Array, float]:
    """Other knots, and the log of the prior and proposal ratios."""

    def log_birth(new: float, old: Array) -> float:
        """The density of drawing `new`, over its prior density."""
        near = np.exp(-0.5 * ((new - old) / _NEAR_BINS) ** 2).sum() / max(len(old), 1)
        return float(np.log(_FAR_SHARE + (1 - _FAR_SHARE) * n * near / (_NEAR_BINS * 2.5066)))

    move, k = rng.random(), int(len(knots) * rng.random())
    new, rest = knots[k] + _NEAR_BINS * rng.standard_normal(), np.delete(knots, k)
    if move < 1 / 3:
        new = n * rng.random() if rng.random() < _FAR_SHARE else new
        return np.sort([*knots, new]), -log_birth(new, knots)
    if move < 2 / 3:
        return rest, log_birth(knots[k], rest)
    return np.sort([*rest, (knots[k] + new) / 2]), 0.0


def _fit(counts: Array, knots: Array, log_mean: Array, n_steps: int) -> _Spline:
    """The Poisson fit, by Newton's method from a nearby curve."""
    from scipy.interpolate import BSpline

    n, identity = len(counts), np.eye(len(knots) + 4)
    ends = np.concatenate([[0] * 4, knots, [n] * 4])
    basis, level = (
        BSpline.construct_fast(ends, identity, 3)(np.arange(0.5, n)),
        np.log(counts.sum() / n + 1e-3),
    )
    for _ in range(n_steps):
        mean = np.exp(log_mean)
        # The slight ridge keeps a stretch without spikes finite.
        root, spline, _ = lapack.dposv(
            basis.T * mean @ basis + 0.02 * identity,
            (mean * (log_mean - level - 1) + counts) @ basis,
        )
        step = np.minimum(basis @ spline + level, 30) - log_mean
        log_mean = log_mean + step
        if mean @ step**2 < 0.5:
            break
    score = counts @ log_mean - np.exp(log_mean).sum() - len(identity) / 2 * np.log(n)
    return _Spline(knots, float(score), log_mean, basis, root)
