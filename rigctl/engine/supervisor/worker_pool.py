"""The three processes behind a recording, the rings between them, and the watch kept on them."""

import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from rigctl.core import logs
from rigctl.core.channels import Worker, result
from rigctl.engine import messages
from rigctl.engine.rings import Ring, Rings
from rigctl.model.streams import Stream

Role = Literal["source", "writer", "analyst"]

_CHECK_S = 0.1
# Counted in checks, not in time, so that a supervisor that was itself frozen blames nobody.
_HUNG_AFTER_CHECKS: dict[Role, int] = {"source": 12, "writer": 400, "analyst": 200}
_STEPPED_SOURCE_HUNG_AFTER_CHECKS = 200


class WorkerPool:
    """The source of the data is `acquisition` or, in a replay, `playback`. The other is None."""

    def __init__(
        self, receive: Callable[[messages.FromWorkers], None], *, is_replay: bool = False
    ) -> None:
        self._receive = receive
        self.log_files: list[Path] = [logs.start()]
        self.rings = Rings()
        self.streams: list[Stream] = []
        self._rings_have_names = False
        self._heartbeats: Counter[Role] = Counter()
        self._closing = threading.Event()
        self._watch_thread: threading.Thread | None = None
        self.acquisition: Worker[messages.ToAcquisition] | None = None
        self.playback: Worker[messages.ToPlayback] | None = None
        self.source: Worker[messages.ToSource]
        if is_replay:
            self.source = self.playback = self._start("source", "workers.playback", "playback")
        else:
            self.source = self.acquisition = self._start("source", "acquisition", "acquisition")
        self.writer: Worker[messages.ToWriter] = self._start("writer", "workers.writer", "writer")
        self.analyst = self._start_analyst()

    def share_rings(self, streams: list[Stream]) -> None:
        self.streams, self._rings_have_names = streams, True
        for stream in streams:
            self.rings[stream.name] = Ring(stream)
        attach = messages.AttachRings(self.rings.address)
        workers = (self.source, self.writer, self.analyst)
        for reply in [worker.request(attach) for worker in workers]:
            result(reply)
        # Everyone holds the memory now. Without a name, no kill can leave it behind.
        self._unlink_rings()

    def kill_any_that_hangs(self, *, stepped: bool) -> None:
        """From now on. Its death is then handled like any other."""
        limits = dict(_HUNG_AFTER_CHECKS)
        if self.playback:
            del limits["source"]
        elif stepped:
            limits["source"] = _STEPPED_SOURCE_HUNG_AFTER_CHECKS
        self._watch_thread = threading.Thread(target=self._watch, args=(limits,), daemon=True)
        self._watch_thread.start()

    def replace_analyst(self) -> None:
        """The new one has no rings, so it follows the store."""
        self.analyst.close()
        self.analyst = self._start_analyst()

    def close(self) -> None:
        self._closing.set()
        if self._watch_thread:
            self._watch_thread.join()
        self.source.close()
        self.analyst.kill()
        self.analyst.close()
        self.writer.close()
        self._unlink_rings()
        for ring in self.rings.values():
            ring.close()

    def _unlink_rings(self) -> None:
        if self._rings_have_names:
            self._rings_have_names = False
            for ring in self.rings.values():
                ring.memory.unlink()

    def _start_analyst(self) -> Worker[messages.ToAnalyst]:
        return self._start("analyst", "workers.analyst", "analysis")

    def _start(self, role: Role, module: str, title: str) -> Worker[Any]:
        def receive(message: messages.FromWorkers | messages.Heartbeat) -> None:
            if isinstance(message, messages.Heartbeat):
                self._heartbeats[role] += 1
            else:
                self._receive(message)

        def on_exit(worker: Worker[Any]) -> None:
            was_killed = worker.process.returncode != 0
            reason = worker.why_it_ended()
            self._receive(messages.WorkerExited(role, reason, worker.failure, was_killed))

        worker: Worker[Any] = Worker(f"rigctl.engine.{module}", title, receive, on_exit)
        self.log_files.append(worker.log_file)
        return worker

    def _watch(self, limits: dict[Role, int]) -> None:
        last_beats: dict[Role, int] = {}
        silent_checks: Counter[Role] = Counter()
        while not self._closing.wait(_CHECK_S):
            self._heartbeats["source"] = self.rings.beats  # cheaper for it than a message
            for role, limit in limits.items():
                beats = self._heartbeats[role]
                silent_checks[role] = (
                    silent_checks[role] + 1 if beats == last_beats.get(role) else 0
                )
                last_beats[role] = beats
                if silent_checks[role] == limit:
                    silent_checks[role] = 0
                    self._kill_hung(getattr(self, role))

    def _kill_hung(self, worker: Worker[Any]) -> None:
        if worker.is_running:
            worker.failure = f"The {worker.title} process stopped responding."
            logs.log.error(worker.failure)
            worker.kill()
