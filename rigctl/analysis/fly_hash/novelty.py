"""The fly's Bloom filter, beside the ordinary and the locality-sensitive one."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite, pearson, positive, whole
from rigctl.errors import InputError

from .hashing import N_CELLS, FlyHash, normalised
from .similarity import distances

if TYPE_CHECKING:
    import pandas

FILTERS = ("fly", "locality-sensitive", "ordinary")
DECAYS, RECOVERY = (0.4, 0.6, 0.8), 0.01
LEAST_ODORS = 20
_TAG_SIZES, _MOST_CELLS = (10, 100), 30_000
_UNSEEN = 0.8  # what an unrelated odor should still score when the whole panel is stored
_FOLDS = 10
_WIDTHS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2)  # of the distance to a nearest odor


class NoveltyFilter:
    """The fly's Bloom filter. Each cell has a weight, which starts at 1.

    Parameters
    ----------
    n_cells : int
    decay : float
        Storing a tag multiplies its cells' weights by this.
    recovery : float
        Storing a tag adds this to the other weights, up to 1. With both at 0, nothing is ever
        forgotten.
    """

    def __init__(self, n_cells: int, *, decay: float = 0.0, recovery: float = 0.0) -> None:
        if not (0 <= decay < 1 and 0 <= recovery <= 1):
            raise InputError(f"decay and recovery must be from 0 to 1, not {decay} and {recovery}.")
        self.weights = np.ones(whole("n_cells", n_cells))
        self._decay, self._recovery = decay, recovery

    def novelty(self, tag: Array) -> float:
        """The mean weight of the tag's cells: 1 is new, 0 is familiar, and NaN is no odor."""
        return float(self.weights[tag].mean()) if tag.any() else np.nan

    def store(self, tag: Array) -> None:
        active = self._decay * self.weights[tag]
        if self._recovery:
            np.minimum(self.weights + self._recovery, 1, out=self.weights)
        self.weights[tag] = active

    def present(self, tags: Array) -> Array:
        """Score each tag's novelty in turn, from 0 to 1, and then store it.

        Parameters
        ----------
        tags : bool array of (odor, cell)
        """
        scores = np.empty(len(tags))
        for k, tag in enumerate(tags):
            scores[k] = self.novelty(tag)
            self.store(tag)
        return scores


def sized_hash(n_inputs: int, n_odors: int, *, seed: int) -> FlyHash:
    """A hash whose filter can hold `n_odors`. The fly's own would be full after a few dozen."""
    sparsity = 1 - _UNSEEN ** (1 / whole("n_odors", n_odors))
    tag_size = int(np.clip(sparsity * _MOST_CELLS, *_TAG_SIZES))
    n_cells = max(N_CELLS, int(np.ceil(tag_size / sparsity)))
    return FlyHash(n_inputs, seed=seed, n_cells=n_cells, tag_size=tag_size)


def bloom_tags(x: ArrayLike, *, n_cells: int, tag_size: int, seed: int) -> Array:
    """An ordinary Bloom filter's cells: any change to an item gives unrelated ones."""
    digests = [
        hashlib.shake_128(str(seed).encode() + (row + 0.0).tobytes()).digest(8 * tag_size)
        for row in finite("x", x, 2)
    ]
    return _set(np.frombuffer(b"".join(digests), "<u8").reshape(-1, tag_size), n_cells)


def lsh_tags(x: ArrayLike, *, n_cells: int, tag_size: int, width: float, seed: int) -> Array:
    """A locality-sensitive filter's cells: one for each Gaussian projection's bin of `width`."""
    positive("width", width)
    items, rng = finite("x", x, 2), np.random.default_rng(seed)
    projected = items @ rng.standard_normal((items.shape[1], tag_size))
    bins = np.floor(projected / width + rng.random(tag_size)).astype(np.int64)
    starts, strides = rng.integers(1, 2**31, (2, tag_size))
    return _set((starts + strides * bins) % (2**31 - 1), n_cells)


