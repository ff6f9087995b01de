"""Null receptors, which are in no odor's primacy set. A primacy hull would leave few of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rigctl.core.arrays import Array

from .clusters import watershed
from .data import Options
from .distances import varies
from .space import Space
from .vectors import drive, order_weights, primacy, q_vectors, ranks

SIGNIFICANCE = 0.01
# The embedding bends the cloud, so surrogates can have half as many again as a hull-free original.
MARGIN = 0.5
_MOST_NOISE, _NOISE_STEPS = 2.0, 6
_FAR = 1000  # SDs
_MATCHED = 5  # surrogates on which the latency noise is set


@dataclass(frozen=True)
class Counts:
    """Shares of never-primary glomeruli, as the paper compares them."""

    observed: float
    projected: float
    """With ranks from the Q-vectors."""
    shuffled: Array
    """The same, with each coordinate shuffled among the glomeruli."""

    @property
    def p(self) -> float:
        return float((1 + np.sum(self.shuffled <= self.observed)) / (1 + len(self.shuffled)))


@dataclass(frozen=True)
class HullTest:
    """Noise alone spreads primacy around, so the paper's test passes without any hull."""

    observed: float
    """The share of never-primary glomeruli, in all animals and clusters."""
    surrogates: Array
    """The same, in hull-free populations that are as noisy as the real one."""
    amplitude_noise: float
    """Over the signal; it gives them the real stress."""
    latency_noise: float
    """It makes their primacy sets as hard to predict as the real ones."""

    @property
    def p(self) -> float:
        """The chance of so few from one more surrogate, by Student's t."""
        n = len(self.surrogates)
        spread = max(float(self.surrogates.std(ddof=1)) * np.sqrt(1 + 1 / n), 1e-9)
        return float(special.stdtr(n - 1, (self.observed - self.surrogates.mean()) / spread))

    @property
    def passed(self) -> bool:
        return bool(self.p < SIGNIFICANCE and self.observed < MARGIN * self.surrogates.mean())


def never_primary(latency_s: Array, size: int) -> Array:
    """Of (glomerulus, odor). One that ties for the last place counts in part."""
    chance: Array = np.prod(1 - primacy(latency_s, size), axis=1)
    return chance


def counts(
    coordinates: Array, latency_s: Array, size: int, rng: np.random.Generator, shuffles: int
) -> Counts:
    """Of one cluster of one animal. A modelled primacy set is as large as the real one."""
    q = q_vectors(coordinates, order_weights(latency_s))
    taken = np.arange(min(size, len(latency_s))) < np.isfinite(latency_s).sum(axis=0)[:, None]

    def modelled(points: Array) -> float:
        first = np.argsort(-drive(points, q).T, axis=1)[:, :size]
        return 1 - len(np.unique(first[taken])) / len(points)

    shuffled = [modelled(rng.permuted(coordinates, axis=0)) for _ in range(shuffles)]
    observed = float(never_primary(latency_s, size).mean())
    return Counts(observed, modelled(coordinates), np.array(shuffled))


