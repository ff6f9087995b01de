"""Whether an odor's latencies form a wave: does half of the receptors predict the other half?"""

from dataclasses import dataclass

import numpy as np

from rigctl.core.arrays import Array

from .vectors import Inverse, drive, order_weights, q_vectors, ranks

MIN_GLOMERULI = 8


@dataclass(frozen=True)
class WaveTest:
    correlation: Array
    """Of predicted with observed ranks, as (split, odor). NaN where the observed ones all tie."""
    observed: Array
    predicted: Array
    """Ranks from 0 to 1, as (held-out glomerulus, odor), in the last split."""

    @property
    def mean(self) -> float:
        known = self.correlation[np.isfinite(self.correlation)]
        return float(known.mean()) if len(known) else np.nan


def wave_test(
    coordinates: Array,
    latency_s: Array,
    rng: np.random.Generator,
    *,
    inverse: Inverse = "pseudoinverse",
    splits: int = 10,
) -> WaveTest:
    """`latency_s` is (glomerulus, odor)."""
    correlation = []
    for _ in range(splits):
        fit, test = np.array_split(rng.permutation(len(coordinates)), 2)
        q = q_vectors(coordinates[fit], order_weights(latency_s[fit]))
        predicted, observed = ranks(-drive(coordinates[test], q, inverse)), ranks(latency_s[test])
        correlation.append(correlations(predicted, observed))
    return WaveTest(np.array(correlation), observed / len(test), predicted / len(test))


def correlations(a: Array, b: Array) -> Array:
    """Column by column; NaN where either is constant."""
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    with np.errstate(invalid="ignore"):
        found: Array = np.sum(a * b, axis=0) / np.sqrt(
            np.sum(a * a, axis=0) * np.sum(b * b, axis=0)
        )
    return found


def explained_variance(q: Array) -> Array:
    """The share of (odor, dimension) vectors' variance in their first 1, 2, ... components."""
    power = np.linalg.svd(q - q.mean(axis=0), compute_uv=False) ** 2
    shares: Array = np.cumsum(power) / max(power.sum(), 1e-300)
    return shares
