"""Reads one stored array. Damage raises; it never reads as zeros."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import StorageError
from rigctl.model.streams import Stream

from . import nodes


class StoredArray:
    """As long as the array was when opened, or when `refresh` was last called."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reached = 0
        """The furthest row read so far, which tells how far a pass over it has come."""
        self.refresh()
        self.stream = Stream.model_validate(self._node["attributes"])
        self.chunk_rows = nodes.chunk_rows_of(self._node)

    def refresh(self) -> None:
        self._node = nodes.read_node(self.path)
        self._array: Any = None

    def __len__(self) -> int:
        return int(self._node["shape"][0])

    @cached_property
    def whole(self) -> Array:
        """For short arrays that are looked at again and again."""
        return self.read()

    def read(self, start: int = 0, stop: int | None = None, column: int | None = None) -> Array:
        stop = len(self) if stop is None else min(stop, len(self))
        if stop <= start:
            shape = self.stream.row_shape if column is None else ()
            return np.empty((0, *shape), self.stream.dtype)
        self.reached = max(self.reached, stop)
        if self._array is None:
            self._array = nodes.open_array(self.path, self._node)
        try:
            view = self._array[start:stop] if column is None else self._array[start:stop, column]
            rows: Array = view.read().result()
        except ValueError as error:
            cause = str(error).split(" [")[0]
            raise StorageError(
                f"{self.path}, rows {start} to {stop}, is damaged: {cause}"
            ) from None
        return rows


class ReadAhead:
    """For reading forwards in small steps: each chunk is decoded once."""

    def __init__(self, array: StoredArray) -> None:
        self.array, self.stream = array, array.stream
        self._first, self._rows = 0, array.read(0, 0)

    def __len__(self) -> int:
        return len(self.array)

    def read(self, start: int, stop: int) -> Array:
        stop = max(min(stop, len(self)), start)
        held = self._first + len(self._rows)
        if not self._first <= start <= held:
            self._first, self._rows, held = start, self._rows[:0], start
        if stop > held:
            size = self.array.chunk_rows
            more = self.array.read(held, -(-stop // size) * size)
            kept = self._rows[start - self._first :]
            self._first, self._rows = start, np.concatenate([kept, more]) if len(kept) else more
        return self._rows[start - self._first : stop - self._first]
