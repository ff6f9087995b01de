"""The process that moves recorded rows from the rings to the store."""

import shutil
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import assert_never

from rigctl.core import registry, termination
from rigctl.core.channels import SupervisorChannel, serve
from rigctl.core.logs import log
from rigctl.engine import messages
from rigctl.engine.rings import Rings
from rigctl.errors import StorageError, explain
from rigctl.model.streams import EVENTS
from rigctl.storage import StreamWriter, nodes
from rigctl.storage.create import segment_path
from rigctl.storage.delivery_records import store_delivery

Channel = SupervisorChannel[messages.ToWriter, messages.FromWriter | messages.Heartbeat]

# Rows that have waited this long for their chunk to fill are written without it.
_LONGEST_WAIT_S = 0.6
_ORPHAN_PATIENCE_S = 2.0
LOW_DISK_BYTES = 200 << 20
_RESERVE_BYTES = 256 << 10


class Writer:
    def __init__(self, channel: Channel) -> None:
        import tensorstore  # noqa: F401  (slow, so do it before any recording waits)

        self._channel = channel
        self._segment: Path | None = None
        self._session = self._known_place = Path()
        self._in_session = ExitStack()

    def _handle(self, message: messages.ToWriter) -> Path | None:
        match message:
            case messages.AttachRings(address):
                self._rings = Rings.attach(address)
            case messages.InjectFaults((backend, address)):
                registry.load("backend", backend).sabotage("writer", address)
            case messages.FollowSegment(session, segment):
                log.info("Storing segment %d of %s", segment, session)
                self._session = self._in_session.enter_context(nodes.inside(session))
                self._segment, self._known_place = segment_path(self._session, segment), session
            case messages.StoreDelivery(delivery):
                store_delivery(self._session, delivery)
            case messages.LeaveSession():
                with self._in_session:
                    return self._session.resolve()
            case _:
                assert_never(message)
        return None

    def run(self) -> None:
        while not self._channel.is_closed:
            self._channel.dispatch(self._handle, wait_s=1)
            self._channel.send(messages.Heartbeat())
            if path := self._segment:
                self._segment = None
                # Freed on a full disk, so that the reason for the stop can still be stored.
                reserve = path / EVENTS / "reserve"
                try:
                    reserve.write_bytes(bytes(_RESERVE_BYTES))
                    self._follow(path)
                except (OSError, StorageError) as error:
                    self._check_place()
                    raise StorageError(
                        f"The recording cannot be stored. {explain(error)}"
                    ) from error
                finally:
                    reserve.unlink(missing_ok=True)
                    for ring in self._rings.values():
                        ring.release()
                self._check_place()
                self._channel.send(messages.SegmentStored())

    def _check_place(self) -> None:
        if not nodes.exists(self._session):
            raise StorageError("The session has been deleted, or moved to another disk.")
        if (place := self._session.resolve()) != self._known_place:
            self._known_place = place
            self._channel.send(messages.SessionMoved(place))

    def _follow(self, path: Path) -> None:
        """Move rows from the rings to the segment at `path`, until the recording is sealed."""
        rings = self._rings
        with ExitStack() as stack:
            # The event log closes last.
            events = stack.enter_context(StreamWriter.on(path / EVENTS))
            data = {n: stack.enter_context(StreamWriter.on(path / n)) for n in rings if n != EVENTS}
            waiting_since = dict.fromkeys(data, (0, time.monotonic()))
            # An event is stored only after the data that came before it.
            held: deque[tuple[int, dict[str, int]]] = deque()
            moved_at = checked_at = time.monotonic()
            beats, slowest_s = rings.beats, 0.0
            while True:
                now, sealed = time.monotonic(), rings.sealed
                n_events = rings[EVENTS].recorded
                lengths = {name: rings[name].recorded for name in data}
                if n_events > (held[-1][0] if held else events.length):
                    held.append((n_events, lengths))
                moved = [self._append(data[name], name, n) for name, n in lengths.items()]
                # While acquisition still shows a heartbeat, its last event may yet come.
                if any(moved) or rings.beats != beats:
                    moved_at, beats = now, rings.beats
                last = sealed or (self._channel.is_closed and now - moved_at > _ORPHAN_PATIENCE_S)

                for name, writer in data.items():
                    stored, since = waiting_since[name]
                    if writer.stored != stored or writer.stored == writer.length:
                        waiting_since[name] = writer.stored, now
                    if last or (writer.stored == stored and now - since > _LONGEST_WAIT_S):
                        writer.flush()
                    rings[name].release(writer.stored)
                due = events.length
                while held and all(data[name].stored >= n for name, n in held[0][1].items()):
                    due = held.popleft()[0]
                if self._append(events, EVENTS, due):
                    events.flush()
                    rings[EVENTS].release(events.stored)
                slowest_s = max(slowest_s, time.monotonic() - now)
                if last:
                    log.info("Stored. The slowest write took %.0f ms", 1000 * slowest_s)
                    return
                if now - checked_at > 0.25:
                    checked_at = now
                    self._channel.send(messages.Heartbeat())
                    self._check_place()
                    if shutil.disk_usage(path).free < LOW_DISK_BYTES:
                        self._channel.send(messages.DiskAlmostFull())
                self._channel.dispatch(self._handle)
                time.sleep(0.002 if any(moved) else 0.02)

    def _append(self, writer: StreamWriter, name: str, length: int) -> bool:
        ring, before = self._rings[name], writer.length
        for rows in ring.views(ring.origin + before, ring.origin + length):
            writer.append(rows)
        return length > before


def main(channel: Channel) -> None:
    termination.on_logout(channel.close_inbox, first=False)  # it stores what is left, and ends
    Writer(channel).run()


if __name__ == "__main__":
    serve(main)
