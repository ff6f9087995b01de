"""A session's frames as one array that is read only where it is indexed."""

from typing import Any

import numpy as np

from rigctl.analysis.arrays import Array

from .array import StoredArray


class Frames:
    def __init__(self, parts: list[StoredArray]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)])
        self.shape = (int(self._starts[-1]), *(parts[0].stream.row_shape if parts else (0, 0)))
        self.dtype = np.dtype(parts[0].stream.dtype if parts else np.uint16)
        self.ndim = 3

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        first, *within = key if isinstance(key, tuple) else (key,)
        if first is Ellipsis:
            first, within = slice(None), [Ellipsis, *within]
        wanted = np.arange(len(self))[first]
        index = np.atleast_1d(wanted)
        shape = np.empty((0, *self.shape[1:]))[(slice(None), *within)].shape[1:]
        frames = np.empty((len(index), *shape), self.dtype)
        for start, part in zip(self._starts, self._parts, strict=False):
            chunks = np.where(index < start + len(part), (index - start) // part.chunk_rows, -1)
            for chunk in np.unique(chunks[chunks >= 0]):
                rows = part.read(chunk * part.chunk_rows, (chunk + 1) * part.chunk_rows)
                rows = rows[(index[chunks == chunk] - start) % part.chunk_rows]
                frames[chunks == chunk] = rows[(slice(None), *within)]
        return frames if np.ndim(wanted) else frames[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)
