"""Shared-memory rings. One process writes each; any number read, and none can block it."""

import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
from typing import Self

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import StorageError
from rigctl.model.events import Event, encode
from rigctl.model.streams import EVENTS, Stream, duration_of

_SAMPLES_S, _FRAMES_S = 32, 8
_MAX_BYTES, _MIN_ROWS = 512 << 20, 16
_EVENT_BYTES, _SPARSE_ROWS = 4 << 20, 1 << 16
_SLOW_STEP_S = 15
_NEVER = 2**62
_HEAD, _WRITING, _ORIGIN, _LIMIT, _KEEP, _BEATS, _RESTARTS, _MARKS = range(8)
_MAX_MARKS = 505
_SLOTS = _MARKS + _MAX_MARKS


class Ring:
    """A stream's latest rows, numbered from the ring's creation. A recording starts at `origin`."""

    def __init__(self, stream: Stream, name: str | None = None) -> None:
        self.stream = stream
        if stream.rate_hz or stream.frame_rate_hz:
            rows = (stream.rate_hz or 0) * _SAMPLES_S + (stream.frame_rate_hz or 0) * _FRAMES_S
        else:
            rows = _EVENT_BYTES if stream.name == EVENTS else _SPARSE_ROWS
        self.capacity = max(min(round(rows), _MAX_BYTES // stream.row_bytes), _MIN_ROWS)
        if name is None:
            size = 8 * _SLOTS + self.capacity * stream.row_bytes
            self.memory = SharedMemory(create=True, size=size)
        elif sys.version_info >= (3, 13):
            self.memory = SharedMemory(name, track=False)
        else:
            # Only workers attach. Left tracked, the memory would be unlinked as they exit.
            resource_tracker.register = lambda name, rtype: None
            self.memory = SharedMemory(name)
        whole: Array = np.ndarray(self.memory.size, np.uint8, self.memory.buf)
        # Unmapped only with its last view, so that `close` cannot crash a reader in another thread.
        weakref.finalize(whole, self.memory.close)
        self.slots: Array = np.ndarray(_SLOTS, np.int64, whole)
        shape = (self.capacity, *stream.row_shape)
        self._rows: Array = np.ndarray(shape, stream.dtype, whole, 8 * _SLOTS)
        if name is None:
            self.release()

    @property
    def head(self) -> int:
        return int(self.slots[_HEAD])

    @property
    def origin(self) -> int:
        return int(self.slots[_ORIGIN])

    @property
    def recorded(self) -> int:
        """The rows of the current or latest recording."""
        head = self.head  # before the limit, which is set before rows pass it
        return min(head, int(self.slots[_LIMIT])) - self.origin

    @property
    def sealed(self) -> bool:
        return bool(self.slots[_LIMIT] != _NEVER)

    @property
    def room(self) -> int:
        """The rows that fit without overwriting any that are not yet on disk."""
        return min(int(self.slots[_KEEP]) + self.capacity - self.head, self.capacity)

    @property
    def restarts(self) -> list[int]:
        """The row at which each of the latest runs of the clock began."""
        n = int(self.slots[_RESTARTS])
        return [int(self.slots[_MARKS + k % _MAX_MARKS]) for k in range(max(n - _MAX_MARKS, 0), n)]

    def mark_restart(self) -> None:
        self.slots[_MARKS + self.slots[_RESTARTS] % _MAX_MARKS] = self.head
        self.slots[_RESTARTS] += 1

    def begin(self) -> None:
        self.slots[_ORIGIN] = self.slots[_KEEP] = self.head
        self.slots[_LIMIT] = _NEVER

    def seal(self) -> None:
        self.slots[_LIMIT] = self.head

    def release(self, stored: int | None = None) -> None:
        """The recording's first `stored` rows, or all of them, may now be overwritten."""
        self.slots[_KEEP] = _NEVER if stored is None else self.origin + stored

    def write(self, rows: Array) -> None:
        if len(rows) > self.room:
            if self.sealed:
                return  # idle rows, while the disk finishes the last recording
            raise StorageError(
                f"The disk is too slow: it fell a whole buffer behind on {self.stream.name}. "
                "Record to a fast local disk."
            )
        head = self.head
        self.slots[_WRITING] = head + len(rows)
        for part in self.views(head, head + len(rows)):
            part[:], rows = rows[: len(part)], rows[len(part) :]
        self.slots[_HEAD] = self.slots[_WRITING]

    def views(self, start: int, stop: int) -> list[Array]:
        """The rows in place. Only those that have not been released stay as they are."""
        first, n = start % self.capacity, stop - start
        return [self._rows[first : first + n], self._rows[: max(first + n - self.capacity, 0)]]

    def read(self, start: int, stop: int) -> Array | None:
        """A copy of the rows, or None if some have been overwritten."""
        if self.slots[_WRITING] - self.capacity > start:
            return None
        rows = np.concatenate(self.views(start, stop))
        return rows if self.slots[_WRITING] - self.capacity <= start else None

    def latest(self, n: int) -> Array:
        while True:
            head = self.head
            rows = self.read(max(head - min(n, self.capacity * 15 // 16), 0), head)
            if rows is not None:
                return rows

    def close(self) -> None:
        self.slots, self._rows = self.slots.copy(), self._rows[:0].copy()


Address = list[tuple[Stream, str]]


class Rings(dict[str, Ring]):
    """A ring for each stream. The event ring is written last and read first."""

    @classmethod
    def attach(cls, address: Address) -> Self:
        return cls({stream.name: Ring(stream, name) for stream, name in address})

    @property
    def address(self) -> Address:
        return [(ring.stream, ring.memory.name) for ring in self.values()]

    @property
    def sealed(self) -> bool:
        return self[EVENTS].sealed

    def emit(self, event: Event) -> None:
        self[EVENTS].write(encode(event))

    def begin(self) -> None:
        for ring in self.values():
            ring.begin()

    def seal(self) -> None:
        for name in sorted(self, key=lambda name: name == EVENTS):
            self[name].seal()

    def mark_restart(self) -> None:
        """The clock starts afresh, so the rows that follow do not join those before."""
        for ring in self.values():
            ring.mark_restart()

    def recorded_s(self) -> float:
        return duration_of([(ring.stream, ring.recorded) for ring in self.values()]) or 0.0

    def beat(self) -> None:
        """Show that acquisition is not hung."""
        self[EVENTS].slots[_BEATS] += 1

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Keep beating through a slow step, for up to 15 s. Use it only with the valves shut."""
        done = threading.Event()

        def beat_on() -> None:
            for _ in range(10 * _SLOW_STEP_S):
                self.beat()
                if done.wait(0.1):
                    return

        threading.Thread(target=beat_on, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    @property
    def beats(self) -> int:
        return int(self[EVENTS].slots[_BEATS])