def compare_filters(x: ArrayLike, *, seed: int, repeats: int = 10) -> pandas.DataFrame:
    """Each filter's novelty for odors that it has not stored, and their distance from those it has.

    With `decay` 0, nine tenths of the odors are stored and the rest scored, in turn. Otherwise
    odors come one by one and the later half is scored, against a distance in which a stored odor
    fades to the median distance as its cells recover. All filters have the same cells and tag
    size, and the locality-sensitive one gets the bin width that suits it best.
    """
    import pandas

    items = normalised(x)
    odors = np.flatnonzero(items.any(axis=1))
    if len(odors) < LEAST_ODORS:
        raise InputError(f"Comparing filters needs {LEAST_ODORS} odors, but {len(odors)} respond.")
    items, n = items[odors], len(odors)
    apart = distances(items, items)
    far, near = np.median(apart), np.median(np.partition(apart, 1)[:, 1])
    ages = np.arange(n)[:, None] - np.arange(n)
    tables = []
    for repeat in range(whole("repeats", repeats)):
        wiring = seed + repeat
        fly = sized_hash(items.shape[1], n, seed=wiring)
        size = {"n_cells": fly.n_cells, "tag_size": fly.tag_size, "seed": wiring}
        order = np.random.default_rng([seed, repeat]).permutation(n)
        shuffled, between = items[order], apart[np.ix_(order, order)]
        faded = between + (far - between).clip(min=0) * np.clip(RECOVERY * ages, 0, 1)
        static = np.where(ages % _FOLDS, between, np.inf).min(axis=1)
        recent = np.where(ages > 0, faded, np.inf).min(axis=1)[n // 2 :]
        widths = [max(near, 0.01) * factor for factor in _WIDTHS]
        candidates = (
            [_scores(fly.tags(shuffled))],
            [_scores(lsh_tags(shuffled, width=width, **size)) for width in widths],
            [_scores(bloom_tags(shuffled, **size))],
        )
        for name, found in zip(FILTERS, candidates, strict=True):
            for decay in (0.0, *DECAYS):
                truth = recent if decay else static
                fits = np.nan_to_num([pearson(scores[decay], truth) for scores in found])
                columns = {"filter": name, "decay": decay, "repeat": repeat}
                scored = {"odor": odors[order][-len(truth) :], "distance": truth}
                novelty = found[fits.argmax()][decay]
                tables.append(pandas.DataFrame(columns | scored | {"novelty": novelty}))
    return pandas.concat(tables, ignore_index=True)


def correlations(scores: pandas.DataFrame) -> pandas.DataFrame:
    """From `compare_filters`: novelty against distance, for each filter, decay and wiring."""
    import pandas

    keys = ["filter", "decay", "repeat"]
    rows = [
        (*key, pearson(group.novelty.to_numpy(), group.distance.to_numpy()))
        for key, group in scores.groupby(keys, sort=False)
    ]
    return pandas.DataFrame(rows, columns=[*keys, "correlation"])


def _scores(tags: Array) -> dict[float, Array]:
    """The novelty scores, for each decay."""
    tags, n = tags[:, tags.any(axis=0)], len(tags)
    folds = np.array([tags[k::_FOLDS].any(axis=0) for k in range(_FOLDS)])
    # A cell that only one fold uses is still unset while that fold is held out.
    scores = {0.0: np.sum(tags & (folds.sum(axis=0) == 1), axis=1) / tags.sum(axis=1)}
    for decay in DECAYS:
        memory = NoveltyFilter(tags.shape[1], decay=decay, recovery=RECOVERY)
        scores[decay] = memory.present(tags)[n // 2 :]
    return scores


def _set(cells: Array, n_cells: int) -> Array:
    tags = np.zeros((len(cells), n_cells), bool)
    np.put_along_axis(tags, (cells % n_cells).astype(int), True, axis=1)
    return tags
