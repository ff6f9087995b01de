"""The three processes behind a recording, the rings between them, and the watch kept on them."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from rigctl.model.streams import Stream

from .link import Worker, result
from .rings import Ring, Rings

_CHECK_S = 0.1
# Counted in checks, not in time, so that a supervisor that was itself frozen blames nobody.
_HUNG_AFTER = {"source": 12, "writer": 400, "analyst": 200}
_STEPPED_SOURCE_HUNG_AFTER = 200


class Crew:
    """`listener(role, name, *args)` hears every message, and "gone" when a process ends."""

    def __init__(self, source: str, listener: Callable[..., None]) -> None:
        self._listener = listener
        self.rings = Rings()
        self.streams: list[Stream] = []
        self._linked = False
        self._beats: Counter[str] = Counter()
        self._closing = threading.Event()
        self._watchman: threading.Thread | None = None
        self.source = self._hire("source", source, source)
        self.writer = self._hire("writer", "writer", "writer")
        self.analyst = self._hire("analyst", "analyst", "analysis")

    def connect(self, *args: Any) -> None:
        self.streams = result(self.source.ask("connect", *args))
        self._linked = True
        for stream in self.streams:
            self.rings[stream.name] = Ring(stream)
        workers = (self.source, self.writer, self.analyst)
        for reply in [worker.ask("attach", self.rings.address) for worker in workers]:
            result(reply)
        # Everyone holds the memory now. Without a name, no kill can leave it behind.
        self._unlink()

    def watch(self, *, source: bool, stepped: bool) -> None:
        """Kill a process that hangs. Its death is then handled like any other."""
        limits = _HUNG_AFTER | ({"source": _STEPPED_SOURCE_HUNG_AFTER} if stepped else {})
        if not source:
            del limits["source"]
        self._watchman = threading.Thread(target=self._watch, args=(limits,), daemon=True)
        self._watchman.start()

    def replace_analyst(self) -> None:
        """The new one has no rings, so it follows the store."""
        self.analyst.close()
        self.analyst = self._hire("analyst", "analyst", "analysis")

    def close(self) -> None:
        self._closing.set()
        if self._watchman:
            self._watchman.join()
        self.source.close()
        self.analyst.kill()
        self.analyst.close()
        self.writer.close()
        self._unlink()
        for ring in self.rings.values():
            ring.close()

    def _unlink(self) -> None:
        if self._linked:
            self._linked = False
            for ring in self.rings.values():
                ring.memory.unlink()

    def _hire(self, role: str, module: str, title: str) -> Worker:
        def hear(worker: Worker, name: str, *args: Any) -> None:
            if name == "beat":
                self._beats[role] += 1
            else:
                self._listener(role, name, *((worker,) if name == "gone" else args))

        return Worker(f"rigctl.engine.{module}", title, hear)

    def _watch(self, limits: dict[str, int]) -> None:
        seen = dict.fromkeys(limits, (0, 0))
        while not self._closing.wait(_CHECK_S):
            now = self._beats + Counter(source=self.rings.beats)
            for role, limit in limits.items():
                silent = seen[role][1] + 1 if now[role] == seen[role][0] else 0
                seen[role] = now[role], silent % limit
                if silent == limit and (worker := getattr(self, role)).process.poll() is None:
                    worker.failure = f"The {worker.title} process stopped responding."
                    worker.kill()
