"""Appends rows to one zarr array, so that a kill at any moment leaves it whole."""

from __future__ import annotations

import os
import queue
import threading
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rigctl.core.arrays import Array, positive
from rigctl.errors import InputError, StorageError
from rigctl.model.streams import Stream

from . import nodes

_CHUNKS_IN_FLIGHT = 4
_ENDLESS = 2**48
BULK_CHUNK_BYTES = 1 << 20


class StreamWriter:
    """Appends rows to a new zarr array. Its length grows only after the rows are on disk.

    Parameters
    ----------
    path : path
        The array's folder. It must not exist.
    row_shape : tuple of int
    dtype : numpy dtype
    rate_hz : float
        Rows per second.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        row_shape: tuple[int, ...],
        dtype: DTypeLike,
        rate_hz: float,
    ) -> None:
        positive("rate_hz", rate_hz)
        if np.dtype(dtype).kind not in "biuf" or min(row_shape, default=1) < 1:
            raise InputError(f"Cannot store rows of type {np.dtype(dtype)} and shape {row_shape}.")
        refuse_existing(folder := Path(path))
        folder.mkdir(parents=True)
        stream = Stream(
            name=folder.name,
            dtype=np.dtype(dtype).name,
            row_shape=tuple(row_shape),
            dimensions=("time", *(f"dim_{k + 1}" for k in range(len(row_shape)))),
            rate_hz=rate_hz,
        )
        nodes.create_array(folder, stream)
        self._open(folder)

    @classmethod
    def on(cls, path: Path) -> Self:
        """A writer on an empty array that `nodes.create_array` made."""
        writer = cls.__new__(cls)
        writer._open(path)
        return writer

    @classmethod
    def create(cls, path: Path, stream: Stream, chunk_rows: int | None = None) -> Self:
        nodes.create_array(path, stream, chunk_rows)
        return cls.on(path)

    def _open(self, path: Path) -> None:
        self.path = path
        self.length = 0
        """Rows appended."""
        self.stored = 0
        """Rows that a reader can see."""
        self._node = nodes.read_node(path)
        self._row_shape = tuple(self._node["shape"][1:])
        self._dtype = np.dtype(self._node["data_type"])
        self._chunk_rows = nodes.chunk_rows_of(self._node)
        self._array = nodes.open_array(path, self._node | {"shape": [_ENDLESS, *self._row_shape]})
        self._spare: queue.LifoQueue[Array | None] = queue.LifoQueue()
        for _ in range(_CHUNKS_IN_FLIGHT + 1):
            self._spare.put(None)
        self._chunk = self._next_chunk()
        self._writes: queue.Queue[tuple[Any, int, Array | None] | None] = queue.Queue()
        self._error: Exception | None = None
        self._publisher = threading.Thread(target=self._publish, daemon=True)
        self._publisher.start()

    def append(self, rows: ArrayLike) -> None:
        """Add rows. The caller may reuse their memory at once.

        Parameters
        ----------
        rows : array of (n, *row_shape)
        """
        block = self._checked(np.asarray(rows))
        while len(block):
            used = self.length % self._chunk_rows
            n = min(len(block), self._chunk_rows - used)
            self._chunk[used : used + n] = block[:n]
            block, self.length = block[n:], self.length + n
            if used + n == self._chunk_rows:
                self._write(self._chunk)
                self._chunk = self._next_chunk()

    def flush(self) -> None:
        """Wait until every row is on disk. A partial last chunk is replaced when it grows."""
        self._writes.join()
        if self.stored < self.length and not self._error:
            self._chunk[self.length % self._chunk_rows :] = 0
            self._write(None)
            self._writes.join()
        self.check()

    def check(self) -> None:
        if self._error:
            cause = str(self._error).split(" [source locations")[0]
            raise StorageError(f"Cannot write to {self.path}: {cause}") from self._error

    def close(self) -> None:
        if self._publisher.is_alive():
            try:
                self.flush()
            finally:
                self._writes.put(None)
                self._publisher.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _checked(self, rows: Array) -> Array:
        self.check()
        if not self._publisher.is_alive():
            raise StorageError(f"The writer of {self.path} is closed.")
        if rows.ndim == 0 or rows.shape[1:] != self._row_shape:
            raise InputError(
                f"Rows of shape {rows.shape} do not fit {('n', *self._row_shape)}. "
                "Append a single row as row[None]."
            )
        if self._dtype.kind != "f" and not np.can_cast(rows.dtype, self._dtype):
            with np.errstate(invalid="ignore"):
                if not np.array_equal(rows.astype(self._dtype), rows):
                    raise InputError(f"These {rows.dtype} values do not fit in {self._dtype}.")
        return rows

    def _next_chunk(self) -> Array:
        chunk = self._spare.get()
        return (
            np.empty((self._chunk_rows, *self._row_shape), self._dtype) if chunk is None else chunk
        )

    def _write(self, release: Array | None) -> None:
        start = (self.length - 1) // self._chunk_rows * self._chunk_rows
        target = self._array[start : start + self._chunk_rows]
        future = target.write(self._chunk, can_reference_source_data_indefinitely=True)
        self._writes.put((future, self.length, release))

    def _publish(self) -> None:
        while write := self._writes.get():
            future, length, chunk = write
            try:
                future.result()
                # Under a backlog, one new length covers several chunks.
                due = self._writes.empty() or length - self.stored >= 4 * self._chunk_rows
                if due and not self._error:
                    nodes.write_node(self.path, self._node | {"shape": [length, *self._row_shape]})
                    self.stored = length
            except Exception as error:  # raised in the appending thread by `check`
                self._error = self._error or error
            if chunk is not None:
                self._spare.put(chunk)
            self._writes.task_done()


def refuse_existing(path: Path, way_out: str = "Choose a new name.") -> None:
    if path.exists():
        raise InputError(f"{path} already exists, and rigctl never overwrites. {way_out}")


def save_array(path: Path, values: Array, dimensions: tuple[str, ...] | None = None) -> None:
    """Store a whole array at once."""
    names = dimensions or tuple(f"dim_{k}" for k in range(values.ndim))
    stream = Stream(
        name=path.name, dtype=values.dtype.name, row_shape=values.shape[1:], dimensions=names
    )
    chunk_rows = min(len(values), BULK_CHUNK_BYTES // stream.row_bytes)
    with StreamWriter.create(path, stream, chunk_rows) as writer:
        writer.append(values)
