"""Work that must not hold up the window. What waits goes to a thread; what computes, to a process.

Answers come back on the window's thread.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from PyQt5.QtCore import QObject, Qt, pyqtSignal

from rigctl.engine.connection import Stopped
from rigctl.engine.link import Worker
from rigctl.errors import explain

Then = Callable[[Any], object]
Complain = Callable[[str], object]


@dataclass(frozen=True, eq=False)
class Job:
    work: Callable[..., Any]
    args: tuple[Any, ...] = ()
    then: Then | None = None
    failed: Complain | None = None
    title: str = ""
    """What the user is waiting for."""
    topic: object = None
    """A newer job on one topic makes this one needless."""
    reports: bool = False
    """Whether `work` takes `on_progress`."""


class Lane(QObject):
    """Does one job at a time, in order, in a thread."""

    _finished = pyqtSignal(object, object)

    def __init__(self, complain: Complain) -> None:
        super().__init__()
        self._complain = complain
        self._jobs: deque[Job] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._finished.connect(self._answer, Qt.ConnectionType.QueuedConnection)  # type: ignore[call-arg]

    @property
    def idle(self) -> bool:
        return not self._jobs

    @property
    def doing(self) -> str:
        return next((job.title for job in self._jobs if job.title), "")

    def do(self, work: Callable[..., Any], *args: Any, **options: Any) -> None:
        """`options` are those of a `Job`."""
        job = Job(work, args, **options)
        for waiting in list(self._jobs)[1:]:
            if job.topic is not None and waiting.topic == job.topic:
                self._jobs.remove(waiting)
        self._jobs.append(job)
        if len(self._jobs) == 1:
            self._begin(job)

    def close(self) -> None:
        self._jobs.clear()
        self._thread.shutdown(wait=False)

    def _submit(self, job: Job) -> Future[Any]:
        return self._thread.submit(job.work, *job.args)

    def _begin(self, job: Job) -> None:
        self._submit(job).add_done_callback(lambda future: self._finished.emit(job, future))

    def _answer(self, job: Job, future: Future[Any]) -> None:
        if job not in self._jobs:
            return
        self._jobs.popleft()
        if self._jobs:
            self._begin(self._jobs[0])
        if job.topic is not None and any(later.topic == job.topic for later in self._jobs):
            return
        if (error := future.exception()) is None:
            if job.then:
                job.then(future.result())
        elif not isinstance(error, Stopped):
            (job.failed or self._complain)(explain(error))


class ProcessLane(Lane):
    """Its work and arguments are pickled. The process starts when it is first needed."""

    def __init__(self, complain: Complain) -> None:
        super().__init__(complain)
        self._worker: Worker | None = None
        self.progress: tuple[Any, ...] = ()
        """What the job under way last reported."""

    def cancel(self, tidy: Callable[[], object] = lambda: None) -> None:
        """Kill the job under way. `tidy` follows, in a thread, once its process is dead."""
        if worker := self._worker:
            self._worker = None
            worker.kill()

            def bury() -> None:
                worker.close()
                tidy()

            threading.Thread(target=bury).start()
        if self._jobs:
            self._jobs.popleft()
        if self._jobs:
            self._begin(self._jobs[0])

    def abandon(self, *topics: object) -> None:
        """Kill a slow job on one of these topics, once a newer one on any of them waits for it."""
        own = [job.topic in topics for job in self._jobs]
        if any(own[1:]) and own[0] and time.monotonic() > self._began + 3:
            self.cancel()

    def close(self) -> None:
        super().close()
        self.cancel()

    def _submit(self, job: Job) -> Future[Any]:
        if self._worker and self._worker.process.poll() is not None:
            self._worker.close()
            self._worker = None
        self._worker = self._worker or Worker(f"{__package__}.helper", "helper", self._hear)
        self.progress, self._began = (), time.monotonic()
        return self._worker.ask("call", job.work, job.args, job.reports)

    def _hear(self, worker: Worker, name: str, *args: Any) -> None:
        if name == "progress" and worker is self._worker:
            self.progress = args
