"""Naming an odor by its nearest template, across concentrations and across animals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from scipy import special

from rigctl.core.arrays import Array

from .clusters import Basins, watershed
from .codes import CODES, Code
from .data import Animal, Options
from .distances import varies
from .space import Space

CONCENTRATIONS, ANIMALS = TASKS = ("concentrations", "animals")
ODOR_FOLDS = 8


@dataclass(frozen=True)
class Score:
    """Each is (animal, odor), and NaN where there was nothing to test."""

    correct: Array
    squared_error: Array
    """From a vector to its own odor's template."""

    @property
    def by_animal(self) -> Array:
        return _mean(self.correct, axis=1)

    @property
    def accuracy(self) -> float:
        return float(_mean(self.by_animal, axis=0))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(_mean(self.squared_error.ravel(), axis=0)))


@dataclass(frozen=True)
class HeldOut:
    correct: Array
    """As (animal, odor)."""
    shuffled: Array
    """The same, with the test animal's responses dealt to its glomeruli at random."""
    choices: list[tuple[int, str]]
    """The dimensions and the variant that each animal was tested with."""


def score(task: str, vectors: Array, given: Array) -> Score:
    """`vectors` is (animal, odor, concentration, feature), and `given` says which were measured."""
    if task == ANIMALS:
        present = vectors.any(axis=-1)
        sums, counts = vectors.sum(axis=2), present.sum(axis=2)
        centroids = (sums.sum(0) - sums) / np.maximum(counts.sum(0) - counts, 1)[..., None]
        levels = range(vectors.shape[2])
        tries = [(vectors[:, :, k], centroids, given[:, :, k] & (len(given) > 1)) for k in levels]
    else:
        tries = [
            (vectors[:, :, a], vectors[:, :, b], given[:, :, a] & given[:, :, b])
            for a, b in permutations(range(vectors.shape[2]), 2)
        ]
    found = np.full((2, len(tries), *given.shape[:2]), np.nan)
    for k, (queries, templates, tested) in enumerate(tries):
        found[:, k] = np.where(tested, _nearest(queries, templates), np.nan)
    return Score(*_mean(found, axis=1))


def difference_interval(first: Array, second: Array) -> tuple[float, float] | None:
    """The 95% interval of the mean difference between two scores of each animal."""
    differences = (first - second)[np.isfinite(first - second)]
    if (n := len(differences)) < 2:
        return None
    reach = special.stdtrit(n - 1, 0.975) * differences.std(ddof=1) / np.sqrt(n)
    low, high = np.clip(differences.mean() + np.array([-reach, reach]), -1, 1).tolist()
    return low, high


def tasks(animals: Sequence[Animal]) -> list[str]:
    """The decoding tasks that these animals' data allow."""
    paired = max(np.sum(animal.given.sum(axis=1) > 1) for animal in animals)
    possible = []
    if paired > 1:
        possible.append(CONCENTRATIONS)
    if len(animals) > 1:
        possible.append(ANIMALS)
    return possible


def split(values: Array, animals: Sequence[Animal]) -> list[Array]:
    """Pooled rows, by animal."""
    return np.split(values, np.cumsum([len(animal.amplitude) for animal in animals])[:-1])


def encoded(
    code: Code,
    animals: Sequence[Animal],
    coordinates: Mapping[int, Array],
    clusters: Array,
    options: Options,
) -> Iterator[tuple[tuple[int, str], Array]]:
    """(animal, odor, concentration, feature) vectors, for each dimension and variant."""
    encoders = [code(a, c, options) for a, c in zip(animals, split(clusters, animals), strict=True)]
    for n_dims, pooled in coordinates.items():
        found = [encode(x) for encode, x in zip(encoders, split(pooled, animals), strict=True)]
        for variant in found[0]:
            yield (n_dims, variant), np.array([vectors[variant] for vectors in found])


def in_sample(
    code: Code,
    animals: Sequence[Animal],
    coordinates: Mapping[int, Array],
    clusters: Array,
    options: Options,
) -> dict[str, dict[tuple[int, str], Score]]:
    """The paper's scores, by task, dimension and variant. The space has seen the test data."""
    given = np.array([animal.given for animal in animals])
    found: dict[str, dict[tuple[int, str], Score]] = {task: {} for task in tasks(animals)}
    for choice, vectors in encoded(code, animals, coordinates, clusters, options):
        for task, scores in found.items():
            scores[choice] = score(task, vectors, given)
    return found


