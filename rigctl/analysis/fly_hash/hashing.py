"""Normalise, project through sparse random wiring, and keep the most driven cells."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite, whole
from rigctl.errors import InputError

N_CELLS, SPARSITY, FAN_IN = 2000, 0.05, 6
_BATCH = 1 << 17
# Drives that differ by rounding alone must tie, or a tag would depend on the input's scale.
_RESOLUTION = 2.0**-30


class FlyHash:
    """The fly's hash: normalise, project through sparse random wiring, and keep the winners.

    Its attribute `wiring` is the sparse (cell, input) matrix of ones and zeros.

    Parameters
    ----------
    n_inputs : int
        Receptors or glomeruli.
    seed : int
        Fixes the wiring.
    n_cells : int
        Kenyon cells.
    tag_size : int, optional
        How many cells win. Default: the share `SPARSITY` of them.
    fan_in : int, optional
        How many inputs a cell sums. Default: `FAN_IN`, or half the inputs if that is less.
    projection : {"fixed", "bernoulli"}
        Whether every cell has exactly `fan_in` inputs, or that many on average.
    normalise : bool
        Whether to centre and scale each odor first.

    Examples
    --------
    >>> tags = FlyHash(50, seed=1).tags(odors)
    """

    def __init__(
        self,
        n_inputs: int,
        *,
        seed: int,
        n_cells: int = N_CELLS,
        tag_size: int | None = None,
        fan_in: int | None = None,
        projection: Literal["fixed", "bernoulli"] = "fixed",
        normalise: bool = True,
    ) -> None:
        from scipy.sparse import csr_array

        self.n_inputs, self.n_cells = whole("n_inputs", n_inputs), whole("n_cells", n_cells)
        tag_size = max(1, round(SPARSITY * n_cells)) if tag_size is None else tag_size
        # Beyond half the inputs, cells would only grow more alike.
        fan_in = min(FAN_IN, max(1, n_inputs // 2)) if fan_in is None else fan_in
        self.tag_size = whole("tag_size", tag_size, most=n_cells)
        self.fan_in = whole("fan_in", fan_in, most=n_inputs)
        self._normalise = normalise
        rng, shape = np.random.default_rng(seed), (self.n_cells, self.n_inputs)
        if projection == "bernoulli":
            cells, inputs = np.nonzero(rng.random(shape) < self.fan_in / n_inputs)
        elif projection == "fixed":
            cells = np.arange(self.n_cells).repeat(self.fan_in)
            inputs = _subsets(rng, *shape, self.fan_in).ravel()
        else:
            raise InputError(f'projection must be "fixed" or "bernoulli", not "{projection}".')
        self.wiring = csr_array((np.ones(len(cells)), (cells, inputs)), shape)
        self._tie_break = rng.permutation(self.n_cells) / self.n_cells

    def project(self, x: ArrayLike) -> Array:
        """(item, cell) sums of the inputs as they are given, before any cell wins."""
        return np.ascontiguousarray((self.wiring @ self._items(x).T).T)

    def __repr__(self) -> str:
        return f"<FlyHash: {self.n_inputs} inputs, tags of {self.tag_size} in {self.n_cells} cells>"

    def tags(self, x: ArrayLike, *, threshold: float | None = None) -> Array:
        """Find each odor's tag: its `tag_size` most driven cells.

        A cell with no drive cannot win. So a tag may be short, and a blank or uniform odor has an
        empty one.

        Parameters
        ----------
        x : array of (odor, input)
        threshold : float, optional
            Nor can a cell win whose sum of the given inputs is below this.

        Returns
        -------
        numpy.ndarray
            Of booleans, as (odor, cell).
        """
        items = self._items(x)
        tags = np.empty((len(items), self.n_cells), bool)
        step, last = max(1, _BATCH // self.n_cells), self.n_cells - self.tag_size
        for k in range(0, len(items), step):
            some = items[k : k + step]
            inputs = normalised(some) if self._normalise else _peak_one(some)
            drive = np.rint(self.project(inputs / _RESOLUTION))
            if threshold is not None:
                drive[self.project(some) < threshold] = 0
            drive += self._tie_break
            tags[k : k + step] = drive >= np.partition(drive, last)[:, [last]].clip(min=1)
        return tags

    def binary_tags(self, x: ArrayLike) -> Array:
        """For inputs of 0 and 1: the cells whose every input is on. Tags then vary in size."""
        return self.project(x) >= self.fan_in

    def _items(self, x: ArrayLike) -> Array:
        items = finite("x", np.atleast_2d(x), 2)
        if items.shape[1] != self.n_inputs:
            raise InputError(f"x must be (item, {self.n_inputs}), but has shape {items.shape}.")
        return items


def normalised(x: ArrayLike) -> Array:
    """Each row with mean 0 and length 1, so that concentration drops out. A uniform row is 0."""
    rows = _peak_one(finite("x", x, 2))
    rows -= rows.mean(axis=1, keepdims=True)
    length = np.linalg.norm(rows, axis=1, keepdims=True)
    unit: Array = rows / np.where(length > 1e-12, length, np.inf)
    return unit


def overlaps(a: Array, b: Array) -> Array:
    """The cells that two tags share, over their mean size. It is 0 if one is empty.

    Parameters
    ----------
    a : bool array of (odor, cell)
    b : bool array of (odor, cell)

    Returns
    -------
    numpy.ndarray
        For each tag of `a` and each of `b`.
    """
    used = a.any(axis=0) & b.any(axis=0)
    shared = a[:, used].astype(np.float32) @ b[:, used].astype(np.float32).T
    shares: Array = 2 * shared / np.maximum(a.sum(axis=1)[:, None] + b.sum(axis=1), 1)
    return shares


def _peak_one(rows: Array) -> Array:
    peak = np.abs(rows).max(axis=1, keepdims=True, initial=0)
    scaled: Array = rows / np.where(peak > 0, peak, 1)
    return scaled


def _subsets(rng: np.random.Generator, n: int, among: int, size: int) -> Array:
    """`n` uniform draws of `size` different numbers, by Floyd's method."""
    chosen = np.empty((n, size), int)
    for k, top in enumerate(range(among - size, among)):
        drawn = rng.integers(top + 1, size=n)
        chosen[:, k] = np.where((chosen[:, :k] == drawn[:, None]).any(axis=1), top, drawn)
    return chosen
