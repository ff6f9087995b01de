"""Finding similar odors by their tags, and choosing odors that are unlike each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, whole
from rigctl.errors import InputError

from .hashing import N_CELLS, FlyHash, normalised, overlaps

if TYPE_CHECKING:
    import pandas

TAG_SIZES = (2, 4, 8, 16, 32, 64, 100)
_MOST_QUERIES = 300
_MOST_STARTS = 50


def distances(a: Array, b: Array) -> Array:
    squared = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
    found: Array = np.sqrt(np.maximum(squared, 0))
    return found


def compare_searches(
    x: ArrayLike,
    *,
    seed: int,
    tag_sizes: Sequence[int] = TAG_SIZES,
    n_neighbours: int | None = None,
    repeats: int = 10,
) -> pandas.DataFrame:
    """The share of each odor's true nearest neighbours that each method finds, for each wiring.

    At a tag length of k, "fly" keeps k winning cells, "dense" the values of k Gaussian
    projections, and "dense signs" their signs. Truth is the distance between normalised odors.
    By default the neighbours are a tenth of the odors, and 10 at most.
    """
    import pandas

    items, rng = normalised(x), np.random.default_rng(seed)
    if len(items) < 3:
        raise InputError(f"A search needs 3 odors or more, but there are {len(items)}.")
    n = n_neighbours or int(np.clip(len(items) // 10, 1, 10))
    whole("n_neighbours", n, most=len(items) - 2)
    queries = rng.permutation(len(items))[:_MOST_QUERIES]

    def nearest(apart: Array) -> Array:
        # Tables list like odors together, so the order of rows must not break ties.
        apart = apart + 1e-7 * rng.random(apart.shape)
        apart[np.arange(len(queries)), queries] = np.inf
        found: Array = apart <= np.partition(apart, n - 1)[:, [n - 1]]
        return found

    truth, rows = nearest(distances(items[queries], items)), []
    for repeat in range(whole("repeats", repeats)):
        for k in tag_sizes:
            tags = FlyHash(items.shape[1], seed=seed + repeat, tag_size=k).tags(items)
            dense = items @ rng.standard_normal((items.shape[1], k))
            for method, apart in {
                "fly": 1 - overlaps(tags[queries], tags),
                "dense": distances(dense[queries], dense),
                "dense signs": distances(np.sign(dense[queries]), np.sign(dense)),
            }.items():
                rows.append((method, k, n, repeat, np.sum(nearest(apart) & truth) / truth.sum()))
    columns = ["method", "tag_size", "n_neighbours", "repeat", "precision"]
    return pandas.DataFrame(rows, columns=columns)


def most_distinct(x: ArrayLike, n: int, *, seed: int = 0) -> tuple[Array, Array]:
    """`n` rows of (odor, input) whose two most alike tags overlap least, and those overlaps.

    It adds the least alike odor in turn and then swaps, from many starts; that is not exhaustive.
    An odor with under a quarter of the median response is left out, as its tag is mostly noise.
    """
    items = np.asarray(x, dtype=float)
    # Five times the fly's cells, so that the choice depends little on the wiring.
    tags = FlyHash(normalised(items).shape[1], seed=seed, n_cells=5 * N_CELLS).tags(items)
    strength, tagged = np.linalg.norm(items, axis=1), tags.any(axis=1)
    least = np.median(strength[tagged]) / 4 if tagged.any() else 0
    usable = np.flatnonzero(tagged & (strength >= least))
    if whole("The number of odors to choose", n, 2) > len(usable):
        raise InputError(f"Only {len(usable)} odors respond clearly, so {n} cannot be chosen.")
    alike = overlaps(tags[usable], tags[usable])
    starts = np.argsort(alike.mean(axis=1))[: max(1, min(_MOST_STARTS, 2000 // n))]
    chosen = min((_spread(alike, start, n) for start in starts), key=lambda c: _cost(alike, c))
    chosen.sort()
    return usable[chosen], alike[np.ix_(chosen, chosen)]


def _cost(alike: Array, chosen: list[int]) -> tuple[float, float]:
    pairs = alike[np.ix_(chosen, chosen)][np.triu_indices(len(chosen), 1)]
    return pairs.max(), pairs.sum()


def _spread(alike: Array, start: int, n: int) -> list[int]:
    def farthest(others: list[int]) -> int:
        rows = alike[others]
        worst = rows.max(axis=0) + 1e-6 * rows.mean(axis=0)
        worst[others] = np.inf
        return int(worst.argmin())

    chosen = [int(start)]
    while len(chosen) < n:
        chosen.append(farthest(chosen))
    for _ in range(5):
        before = list(chosen)
        for k in range(n):
            chosen[k] = farthest(chosen[:k] + chosen[k + 1 :])
        if chosen == before:
            break
    return chosen
