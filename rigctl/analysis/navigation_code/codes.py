"""Ways to cut the range of concentration into words, and what the words say of location."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, positive, whole
from rigctl.errors import InputError

Samples = Iterable[ArrayLike]
"""(location, time), or a series of any length for each location. NaN is a missing sample."""

N_QUANTILES = 256
_MOST_QUANTILES = 4096


@dataclass(frozen=True)
class Code:
    cuts: Array
    """Ascending concentrations, one fewer than the words. A value on a cut takes the upper word."""
    quantiles: Array
    """The share of the pooled samples below each cut."""
    information_bits: float
    """Between word and location, in these samples, with no correction for their number."""
    entropy_bits: float
    """Of the words."""

    def words(self, concentrations: ArrayLike) -> Array:
        return np.searchsorted(self.cuts, np.asarray(concentrations), side="right")


def series_of(samples: Samples) -> list[Array]:
    """Each location's samples in order of time. A location that has none is left out."""
    rows = [np.asarray(row, dtype=np.float64) for row in samples]
    if any(row.ndim != 1 for row in rows):
        raise InputError("samples must be (location, time), or one series for each location.")
    rows = [row if np.isfinite(row).all() else row[~np.isnan(row)] for row in rows]
    if any(np.isinf(row).any() for row in rows):
        raise InputError("samples holds infinity. Mark a missing sample with NaN.")
    if not (rows := [row for row in rows if len(row)]):
        raise InputError("samples holds no numbers.")
    return rows


class Ensemble:
    """Samples, sorted once for many codes. Each location weighs the same, however long it is."""

    def __init__(self, samples: Samples) -> None:
        self._rows = [np.sort(row) for row in series_of(samples)]
        self.mean = float(np.mean([row.mean() for row in self._rows]))
        self._scores: dict[int, tuple[Array, Array, Array]] = {}

    def code(self, cuts: ArrayLike) -> Code:
        """Any cuts, judged on these samples."""
        ordered = np.sort(np.asarray(cuts, dtype=np.float64))
        return _code(ordered, self._below(ordered))

    def equalised(self, n_words: int) -> Code:
        return self.code(self.quantile_cuts(whole("n_words", n_words)))

    def hill(self, n_words: int, factor: float = 1.0) -> Code:
        positive("factor", factor)
        steps = np.arange(1, whole("n_words", n_words) if self.mean > 0 else 1)
        # c / (c + half) reaches k / M at these. A negative concentration takes the lowest word.
        return self.code(factor * self.mean * steps / (n_words - steps))

    def optimal(
        self, n_words: Iterable[int], penalty: float = 0.0, n_quantiles: int = N_QUANTILES
    ) -> list[Code]:
        """The best code with at most each number of words, from one pass of the programme."""
        wanted = [whole("n_words", n) for n in n_words]
        if not np.isfinite(penalty):
            raise InputError(f"penalty must be a number, not {penalty}.")
        candidates = self.candidates(n_quantiles)
        if n_quantiles not in self._scores:
            below = self._below(candidates)
            self._scores[n_quantiles] = below, *_interval_scores(below)
        below, information, entropy = self._scores[n_quantiles]
        score = information - penalty * entropy

        # best[j] is the most that the bins before edge j can score, in the words used so far.
        n_bins, best = len(score) - 1, score[:, 0]
        totals, starts = [best[-1]], []
        for _ in range(1, min(max(wanted), n_bins)):
            options = score + best
            starts.append(options.argmax(axis=1))
            best = options[np.arange(n_bins + 1), starts[-1]]
            totals.append(best[-1])

        codes = []
        for n in wanted:
            good = np.flatnonzero(np.array(totals[:n]) >= max(totals[:n]) - 1e-12)
            edges = [n_bins]
            # Only under a penalty can a further word do harm.
            for start in reversed(starts[: good[0] if penalty > 0 else good[-1]]):
                edges.insert(0, start[edges[0]])
            codes.append(_code(candidates[np.array(edges[:-1], int) - 1], below[:, [0, *edges]]))
        return codes

    def candidates(self, n_quantiles: int = N_QUANTILES) -> Array:
        """Where the optimal code may cut: everywhere, if the values are that few."""
        whole("n_quantiles", n_quantiles, 2, _MOST_QUANTILES)
        rises = self._pool[0][1:] > self._pool[0][:-1]
        if np.count_nonzero(rises) < n_quantiles:
            return self._cuts_before(np.flatnonzero(rises) + 1)
        n_parts = n_quantiles
        # Where most samples are equal, as between whiffs, the rest would get few candidates.
        while 2 * len(cuts := self.quantile_cuts(n_parts)) < n_quantiles - 1:
            n_parts *= 2
        # A gap that parts whole locations is too good a cut to miss by part of a quantile.
        lows, highs = np.array(sorted((row[0], row[-1]) for row in self._rows)).T
        clear = lows[1:][lows[1:] > np.maximum.accumulate(highs)[:-1]]
        return np.union1d(cuts, self._cuts_before(self._pool[0].searchsorted(clear)))

    def quantile_cuts(self, n_parts: int) -> Array:
        """The gaps nearest to equal pooled shares. Equal values stay together, so cuts merge."""
        pooled, weight_before = self._pool
        wanted = weight_before[-1] * np.arange(1, n_parts) / n_parts
        held = pooled[weight_before.searchsorted(wanted.astype(weight_before.dtype), "right") - 1]
        first, after = pooled.searchsorted(held), pooled.searchsorted(held, "right")
        nearer = wanted - weight_before[first] < weight_before[after] - wanted
        gaps = np.where((nearer & (first > 0)) | (after == len(pooled)), first, after)
        return self._cuts_before(np.unique(gaps[gaps > 0]))

    def _cuts_before(self, places: Array) -> Array:
        low, high = self._pool[0][places - 1], self._pool[0][places]
        middle = low / 2 + high / 2
        return np.where(middle > low, middle, high)

    @cached_property
    def _pool(self) -> tuple[Array, Array]:
        """All samples in ascending order, and the weight before each and after the last."""
        lengths, pooled = np.array([len(row) for row in self._rows]), np.concatenate(self._rows)
        if not np.ptp(lengths):
            pooled.sort()
            return pooled, np.arange(len(pooled) + 1)
        order = np.argsort(pooled, kind="stable")
        return pooled[order], np.cumsum(np.append(0, np.repeat(1 / lengths, lengths)[order]))

    def _below(self, cuts: Array) -> Array:
        """(location, edge): the share of samples below each cut, between a 0 and a 1."""
        edges = np.concatenate([[-np.inf], cuts, [np.inf]])
        return np.array([row.searchsorted(edges) / len(row) for row in self._rows])


