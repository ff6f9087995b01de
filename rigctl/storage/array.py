"""Reads one stored array. Damage raises; it never reads as zeros."""

from pathlib import Path
from typing import Any

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.errors import StorageError
from rigctl.model.streams import Stream

from . import nodes


class StoredArray:
    """As long as the array was when opened, or when `refresh` was last called."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.refresh()
        self.stream = Stream.model_validate(self._node["attributes"])
        self.chunk_rows = nodes.chunk_rows_of(self._node)

    def refresh(self) -> None:
        self._node = nodes.read_node(self.path)
        self._array: Any = None

    def __len__(self) -> int:
        return int(self._node["shape"][0])

    def read(self, start: int = 0, stop: int | None = None, column: int | None = None) -> Array:
        stop = len(self) if stop is None else min(stop, len(self))
        if stop <= start:
            shape = self.stream.row_shape if column is None else ()
            return np.empty((0, *shape), self.stream.dtype)
        if self._array is None:
            self._array = nodes.open_array(self.path, self._node)
        try:
            view = self._array[start:stop] if column is None else self._array[start:stop, column]
            rows: Array = view.read().result()
        except ValueError as error:
            cause = str(error).split(" [")[0]
            raise StorageError(f"{self.path}, rows {start} to {stop}, is damaged: {cause}") from None
        return rows
