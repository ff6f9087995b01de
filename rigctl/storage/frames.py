"""A session's frames as one array that is read only where it is indexed."""

from typing import Any

import numpy as np

from rigctl.core.arrays import Array

from .array import StoredArray


class Frames:
    def __init__(self, parts: list[StoredArray]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)])
        self.shape = (int(self._starts[-1]), *(parts[0].stream.row_shape if parts else (0, 0)))
        self.dtype = np.dtype(parts[0].stream.dtype if parts else np.uint16)
        self.ndim = 3
        self._numbers = np.arange(len(self))
        self._chunk_rows = np.array([part.chunk_rows for part in parts], int)
        self._kept: tuple[tuple[int, int], Array] = (-1, -1), np.empty(0)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        first, *within = key if isinstance(key, tuple) else (key,)
        if first is Ellipsis:
            first, within = slice(None), [Ellipsis, *within]
        wanted = self._numbers[first]
        index = np.ravel(wanted)
        owners = np.searchsorted(self._starts, index, side="right") - 1
        if not within and len(index) > 1 and (np.diff(index) == 1).all() and not np.ptp(owners):
            start = index[0] - self._starts[owners[0]]  # a trial's frames: no copy, on every core
            return self._parts[int(owners[0])].read(start, start + len(index))
        shape = np.empty((0, *self.shape[1:]))[(slice(None), *within)].shape[1:]
        frames = np.empty((len(index), *shape), self.dtype)
        chunks, rows = np.divmod(index - self._starts[owners], self._chunk_rows[owners])
        order = np.argsort(index)
        changes = np.flatnonzero(np.diff(owners[order]) | np.diff(chunks[order])) + 1
        for places in np.split(order, changes) if len(order) else ():
            chunk, taken = self._chunk(owners[places[0]], chunks[places[0]]), rows[places]
            run = slice(taken[0], taken[-1] + 1) if (np.diff(taken) == 1).all() else taken
            frames[places] = chunk[run][(slice(None), *within)]
        return frames if np.ndim(wanted) else frames[0]

    def _chunk(self, part: int, chunk: int) -> Array:
        """The latest is kept, so that going frame by frame decodes each chunk once."""
        key, rows = self._kept
        if key != (part, chunk):
            size = self._chunk_rows[part]
            rows = self._parts[part].read(chunk * size, (chunk + 1) * size)
            self._kept = (part, chunk), rows
        return rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)
