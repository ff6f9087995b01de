"""Every order-code analysis of animals that got the same odors. Each is made when first used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError

from . import clusters, decoding, mixtures, nulls, waves
from .codes import CODES, order
from .data import Animal, Odor, Options
from .distances import varies
from .space import Space, StressCurve
from .vectors import order_weights, primacy, q_vectors, unit

MIN_ODORS, MIN_GLOMERULI = 8, 16
_PAPERS_DIMS = 10
Scores = dict[str, dict[tuple[int, str], decoding.Score]]


@dataclass(frozen=True)
class Mixtures:
    """A row for each mixture that an animal got at the concentration of both its components."""

    where: Array
    """Its animal, odor and concentration."""
    ends: Array
    """The odor and concentration of each component, as (mixture, 2, 2)."""
    series: Array
    share: Array
    triangles: mixtures.Triangles
    arbitrary: mixtures.Triangles


class Study:
    """Every order-code analysis of animals that got the same odors, each made when asked for.

    Parameters
    ----------
    animals : sequence of Animal
        Their glomeruli are pooled in this order, without those that never vary.
    odors : sequence of Odor, optional
        Their names, classes and parts. Default: numbered pure odors.
    options : Options, optional
    """

    def __init__(
        self,
        animals: Sequence[Animal],
        odors: Sequence[Odor] | None = None,
        options: Options | None = None,
    ) -> None:
        self.options = options or Options()
        if len(shapes := {animal.amplitude.shape[1:] for animal in animals}) != 1:
            raise InputError(f"The animals must have the same odors and concentrations: {shapes}.")
        self.odors = list(odors or (Odor(str(k)) for k in range(animals[0].amplitude.shape[1])))
        self.animals = [animal.part(np.flatnonzero(varies(animal.tuning))) for animal in animals]
        self.sizes = [len(animal.amplitude) for animal in self.animals]
        self.n_constant = sum(len(animal.amplitude) for animal in animals) - sum(self.sizes)
        if len(self.odors) < MIN_ODORS or min(self.sizes) < MIN_GLOMERULI:
            raise InputError(
                f"The receptor space needs {MIN_ODORS} odors, and {MIN_GLOMERULI} glomeruli in "
                f"each animal that tell them apart. There are {len(self.odors)} and "
                f"{min(self.sizes)}."
            )
        self.owner = np.repeat(np.arange(len(animals)), self.sizes)
        self.tuning = np.concatenate([animal.tuning for animal in self.animals])
        self.latency_s = np.concatenate([animal.odor_latency_s for animal in self.animals])
        self.timed = bool(np.isfinite(self.latency_s).any())

    @cached_property
    def space(self) -> Space:
        most = min(len(self.tuning), self.options.landmarks) // 2
        if (given := self.options.n_dims or 2) > most:
            raise InputError(f"n_dims may be {most} at most for these glomeruli, not {given}.")
        dims = sorted({*range(1, min(self.options.max_dims, most) + 1), given})
        return Space(self.tuning, dims, self.options)

    @cached_property
    def shuffled_space(self) -> Space:
        """The space after each glomerulus's amplitudes are permuted across odors."""
        shuffled = self.options.rng("stress").permuted(self.tuning, axis=1)
        return Space(shuffled, self.space.embeddings, self.options)

    @cached_property
    def curve(self) -> StressCurve:
        dims = np.array(list(self.space.embeddings))
        return StressCurve(dims, self.space.stress, self.shuffled_space.stress)

    @cached_property
    def n_dims(self) -> int:
        found = self.curve.acceptable if self.options.published else self.curve.elbow
        fallback = max(n for n in self.space.embeddings if n <= _PAPERS_DIMS)
        return self.options.n_dims or max(found or fallback, 2)

    @cached_property
    def coordinates(self) -> Array:
        return self.space.coordinates(self.n_dims)

    @cached_property
    def basins(self) -> clusters.Basins:
        """Cluster 0 is the one that prefers acids or, without any, the smaller."""
        found = clusters.watershed(self.coordinates)
        second, acid = found.of(self.coordinates) == 1, np.array([o.is_acid for o in self.odors])
        lean = np.where(second, 1 - second.mean(), second.mean())
        if 0 < acid.sum() < len(acid):
            shape = unit(self.tuning - self.tuning.mean(axis=1, keepdims=True))
            lean = shape[:, acid].mean(axis=1)
        swap = 0 < second.mean() < 1 and lean[second].mean() > lean[~second].mean()
        return replace(found, labels=1 - found.labels) if swap else found

    @cached_property
    def clusters(self) -> Array:
        return self.basins.of(self.coordinates)

    @cached_property
    def groups(self) -> dict[int, Array]:
        """The members of each cluster that is large enough to have a wave."""
        found = {k: self.clusters == k for k in (0, 1)}
        return {k: members for k, members in found.items() if members.sum() >= waves.MIN_GLOMERULI}

    def cluster_share(self, size: int) -> Array:
        """How much of each animal's primacy set for each odor is in cluster 0; NaN for no set."""
        first = decoding.split(self.clusters == 0, self.animals)
        sets = [primacy(animal.odor_latency_s, size) for animal in self.animals]
        with np.errstate(invalid="ignore"):
            return np.array([c @ s / s.sum(axis=0) for c, s in zip(first, sets, strict=True)])

    @cached_property
    def cluster_q(self) -> dict[int, Array]:
        """(odor, dimension) for each cluster, with the animals' latencies ranked together."""
        rng = self.options.rng("pooled ranks") if self.options.published else None
        return {
            k: q_vectors(self.coordinates[rows], order_weights(self.latency_s[rows], rng))
            for k, rows in self.groups.items()
        }

    @cached_property
    def q(self) -> dict[str, Array]:
        """(animal, odor, concentration, feature) for each way of joining the clusters."""
        spaces = {self.n_dims: self.coordinates}
        found = decoding.encoded(order, self.animals, spaces, self.clusters, self.options)
        return {join: vectors for (_, join), vectors in found}

    @cached_property
    def waves(self) -> dict[str, dict[int, waves.WaveTest]]:
        """By cluster: as observed, by plain projection, and after each shuffle."""
        rng, points = self.options.rng("waves"), self.coordinates
        pooled = Animal("", self.tuning[..., None], self.latency_s[..., None]).shuffled(rng, axis=1)
        jointly = Space(pooled.tuning, [self.n_dims], self.options).coordinates(self.n_dims)
        found: dict[str, dict[int, waves.WaveTest]] = {}
        for k, rows in self.groups.items():
            latency_s = self.latency_s[rows]
            tests = {
                "observed": waves.wave_test(points[rows], latency_s, rng),
                "projection": waves.wave_test(points[rows], latency_s, rng, inverse="projection"),
                "rank_shuffle": waves.wave_test(points[rows], rng.permuted(latency_s, axis=0), rng),
                "joint_shuffle": waves.wave_test(jointly[rows], pooled.latency_s[rows, :, 0], rng),
            }
            for name, test in tests.items():
                found.setdefault(name, {})[k] = test
        return found

    @cached_property
    def order_scores(self) -> tuple[Scores, Scores]:
        """The paper's decoding against dimension, and the same with shuffled ranks."""
        rng = self.options.rng("decoding")
        spaces = {n: self.space.coordinates(n) for n in self.space.embeddings}
        real, shuffled = (
            decoding.in_sample(order, animals, spaces, self.clusters, self.options)
            for animals in (self.animals, [animal.shuffled(rng, 0) for animal in self.animals])
        )
        return real, shuffled

    @cached_property
    def primacy_scores(self) -> Scores:
        spaces = {self.n_dims: self.coordinates}
        code = CODES["primacy"]
        return decoding.in_sample(code, self.animals, spaces, self.clusters, self.options)

    @cached_property
    def held_out(self) -> dict[tuple[str, str], decoding.HeldOut]:
        return decoding.held_out(self.animals, self.n_dims, self.options)

    @cached_property
    def null_counts(self) -> dict[tuple[int, int], nulls.Counts]:
        """By animal and cluster, for those with more glomeruli than a primacy set."""
        rng, size = self.options.rng("nulls"), self.options.primacy_size
        latency_s = self.latency_s[:, self._single]
        return {
            (a, k): nulls.counts(
                self.coordinates[rows], latency_s[rows], size, rng, self.options.shuffles
            )
            for a in range(len(self.animals))
            for k in self.groups
            if (rows := (self.owner == a) & (self.clusters == k)).sum() > size
        }

    @cached_property
    def hull(self) -> nulls.HullTest:
        responses = self.tuning[:, self._single], self.latency_s[:, self._single]
        return nulls.hull_test(*responses, self.owner, self.n_dims, self.options)

    @property
    def _single(self) -> Array:
        """Mixtures bring no new primary glomeruli, so null receptors are counted without them."""
        single = np.array([not odor.parts for odor in self.odors])
        return single if single.sum() >= MIN_ODORS else np.ones_like(single)

    @cached_property
    def mixtures(self) -> Mixtures | None:
        q = self.q["direct"]
        index = {(o.name, c): (k, n) for k, o in enumerate(self.odors) for n, c in enumerate(o.at)}
        rows = [
            ((a, k, n), ends, odor.share)
            for k, odor in enumerate(self.odors)
            for n, strength in enumerate(odor.at)
            if len(ends := [index[p, strength] for p in odor.parts if (p, strength) in index]) == 2
            for a in range(len(q))
            if q[a, k, n].any() and all(q[a][end].any() for end in ends)
            if not np.allclose(q[a][ends[0]], q[a][ends[1]])
        ]
        if not rows:
            return None
        where, pairs, share = (np.array(column) for column in zip(*rows, strict=True))
        first, second = (q[where[:, 0], pairs[:, end, 0], pairs[:, end, 1]] for end in (0, 1))
        keys = np.column_stack([where[:, 0], pairs.reshape(-1, 4)])
        pure = q[:, [not odor.parts for odor in self.odors]]
        return Mixtures(
            where,
            pairs,
            np.unique(keys, axis=0, return_inverse=True)[1].ravel(),
            share,
            mixtures.triangles(first, q[tuple(where.T)], second),
            mixtures.arbitrary_triangles(pure, self.options.rng("triplets")),
        )
