"""An NWB file in the making. Its long arrays are laid out empty, and filled once it is written."""

import re
from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.core.progress import Progress
from rigctl.io.readers.opening import library
from rigctl.storage.array import StoredArray
from rigctl.storage.session import Session

_CHUNK_BYTES = 1 << 20


def safe_name(name: str) -> str:
    return re.sub(r"[/\\:]", "_", safe_text(name))


def safe_text(text: str) -> str:
    """HDF5's strings cannot hold a NUL. The packed session keeps the text as it was."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


class NwbDraft:
    def __init__(self, session: Session, file: Any) -> None:
        self.session, self.file, self.pynwb = session, file, library("pynwb", "nwb")
        self.starts_s = np.cumsum([0.0, *(segment.duration_s for segment in session.segments)])
        self.homes: dict[str, dict[str, Any]] = {}
        """By a stored array's place in the session: where its rows are in the file."""
        self._fillers: list[Callable[[], Iterator[list[tuple[Any, Array]]]]] = []
        self._names: set[str] = set()
        self._n_bytes = 0

    def name(self, wanted: str) -> str:
        """A series name that is not yet taken."""
        name = safe_name(wanted)
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def module(self, name: str) -> Any:
        if name not in self.file.processing:
            self.file.create_processing_module(name, "Derived by rigctl.")
        return self.file.processing[name]

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        row_bytes = prod(shape[1:]) * np.dtype(dtype).itemsize
        self._n_bytes += shape[0] * row_bytes
        chunks = (min(shape[0], max(1, _CHUNK_BYTES // row_bytes)), *shape[1:])
        packing = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
        return self.pynwb.H5DataIO(shape=shape, dtype=np.dtype(dtype), chunks=chunks, **packing)

    def later(self, filler: Callable[[], Iterator[list[tuple[Any, Array]]]]) -> None:
        """`filler` gives rows to append, each with the `empty` array that they go to."""
        self._fillers.append(filler)

    def house(self, array: StoredArray, home: dict[str, Any]) -> None:
        self.homes[array.path.relative_to(self.session.path).as_posix()] = home

    def fill(self, progress: Progress) -> None:
        filled: dict[int, int] = {}
        done = 0
        for filler in self._fillers:
            for parts in filler():
                for target, rows in parts:
                    start = filled.get(id(target), 0)
                    target.dataset[start : start + len(rows)] = rows
                    filled[id(target)] = start + len(rows)
                    done += rows.size * target.dataset.dtype.itemsize
                progress("Writing NWB", done / self._n_bytes)
