"""Processes that take a share of a report's work. Whatever none of them does, the caller does."""

import os
import pickle
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from typing import Any

from rigctl.engine.link import Supervisor, Worker, serve

_MOST = 3  # each may need half a GB
_supervisor: Supervisor | None = None


def spare_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((cores or 1) - 1, _MOST)


class Helper:
    def __init__(self, module: str) -> None:
        """`ready` is done once it has imported `module`."""
        self._worker = Worker(__name__, "report", lambda *_: None)
        self._latest: Future[Any] | None = None
        self.ready = self._worker.ask("load", module)

    def submit(self, work: Callable[..., Any], *args: Any) -> Future[Any]:
        """The future raises a `RunError` if the process has died."""
        self._latest = self._worker.ask("call", pickle.dumps((work, args)))
        return self._latest

    def close(self) -> None:
        """Work under way gets a moment to remove its files."""
        self._worker.close(5 if self._latest and not self._latest.done() else 0)


def leave_if_unwanted(*_: object) -> None:
    """For long work in a helper to call now and then."""
    if _supervisor:
        _supervisor.obey(None)
        if _supervisor.gone:
            raise SystemExit


class _Calls:
    def on_load(self, module: str) -> None:
        import_module(module)

    def on_call(self, pickled: bytes) -> Any:
        work, args = pickle.loads(pickled)
        return work(*args)


def _work(supervisor: Supervisor) -> None:
    global _supervisor
    _supervisor = supervisor
    while not supervisor.gone:
        supervisor.obey(_Calls(), 1)


if __name__ == "__main__":
    serve(import_module("rigctl.report.helpers")._work)  # the module that the work will see
