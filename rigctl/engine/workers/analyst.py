"""The process that runs the online analysis. It can fall behind or die, and cost no sample."""

import time
from pathlib import Path
from typing import assert_never

import numpy as np

from rigctl.config.files import change_analysis
from rigctl.core import registry
from rigctl.core.arrays import Array
from rigctl.core.channels import SupervisorChannel, serve
from rigctl.core.logs import timed
from rigctl.engine import messages
from rigctl.engine.rings import Ring, Rings
from rigctl.online.pipeline import Pipeline
from rigctl.online.segment_reader import SegmentReader
from rigctl.storage import nodes
from rigctl.storage.array import ReadAhead, StoredArray
from rigctl.storage.derived import live_path
from rigctl.storage.session import Session

Channel = SupervisorChannel[messages.ToAnalyst, messages.FromAnalyst | messages.Heartbeat]

REFRESH_S = 1.0
_REFRESH_SHARE = 0.02  # of the time, at most: results grow with trials, conditions and ROIs


class LiveStreamReader:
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
    def __init__(self, channel: Channel) -> None:
        import tensorstore  # noqa: F401  (slow, so do it before any recording waits)

        self._channel = channel
        self._rings, self._started_in = Rings(), Path.cwd()
        self._job: tuple[Path, int] | None = None
        self._open_pipeline: tuple[Path, Pipeline] | None = None
        """With its session, between the segments of a replay."""
        self._sealed = self._last = self._only_essential = False
        self._beaten_at = 0.0
        self._awaited: int | None = None

    def _handle(self, message: messages.ToAnalyst) -> None:
        match message:
            case messages.AttachRings(address):
                self._rings = Rings.attach(address)
            case messages.InjectFaults((backend, address)):
                registry.load("backend", backend).sabotage("analyst", address)
            case messages.FollowSegment(session, segment, only_essential):
                self._only_essential = only_essential
                self._job, self._sealed, self._awaited = (session, segment), False, None
            case messages.CatchUp(n_trials):
                self._awaited = n_trials
            case messages.SegmentSealed(is_last):
                self._sealed, self._last = True, is_last
            case _:
                assert_never(message)

    def run(self) -> None:
        while not self._channel.is_closed:
            self._channel.dispatch(self._handle, wait_s=0.2)
            self._beat()
            if job := self._job:
                self._job = None
                with nodes.inside(job[0]) as path:
                    self._follow(self._opened(path), *job)
                self._channel.send(messages.SegmentAnalysed())

    def _opened(self, path: Path) -> Session:
        """Its settings may name earlier sessions from the folder in which the run was started."""
        session = Session(path)
        history = [str(self._started_in / name) for name in session.settings.decoding.history]
        settings = change_analysis(session.settings, {"decoding.history": history})
        return session.with_settings(settings, session.given_rois) if history else session

    def _beat(self) -> None:
        if time.monotonic() - self._beaten_at > 0.2:
            self._beaten_at = time.monotonic()
            self._channel.send(messages.Heartbeat())
            self._channel.dispatch(self._handle)
            if self._channel.is_closed:
                raise SystemExit

    def _follow(self, session: Session, path: Path, segment: int) -> None:
        if (
            self._open_pipeline
            and self._open_pipeline[0] == path
            and self._open_pipeline[1].segments_done == segment
        ):
            pipeline = self._open_pipeline[1]
        else:
            pipeline = Pipeline(
                session, live_path(session.path), only_essential=self._only_essential
            )
            for earlier in session.segments[:segment]:
                pipeline.take_stored(earlier, self._beat)
        stored = session.segments[segment]
        reader = SegmentReader(
            stored, {n: LiveStreamReader(a, self._rings.get(n)) for n, a in stored.arrays.items()}
        )
        pipeline.begin(reader)
        refresh_at, busy, news = time.monotonic() + REFRESH_S, False, pipeline.news
        while busy or not reader.ended:
            if not busy:
                self._channel.dispatch(self._handle, wait_s=0.003)
                awaited, self._awaited = self._awaited, None
                reader.refresh(ended=self._sealed)
            busy = pipeline.advance()
            self._beat()
            if awaited is not None and not busy:
                ready = pipeline.trials_taken >= awaited
                so_far = pipeline.results(final=False) if ready else None
                self._channel.send(messages.CaughtUp(awaited, so_far))
            due = time.monotonic() >= refresh_at
            if (due or (pipeline.news != news and not busy)) and not reader.ended:
                news = pipeline.news
                results, began_s = pipeline.results(final=False), time.thread_time()
                self._channel.send(messages.NewResults(results))
                if due:
                    pipeline.save(results, complete=False)
                    cost_s = time.thread_time() - began_s
                    refresh_at = time.monotonic() + max(REFRESH_S, cost_s / _REFRESH_SHARE)
        pipeline.end()
        self._open_pipeline = None if self._last else (path, pipeline)
        if self._last:
            with timed("Making and storing the final results"):
                results = pipeline.results(final=True)
                pipeline.save(results, complete=True)
            self._channel.send(messages.NewResults(results))


if __name__ == "__main__":
    serve(lambda channel: Analyst(channel).run())
