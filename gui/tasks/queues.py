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

from rigctl.core.channels import Worker
from rigctl.core.logs import explain_and_log
from rigctl.engine.supervisor.connection import Stopped

from .messages import Call, ProgressReport

Then = Callable[[Any], object]
Complain = Callable[[str], object]


@dataclass(frozen=True, eq=False)
class Task:
    work: Callable[..., Any]
    args: tuple[Any, ...] = ()
    then: Then | None = None
    failed: Complain | None = None
    title: str = ""
    """What the user is waiting for."""
    topic: object = None
    """A newer task on one topic makes this one needless."""
    reports: bool = False
    """Whether `work` takes `on_progress`."""


class TaskQueue(QObject):
    """Does one task at a time, in order, in a thread."""

    _finished = pyqtSignal(object, object)

    def __init__(self, complain: Complain) -> None:
        super().__init__()
        self._complain = complain
        self._tasks: deque[Task] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._finished.connect(self._answer, Qt.ConnectionType.QueuedConnection)  # type: ignore[call-arg]

    @property
    def idle(self) -> bool:
        return not self._tasks

    @property
    def doing(self) -> str:
        return next((task.title for task in self._tasks if task.title), "")

    def do(self, work: Callable[..., Any], *args: Any, **options: Any) -> None:
        """`options` are those of a `Task`."""
        task = Task(work, args, **options)
        for waiting in list(self._tasks)[1:]:
            if task.topic is not None and waiting.topic == task.topic:
                self._tasks.remove(waiting)
        self._tasks.append(task)
        if len(self._tasks) == 1:
            self._begin(task)

    def close(self) -> None:
        self._tasks.clear()
        self._thread.shutdown(wait=False)

    def _submit(self, task: Task) -> Future[Any]:
        return self._thread.submit(task.work, *task.args)

    def _begin(self, task: Task) -> None:
        self._submit(task).add_done_callback(lambda future: self._finished.emit(task, future))

    def _answer(self, task: Task, future: Future[Any]) -> None:
        if task not in self._tasks:
            return
        self._tasks.popleft()
        if self._tasks:
            self._begin(self._tasks[0])
        if task.topic is not None and any(later.topic == task.topic for later in self._tasks):
            return
        if (error := future.exception()) is None:
            if task.then:
                task.then(future.result())
        elif not isinstance(error, Stopped):
            (task.failed or self._complain)(explain_and_log(error))


class ProcessTaskQueue(TaskQueue):
    """Its work and arguments are pickled. The process starts when it is first needed."""

    def __init__(self, complain: Complain) -> None:
        super().__init__(complain)
        self._worker: Worker[Call] | None = None
        self.progress: ProgressReport | None = None
        """What the task under way last reported."""

    def cancel(self, tidy: Callable[[], object] = lambda: None) -> None:
        """Kill the task under way. `tidy` follows, in a thread, once its process is dead."""
        if worker := self._worker:
            self._worker = None
            worker.kill()

            def bury() -> None:
                worker.close()
                tidy()

            threading.Thread(target=bury).start()
        if self._tasks:
            self._tasks.popleft()
        if self._tasks:
            self._begin(self._tasks[0])

    def abandon(self, *topics: object) -> None:
        """Kill a slow task on one of these topics, once a newer one on any of them waits for it."""
        own = [task.topic in topics for task in self._tasks]
        if any(own[1:]) and own[0] and time.monotonic() > self._began + 3:
            self.cancel()

    def close(self) -> None:
        super().close()
        self.cancel()

    def _submit(self, task: Task) -> Future[Any]:
        if self._worker and not self._worker.is_running:
            self._worker.close()
            self._worker = None
        self._worker = self._worker or self._start_helper()
        self.progress, self._began = None, time.monotonic()
        return self._worker.request(Call(task.work, task.args, task.reports))

    def _start_helper(self) -> Worker[Call]:
        def receive(report: ProgressReport) -> None:
            if worker is self._worker:  # a cancelled one may still have reports on their way
                self.progress = report

        worker: Worker[Call] = Worker(f"{__package__}.helper", "helper", receive)
        return worker


class TaskQueues:
    """All of the window's queues. What waits has a thread, and what computes has a process."""

    def __init__(self, complain: Complain) -> None:
        self.rig = TaskQueue(complain)
        """Commands to the rig, which must keep their order."""
        self.chores = TaskQueue(complain)
        self.replay = TaskQueue(complain)
        self.reader = ProcessTaskQueue(complain)
        """Reads sessions for the panels."""
        self.checker = ProcessTaskQueue(complain)
        """Checks the protocol as it is edited."""
        self.slow = ProcessTaskQueue(complain)
        """Reports, exports and edits."""

    @property
    def threads_are_busy(self) -> bool:
        """A process can be killed as the window closes, but a thread has to finish."""
        return not (self.rig.idle and self.chores.idle and self.replay.idle)

    def close(self) -> None:
        for queue in (self.rig, self.chores, self.replay, self.reader, self.checker, self.slow):
            queue.close()
