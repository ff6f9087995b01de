"""The process that runs the online analysis. It can fall behind or die, and cost no sample."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.config import registry
from rigctl.online.feed import Feed
from rigctl.online.pipeline import Pipeline
from rigctl.storage.array import ReadAhead, StoredArray
from rigctl.storage.derived import live_path
from rigctl.storage.session import Session

from .link import Supervisor, serve
from .rings import Address, Ring, Rings

REFRESH_S = 1.0


class LiveTap:
    """Reads from the ring while the rows are still there, and from the store after that."""

    def __init__(self, array: StoredArray, ring: Ring | None) -> None:
        self.stream, self._stored, self._ring = array.stream, ReadAhead(array), ring

    def __len__(self) -> int:
        if self._ring is not None:
            return self._ring.recorded
        self._stored.array.refresh()
        return len(self._stored)

    def read(self, start: int, stop: int) -> Array:
        if (ring := self._ring) is None:
            return self._stored.read(start, stop)
        if (rows := ring.read(ring.origin + start, ring.origin + max(start, stop))) is not None:
            return rows
        if len(self._stored) < stop:
            self._stored.array.refresh()
        old = self._stored.read(start, stop)
        rest = [self.read(start + len(old), stop)] if start + len(old) < stop else []
        return np.concatenate([old, *rest])


class Analyst:
    def __init__(self, supervisor: Supervisor) -> None:
        import tensorstore  # noqa: F401  (slow, so do it before any recording waits)

        self._supervisor = supervisor
        self._rings = Rings()
        self._job: tuple[Path, int] | None = None
        self._carried: tuple[Path, Pipeline] | None = None
        self._sealed = self._last = False
        self._beaten_at = 0.0

    def on_attach(self, address: Address) -> None:
        self._rings = Rings.attach(address)

    def on_sabotage(self, wire: tuple[str, Any]) -> None:
        registry.load("backend", wire[0]).sabotage("analyst", wire[1])

    def on_follow(self, session: Path, segment: int) -> None:
        self._job, self._sealed = (session, segment), False

    def on_seal(self, last: bool) -> None:
        """All of the segment is on disk. With `last`, no other follows."""
        self._sealed, self._last = True, last

    def run(self) -> None:
        while not self._supervisor.gone:
            self._supervisor.obey(self, 0.2)
            self._beat()
            if job := self._job:
                self._job = None
                self._follow(*job)

    def _beat(self) -> None:
        if time.monotonic() - self._beaten_at > 0.2:
            self._beaten_at = time.monotonic()
            self._supervisor.tell("beat")
            self._supervisor.obey(self)
            if self._supervisor.gone:
                raise SystemExit

    def _follow(self, path: Path, segment: int) -> None:
        session = Session(path)
        if self._carried and self._carried[0] == path and self._carried[1].segments_done == segment:
            pipeline = self._carried[1]
        else:
            pipeline = Pipeline(session.settings, session.given_rois, live_path(path))
            for earlier in session.segments[:segment]:
                pipeline.take_stored(earlier, self._beat)
        arrays = session.segments[segment].arrays
        feed = Feed(segment, {n: LiveTap(a, self._rings.get(n)) for n, a in arrays.items()})
        pipeline.begin(feed)
        refresh_at, busy = time.monotonic() + REFRESH_S, False
        while busy or not feed.ended:
            if not busy:
                self._supervisor.obey(self, 0.02)
                feed.refresh(ended=self._sealed)
            busy = pipeline.advance()
            self._beat()
            if time.monotonic() >= refresh_at and not feed.ended:
                refresh_at = time.monotonic() + REFRESH_S
                self._supervisor.tell("results", pipeline.publish(complete=False))
        pipeline.end()
        self._carried = None if self._last else (path, pipeline)
        if self._last:
            self._supervisor.tell("results", pipeline.publish(complete=True))
        self._supervisor.tell("analysed")


if __name__ == "__main__":
    serve(lambda supervisor: Analyst(supervisor).run())
