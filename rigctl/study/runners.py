"""Runs tasks, here or on Dask. Each gives its zip or its error, in any order."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import partial

from rigctl.core.channels import Worker
from rigctl.core.logs import explain_and_log
from rigctl.core.progress import Progress, quiet
from rigctl.errors import InputError, RigctlError
from rigctl.io.readers.opening import library

from .work import Task

Outcomes = Iterator[tuple[int, bytes | str]]
_CONNECT_S = 10
_MOST_HELPERS = 3  # each may need half a GB


class _Cancelled(BaseException):
    """Carries a progress callback's error past the guards around a session's work."""


def spare_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (cores or 1) - 1


def run_here(tasks: dict[int, Task], progress: Progress) -> Outcomes:
    """This process and a helper on each spare core take the next task as they come free."""
    todo, left = deque(tasks), len(tasks)
    finished: deque[tuple[int, bytes | str]] = deque()

    def take() -> int | None:
        with suppress(IndexError):
            return todo.popleft()
        return None

    def feed(helper: Worker[Task | None]) -> None:
        if not helper.request(None).exception():
            while (number := take()) is not None:
                if (outcome := helper.request(tasks[number])).exception():
                    todo.append(number)  # it died, perhaps for want of memory
                    return
                finished.append((number, outcome.result()))

    def dismiss(helper: Worker[Task | None]) -> None:
        helper.close(5 if left else 0)  # work under way gets a moment to remove its files

    def told(name: str, what: str, share: float) -> None:
        try:
            progress(f"{name}: {what}", 1 - (left - share) / len(tasks))
        except Exception as error:
            raise _Cancelled(error) from None

    with ExitStack() as stack:
        for _ in range(min(spare_cores(), _MOST_HELPERS, len(tasks) - 1)):
            helper: Worker[Task | None] = Worker(f"{__package__}.helper", "report")
            stack.callback(dismiss, helper)
            threading.Thread(target=feed, args=(helper,), daemon=True).start()
        while left:
            if finished:
                left -= 1
                yield finished.popleft()
            elif (number := take()) is None:
                progress("Waiting for the last sessions", 1 - left / len(tasks))
                time.sleep(0.05)
            else:
                try:
                    outcome = attempt(tasks[number], partial(told, tasks[number].session.name))
                except _Cancelled as cancelled:
                    raise cancelled.args[0] from None
                finished.append((number, outcome))


def run_on_dask(tasks: dict[int, Task], address: str, progress: Progress) -> Outcomes:
    """Dask gives a dead worker's task to another. Workers read the sessions by the same paths."""
    distributed = library("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers there. {error}"
        ) from None
    lost = f"The scheduler at {address} has gone. Run this again to carry on where it stopped."
    with client:
        pending = {client.submit(attempt, task, pure=False): n for n, task in tasks.items()}
        while pending:
            if client.status != "running":
                raise RigctlError(lost)
            what = (
                "Analysing on the cluster"
                if client.scheduler_info()["workers"]
                else "Waiting for workers"
            )
            progress(what, 1 - len(pending) / len(tasks))
            for future in [future for future in pending if future.done()]:
                try:
                    outcome = future.result()
                except distributed.KilledWorker:
                    outcome = "Every worker that took it died. Do they have enough memory?"
                except (CancelledError, OSError):
                    raise RigctlError(lost) from None
                yield pending.pop(future), outcome
            if pending:
                time.sleep(0.2)


def attempt(task: Task, progress: Progress = quiet) -> bytes | str:
    try:
        return task.run(progress)
    except Exception as error:
        if os.environ.get("RIGCTL_DEBUG"):
            raise
        return explain_and_log(error)