def optimal_code(
    samples: Samples, *, n_words: int, penalty: float = 0.0, n_quantiles: int = N_QUANTILES
) -> Code:
    """Find the cuts of concentration that tell most about location.

    It is exact among `Ensemble.candidates`. Ties or a penalty can leave fewer words.

    Parameters
    ----------
    samples : array of (location, time)
        Concentrations, or a list with each location's.
    n_words : int
        How many words the code has.
    penalty : float
        The bits of information to give up for each bit of word entropy.
    n_quantiles : int
        How many quantiles of the samples are candidates for a cut.

    Returns
    -------
    Code
    """
    return Ensemble(samples).optimal([n_words], penalty, n_quantiles)[0]


def optimal_codes(
    samples: Samples, *, max_words: int, penalty: float = 0.0, n_quantiles: int = N_QUANTILES
) -> dict[int, Code]:
    """`optimal_code` for each number of words from 1, in about the time of one.

    Parameters
    ----------
    samples : array of (location, time)
        Concentrations, or a list with each location's.
    max_words : int
        The most words to find a code for.
    penalty : float
        The bits of information to give up for each bit of word entropy.
    n_quantiles : int
        How many quantiles of the samples are candidates for a cut.

    Returns
    -------
    dict of Code
        By the number of words.
    """
    n_words = range(1, whole("max_words", max_words) + 1)
    return dict(zip(n_words, Ensemble(samples).optimal(n_words, penalty, n_quantiles), strict=True))


def equalised_code(samples: Samples, *, n_words: int) -> Code:
    """Cut so that all words are used equally often, as far as ties allow.

    Parameters
    ----------
    samples : array of (location, time)
        Concentrations, or a list with each location's.
    n_words : int
        How many words the code has.

    Returns
    -------
    Code
    """
    return Ensemble(samples).equalised(n_words)


def hill_code(samples: Samples, *, n_words: int, factor: float = 1.0) -> Code:
    """Cut at equal steps of c / (c + half), as a receptor's binding curve would.

    Parameters
    ----------
    samples : array of (location, time)
        Concentrations, or a list with each location's.
    n_words : int
        How many words the code has.
    factor : float
        The half-saturation, over the mean of all samples.

    Returns
    -------
    Code
    """
    return Ensemble(samples).hill(n_words, factor)


def _surprise(shares: Array) -> Array:
    """-p log2 p, which is 0 at 0."""
    bits: Array = -shares * np.log2(np.maximum(shares, 1e-300))
    return bits


def _code(cuts: Array, below: Array) -> Code:
    shares = np.diff(below, axis=1)
    entropy = float(_surprise(shares.mean(axis=0)).sum())
    information = entropy - float(_surprise(shares).sum(axis=1).mean())
    return Code(cuts, below.mean(axis=0)[1:-1], max(information, 0.0), entropy)


def _interval_scores(below: Array) -> tuple[Array, Array]:
    """What a word from edge i to edge j adds to information and to entropy, each at [j, i]."""
    n, pooled = below.shape[1], below.mean(axis=0)
    information, entropy = np.full((n, n), -np.inf), np.zeros((n, n))
    by_edge = np.ascontiguousarray(below.T)
    for j in range(1, n):
        entropy[j, :j] = _surprise(pooled[j] - pooled[:j])
        information[j, :j] = entropy[j, :j] - _surprise(by_edge[j] - by_edge[:j]).mean(axis=1)
    return information, entropy