def held_out(
    animals: Sequence[Animal], n_dims: int, options: Options, codes: Mapping[str, Code] = CODES
) -> dict[tuple[str, str], HeldOut]:
    """Scores by code and task, with nothing fitted or chosen on what is tested.

    The other animals give the space, the clusters, the variant, and the dimension up to `n_dims`.
    The test animal is placed in that space without the odors under test, since matching glomeruli
    by an odor's amplitudes would give its name away.
    """
    n_odors = animals[0].amplitude.shape[1]
    folds = options.rng("folds").permutation(n_odors) % ODOR_FOLDS
    shape = len(animals), n_odors
    found = {
        key: HeldOut(np.full(shape, np.nan), np.full(shape, np.nan), [])
        for key in product(codes, tasks(animals))
    }
    for k, animal in enumerate(animals if found else ()):
        others = [*animals[:k], *animals[k + 1 :]]
        trained = _Trained(others, n_dims, options, codes) if others else None
        choices = {key: trained.choose(*key) if trained else (n_dims, "") for key in found}
        given = np.array([a.given for a in (animal, *others)])
        subjects = animal, animal.shuffled(options.rng(f"decoding {k}"), axis=0)
        for fold in range(folds.max() + 1):
            tested = folds == fold
            dims = {n_dims, *(n for n, _ in choices.values())}
            placed, basins = _placed(animal, ~tested, trained, dims, n_dims, options)
            clusters = basins.of(placed[n_dims])
            encoders = {c: [codes[c](s, clusters, options) for s in subjects] for c in codes}
            for (name, task), result in found.items():
                n, variant = choices[name, task]
                scores = result.correct, result.shuffled
                for encode, correct in zip(encoders[name], scores, strict=True):
                    variants = encode(placed[n])
                    variant = variant or next(iter(variants))
                    vectors = [
                        variants[variant],
                        *(trained.vectors[name][n, variant] if trained else ()),
                    ]
                    correct[k, tested] = score(task, np.array(vectors), given).correct[0, tested]
                choices[name, task] = n, variant
        for key, result in found.items():
            result.choices.append(choices[key])
    return found


class _Trained:
    """All that is learnt from the animals that are not under test."""

    def __init__(
        self, animals: Sequence[Animal], n_dims: int, options: Options, codes: Mapping[str, Code]
    ) -> None:
        tuning = np.concatenate([animal.tuning for animal in animals])
        # Among these animals more dimensions always seem better, as they fit the odors' own noise.
        dims = dict.fromkeys(max(round(share * n_dims), 2) for share in (1, 0.75, 0.5))
        self.space = Space(tuning, dims, options)
        coordinates = {n: self.space.coordinates(n) for n in dims}
        self.basins = watershed(coordinates[n_dims])
        clusters = self.basins.of(coordinates[n_dims])
        self.vectors = {
            name: dict(encoded(code, animals, coordinates, clusters, options))
            for name, code in codes.items()
        }
        self._given, self._tasks = np.array([animal.given for animal in animals]), tasks(animals)

    def choose(self, code: str, task: str) -> tuple[int, str]:
        """The best dimension and variant among these animals; the default, if none is better."""
        vectors = self.vectors[code]
        if not self._tasks:
            return next(iter(vectors))
        task = task if task in self._tasks else self._tasks[0]
        return max(vectors, key=lambda choice: score(task, vectors[choice], self._given).accuracy)


def _placed(
    animal: Animal,
    odors: Array,
    trained: _Trained | None,
    dims: set[int],
    n_dims: int,
    options: Options,
) -> tuple[dict[int, Array], Basins]:
    """An animal's coordinates from some odors. A lone animal is its own reference."""
    tuning = animal.tuning
    if trained:
        space, distances = trained.space, trained.space.distances_from(tuning, odors)
        return {n: space.embeddings[n].place(distances) for n in dims}, trained.basins
    tuning = tuning[:, odors]
    space = Space(tuning[varies(tuning)], [n_dims], options)
    placed = space.embeddings[n_dims].place(space.distances_from(tuning))
    return {n_dims: placed}, watershed(placed)


def _nearest(queries: Array, templates: Array) -> tuple[Array, Array]:
    """Whether each (animal, odor) is nearest to its own template, and its squared distance.

    Templates that tie share the credit. A stimulus with no vector is a miss.
    """
    query_size, size = (np.einsum("aof,aof->ao", v, v) for v in (queries, templates))
    apart = np.where(size > 0, size, np.inf)[:, None] - 2 * queries @ templates.transpose(0, 2, 1)
    nearest = apart <= apart.min(axis=2, keepdims=True) + 1e-12
    both = (query_size > 0) & (size > 0)
    correct = both * nearest.diagonal(0, 1, 2) / nearest.sum(axis=2)
    return correct, np.where(both, np.maximum(apart.diagonal(0, 1, 2) + query_size, 0), np.nan)


def _mean(values: Array, axis: int) -> Array:
    """Leaves out NaN, and gives NaN where nothing is left."""
    with np.errstate(invalid="ignore"):
        mean: Array = np.nansum(values, axis=axis) / np.isfinite(values).sum(axis=axis)
    return mean