def hull_test(
    tuning: Array, latency_s: Array, owner: Array, n_dims: int, options: Options
) -> HullTest:
    """The real null receptors against those of Gaussian clouds, analysed in the same way.

    Responses are (glomerulus, odor), and `owner` numbers each glomerulus's animal.
    """
    rng, size = options.rng("surrogates"), options.primacy_size
    real = _Population(tuning, owner, n_dims, options)
    q = q_vectors(real.points, order_weights(latency_s))

    def dealt(values: Array, signal: Array, noise: float) -> Array:
        """Reassign each odor's values in each animal, the lowest to the most driven glomerulus."""
        noisy, found = signal + noise * rng.standard_normal(signal.shape), np.empty_like(signal)
        for rows in (owner == k for k in np.unique(owner)):
            place = np.argsort(np.argsort(-noisy[rows], axis=0), axis=0)
            found[rows] = np.take_along_axis(np.sort(values[rows], axis=0), place, axis=0)
        return found

    def surrogate(noise: float) -> tuple[Array, _Population]:
        signal = real.hull_free(q, rng)
        # Below threshold, an amplitude says nothing of the drive.
        silent = np.isnan(dealt(latency_s, signal, 0))
        felt = np.where(silent, -_FAR * (1 + rng.random(signal.shape)), signal)
        return signal, _Population(-dealt(-tuning, felt, noise), owner, n_dims, options)

    amplitude_noise = _least_noise(lambda noise: surrogate(noise)[1].stress >= real.stress)
    drawn = [surrogate(amplitude_noise) for _ in range(options.surrogates)]
    target = real.predictability(latency_s, size)

    def as_unpredictable(noise: float) -> bool:
        found = [p.predictability(dealt(latency_s, s, noise), size) for s, p in drawn[:_MATCHED]]
        return bool(np.mean(found) <= target)

    noise = _least_noise(as_unpredictable)
    nulls = [p.nulls(dealt(latency_s, signal, noise), size) for signal, p in drawn]
    return HullTest(real.nulls(latency_s, size), np.array(nulls), amplitude_noise, noise)


def reliability(first_s: Array, second_s: Array, size: int) -> float:
    """How much of a primacy set two halves of the trials share, from (glomerulus, stimulus)."""
    a, b = primacy(first_s, size), primacy(second_s, size)
    return float(2 * np.minimum(a, b).sum() / total) if (total := a.sum() + b.sum()) else np.nan


class _Population:
    """Amplitudes taken through the embedding and the watershed."""

    def __init__(self, tuning: Array, owner: Array, n_dims: int, options: Options) -> None:
        kept = varies(tuning)
        space = Space(tuning[kept], [n_dims], options)
        self.points = np.zeros((len(tuning), n_dims))
        self.points[kept], self.stress = space.coordinates(n_dims), space.stress[0]
        self._owner, self._clusters = owner, watershed(self.points[kept]).of(self.points)
        groups = 2 * owner + self._clusters
        self._groups = [groups == group for group in np.unique(groups)]

    def nulls(self, latency_s: Array, size: int) -> float:
        found = [never_primary(latency_s[rows], size) for rows in self._groups]
        return float(np.concatenate(found).mean())

    def predictability(self, latency_s: Array, size: int) -> float:
        """How much of the primacy sets the Q-vectors give back."""
        found = []
        for rows in self._groups:
            points, real_s = self.points[rows], latency_s[rows]
            place = ranks(-drive(points, q_vectors(points, order_weights(real_s))))
            modelled = np.where(place <= np.isfinite(real_s).sum(axis=0), place, np.nan)
            found.append(reliability(real_s, modelled, size))
        return float(np.nanmean(found))

    def hull_free(self, q: Array, rng: np.random.Generator) -> Array:
        """Each odor's drive, of unit SD, on Gaussian clusters that all animals share."""
        clusters = rng.choice(self._clusters, np.bincount(self._owner).max())
        points = np.empty((len(clusters), self.points.shape[1]))
        for cluster in np.unique(clusters):
            members = self.points[self._clusters == cluster]
            mean, n = members.mean(axis=0), len(members)
            mixing = rng.standard_normal((np.sum(clusters == cluster), n)) / np.sqrt(n)
            points[clusters == cluster] = mean + mixing @ (members - mean)
        points = np.concatenate([points[:n] for n in np.bincount(self._owner)])
        signal = drive(points, q)
        scaled: Array = signal / np.maximum(signal.std(axis=0), 1e-300)
        return scaled


def _least_noise(is_enough: Callable[[float], bool]) -> float:
    low, high = 0.0, _MOST_NOISE
    for _ in range(_NOISE_STEPS):
        noise = (low + high) / 2
        low, high = (low, noise) if is_enough(noise) else (noise, high)
    return high
