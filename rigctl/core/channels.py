"""Worker processes, and the channel between each and its supervisor.

Messages are pickled over the worker's standard input and output, so the end of the pipe tells
either side that the other has died. Both ends are typed by the messages that they carry.
"""

import contextlib
import itertools
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

from rigctl.errors import RigctlError, RunError, explain

from . import logs, termination

Sent = TypeVar("Sent", contravariant=True)
Received = TypeVar("Received")


@dataclass(frozen=True)
class _Envelope:
    message: Any
    request_number: int | None
    """None if no reply is wanted."""


@dataclass(frozen=True)
class _Reply:
    request_number: int
    value: Any = None
    error: RigctlError | None = None


@dataclass(frozen=True)
class _Failure:
    """A worker's last message, if an error ended it."""

    text: str


_spawned: "weakref.WeakSet[subprocess.Popen[bytes]]" = weakref.WeakSet()


def spawn(module: str, log_file: Path) -> "subprocess.Popen[bytes]":
    """Start `python -m module` where Ctrl-C does not reach it, and a lab's files shadow nothing."""
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | one_thread | {logs.WORKER_FILE_VARIABLE: str(log_file)},
        start_new_session=True,
        creationflags=flags,
    )
    _spawned.add(process)
    return process


def start_worker_log() -> None:
    """In a process that `spawn` has started."""
    path = Path(os.environ.pop(logs.WORKER_FILE_VARIABLE))
    logs.start(path.stem.rpartition("_")[2], path)
    logs.log.info("Started, as process %d", os.getpid())


def _let_go_of_workers() -> None:
    """In a forked child. While it holds a worker's pipe, that cannot see its supervisor die."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        for process in _spawned:
            if process.stdin and not process.stdin.closed:
                os.dup2(nowhere.fileno(), process.stdin.fileno())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_of_workers)


def _unpickled(pipe: IO[bytes]) -> Iterator[Any]:
    with contextlib.suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


class _Outbox:
    """Sends from a thread, so that a frozen receiver blocks nobody."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._send, args=(pipe,), daemon=True)
        self._thread.start()

    def put(self, message: object) -> None:
        self._queue.put(pickle.dumps(message))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(2)

    def _send(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            while data := self._queue.get():
                pipe.write(data)
                pipe.flush()


class Worker(Generic[Sent]):
    """The supervisor's end of a channel. `receive` and `on_exit` run in a thread of their own."""

    def __init__(
        self,
        module: str,
        title: str,
        receive: Callable[[Any], None] = lambda message: None,
        on_exit: "Callable[[Worker[Any]], None]" = lambda worker: None,
    ) -> None:
        self.title, self.log_file = title, logs.new_file(title)
        self.process = spawn(module, self.log_file)
        self.failure: str | None = None
        """Why it stopped, if it could say."""
        assert self.process.stdin
        self._outbox = _Outbox(self.process.stdin)
        self._receive, self._on_exit = receive, on_exit
        self._request_numbers = itertools.count()
        self._replies: dict[int, Future[Any]] = {}
        self._lock, self._has_exited = threading.Lock(), False
        self._reader = threading.Thread(target=self._listen, daemon=True)
        self._reader.start()

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def send(self, message: Sent) -> None:
        self._outbox.put(_Envelope(message, None))

    def request(self, message: Sent) -> Future[Any]:
        """The future gets what the worker's handler returns, or the `RigctlError` it raises."""
        reply: Future[Any] = Future()
        with self._lock:
            if self._has_exited:
                reply.set_exception(RunError(self.why_it_ended()))
            else:
                number = next(self._request_numbers)
                self._replies[number] = reply
                self._outbox.put(_Envelope(message, number))
        return reply

    def why_it_ended(self) -> str:
        return self.failure or (
            f"The {self.title} process ended unexpectedly. Its log is {self.log_file}."
        )

    def kill(self) -> None:
        self.process.kill()

    def close(self, patience_s: float = 10) -> None:
        self._outbox.close()
        try:
            self.process.wait(patience_s)
        except subprocess.TimeoutExpired:
            self.kill()
        if threading.current_thread() is not self._reader:
            self._reader.join()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            try:
                for message in _unpickled(pipe):
                    self._take(message)
            except Exception as error:  # as from a message that names a class that we lack
                self.failure = f"The {self.title} process was not understood. {explain(error)}"
                logs.log.exception(self.failure)
                self.kill()
        logs.log.info("The %s process exited with status %d", self.title, self.process.wait())
        with self._lock:
            self._has_exited = True
        while self._replies:
            self._replies.popitem()[1].set_exception(RunError(self.why_it_ended()))
        self._on_exit(self)

    def _take(self, message: object) -> None:
        match message:
            case _Reply(number, value, None):
                self._replies.pop(number).set_result(value)
            case _Reply(number, _, error):
                self._replies.pop(number).set_exception(error)
            case _Failure(text):
                self.failure = text
            case _:
                self._receive(message)


def result(reply: Future[Any], timeout_s: float = math.inf) -> Any:
    """Waits in short steps, because Windows delivers Ctrl-C only between them."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with contextlib.suppress(TimeoutError):
            return reply.result(0.1)
    raise TimeoutError


class SupervisorChannel(Generic[Received, Sent]):
    """The worker's end of a channel."""

    def __init__(self) -> None:
        self._outbox = _Outbox(os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)  # so that a driver's print cannot corrupt a message
        self._inbox: queue.SimpleQueue[_Envelope | None] = queue.SimpleQueue()
        self.is_closed = False
        """Whether the supervisor has gone, or has let this worker go."""
        pipe = os.fdopen(os.dup(0), "rb")
        # On Windows, loading some libraries hangs while a thread is reading standard input.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=self._listen, args=(pipe,), daemon=True).start()

    def send(self, message: Sent) -> None:
        self._outbox.put(message)

    def close_inbox(self) -> None:
        """Go on as if the supervisor had gone. Any thread or signal handler may call this."""
        self._inbox.put(None)

    def dispatch(self, handle: Callable[[Received], object], wait_s: float = 0) -> None:
        """Call `handle` with each message that is waiting, after up to `wait_s` for the first."""
        while not self.is_closed:
            try:
                envelope = self._inbox.get(block=wait_s > 0, timeout=wait_s or None)
            except queue.Empty:
                return
            wait_s = 0
            if envelope is None:
                self.is_closed = True
            elif envelope.request_number is None:
                handle(envelope.message)
            else:
                try:
                    reply = _Reply(envelope.request_number, handle(envelope.message))
                except RigctlError as error:
                    logs.log.info("Refused %s: %s", type(envelope.message).__name__, error)
                    reply = _Reply(envelope.request_number, error=type(error)(str(error)))
                self._outbox.put(reply)

    def _listen(self, pipe: IO[bytes]) -> None:
        try:
            for envelope in _unpickled(pipe):
                self._inbox.put(envelope)
        finally:
            self._inbox.put(None)


def serve(work: Callable[[SupervisorChannel[Any, Any]], None]) -> None:
    """A worker's main function."""
    # A logout signals every process at once. A worker still ends only when its supervisor has.
    termination.on_signals(lambda number: None)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start_worker_log()
    channel: SupervisorChannel[Any, Any] = SupervisorChannel()
    try:
        work(channel)
    except SystemExit:
        pass
    except Exception as error:
        failure = _Failure(logs.explain_and_log(error))
        logs.flush()  # so that the session's copy of the log has the traceback
        channel._outbox.put(failure)
    channel._outbox.close()
    logs.flush()
    os._exit(0)  # threads may still wait on pipes and devices
