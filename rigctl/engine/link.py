"""Worker processes, and the messages between them and their supervisor.

Messages are pickled over the worker's standard input and output, so the end of the pipe tells
either side that the other has died.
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
from typing import IO, Any

from rigctl.errors import RigctlError, RunError, explain

from . import termination

_spawned: "weakref.WeakSet[subprocess.Popen[bytes]]" = weakref.WeakSet()


def spawn(module: str) -> "subprocess.Popen[bytes]":
    """Start `python -m module` where Ctrl-C does not reach it, and a lab's files shadow nothing."""
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | one_thread,
        start_new_session=True,
        creationflags=flags,
    )
    _spawned.add(process)
    return process


def _let_go_of_workers() -> None:
    """In a forked child. While it holds a worker's pipe, that cannot see its supervisor die."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        for process in _spawned:
            if process.stdin and not process.stdin.closed:
                os.dup2(nowhere.fileno(), process.stdin.fileno())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_of_workers)


def _messages(pipe: IO[bytes]) -> Iterator[Any]:
    with contextlib.suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


class _Outbox:
    """Sends from a thread, so that a frozen receiver blocks nobody."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._send, args=(pipe,), daemon=True)
        self._thread.start()

    def put(self, *message: Any) -> None:
        self._queue.put(pickle.dumps(message))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(2)

    def _send(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            while data := self._queue.get():
                pipe.write(data)
                pipe.flush()


class Worker:
    """The supervisor's end. `listener(worker, name, *args)` runs in a thread of its own."""

    def __init__(self, module: str, title: str, listener: Callable[..., None]) -> None:
        self.title = title
        self.process = spawn(module)
        self.failure: str | None = None
        """Why it stopped, if it could say."""
        assert self.process.stdin
        self._outbox = _Outbox(self.process.stdin)
        self._numbers = itertools.count(1)
        self._replies: dict[int, Future[Any]] = {}
        self._lock, self._gone = threading.Lock(), False
        self._reader = threading.Thread(target=self._listen, args=(listener,), daemon=True)
        self._reader.start()

    def tell(self, name: str, *args: Any) -> None:
        self._outbox.put(0, name, args)

    def ask(self, name: str, *args: Any) -> Future[Any]:
        reply: Future[Any] = Future()
        with self._lock:
            if self._gone:
                reply.set_exception(RunError(self.why_gone()))
            else:
                self._replies[number := next(self._numbers)] = reply
                self._outbox.put(number, name, args)
        return reply

    def why_gone(self) -> str:
        return self.failure or f"The {self.title} process ended unexpectedly."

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

    def _listen(self, listener: Callable[..., None]) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            try:
                for message in _messages(pipe):
                    self._take(listener, *message)
            except Exception as error:  # as from a message that names a class that we lack
                self.failure = f"The {self.title} process was not understood. {explain(error)}"
                self.kill()
        self.process.wait()
        with self._lock:
            self._gone = True
        while self._replies:
            self._replies.popitem()[1].set_exception(RunError(self.why_gone()))
        listener(self, "gone")

    def _take(self, listener: Callable[..., None], name: str, *args: Any) -> None:
        if name == "reply":
            number, error, value = args
            reply = self._replies.pop(number)
            reply.set_exception(error) if error else reply.set_result(value)
        elif name == "failed":
            self.failure = args[0]
        else:
            listener(self, name, *args)


def result(reply: Future[Any], timeout_s: float = math.inf) -> Any:
    """Waits in short steps, because Windows delivers Ctrl-C only between them."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with contextlib.suppress(TimeoutError):
            return reply.result(0.1)
    raise TimeoutError


class Supervisor:
    """The worker's end."""

    def __init__(self) -> None:
        self._outbox = _Outbox(os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)  # so that a driver's print cannot corrupt a message
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.gone = False
        pipe = os.fdopen(os.dup(0), "rb")
        # On Windows, loading some libraries hangs while a thread is reading standard input.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=self._listen, args=(pipe,), daemon=True).start()

    def tell(self, name: str, *args: Any) -> None:
        self._outbox.put(name, *args)

    def dismiss(self) -> None:
        """Go on as if the supervisor had gone. Any thread or signal handler may call this."""
        self._inbox.put(None)

    def obey(self, target: object, wait_s: float = 0) -> None:
        """Call `target.on_<name>` for each waiting message, after waiting for the first."""
        while not self.gone:
            try:
                message = self._inbox.get(wait_s > 0, wait_s or None)
            except queue.Empty:
                return
            if message is None:
                self.gone = True
                return
            number, name, args = message
            wait_s = 0
            try:
                value = getattr(target, f"on_{name}")(*args)
            except RigctlError as error:
                if not number:
                    raise
                self.tell("reply", number, type(error)(str(error)), None)
            else:
                if number:
                    self.tell("reply", number, None, value)

    def _listen(self, pipe: IO[bytes]) -> None:
        for message in _messages(pipe):
            self._inbox.put(message)
        self._inbox.put(None)


def serve(work: Callable[[Supervisor], None]) -> None:
    """A worker's main function."""
    # A logout signals every process at once. A worker still ends only when its supervisor has.
    termination.on_signals(lambda number: None)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    supervisor = Supervisor()
    try:
        work(supervisor)
    except SystemExit:
        pass
    except Exception as error:
        supervisor.tell("failed", explain(error))
    supervisor._outbox.close()
    os._exit(0)  # threads may still wait on pipes and devices
