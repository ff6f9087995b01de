"""Runs tasks, here or on Dask. Each gives its zip or its error, in any order."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError

from rigctl.errors import InputError, RigctlError, explain
from rigctl.exchange.opening import library
from rigctl.exchange.progress import Progress, quiet

from .work import Task

Outcomes = Iterator[tuple[int, bytes | str]]
_CONNECT_S = 10


class _Cancelled(BaseException):
    """Carries a progress callback's error past the guards around a session's work."""


def run_here(tasks: dict[int, Task], progress: Progress) -> Outcomes:
    for k, (number, task) in enumerate(tasks.items()):

        def told(what: str, share: float, k: int = k, name: str = task.session.name) -> None:
            try:
                progress(f"{name}: {what}", (k + share) / len(tasks))
            except Exception as error:
                raise _Cancelled(error) from None

        try:
            outcome = attempt(task, told)
        except _Cancelled as cancelled:
            raise cancelled.args[0] from None
        yield number, outcome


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
            time.sleep(0.2 * bool(pending))


def attempt(task: Task, progress: Progress = quiet) -> bytes | str:
    try:
        return task.run(progress)
    except Exception as error:
        if os.environ.get("RIGCTL_DEBUG"):
            raise
        return explain(error)
