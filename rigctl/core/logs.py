"""Each process's log file. Logging never raises or waits for the disk, so acquisition may log."""

import atexit
import itertools
import logging
import os
import queue
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from logging.handlers import QueueHandler, QueueListener, RotatingFileHandler
from pathlib import Path

import platformdirs

from rigctl.errors import RigctlError, explain

FOLDER_VARIABLE, TRAFFIC_VARIABLE = "RIGCTL_LOGS", "RIGCTL_LOG_TRAFFIC"
WORKER_FILE_VARIABLE = "RIGCTL_WORKER_LOG"
"""How a worker learns the file that its supervisor chose for it."""

_FILE_BYTES, _OLDER_PARTS = 4 << 20, 2
_FILES_KEPT = 200
_FILE_PATTERN = "rigctl_*.log*"
_RECORD_START = re.compile(r"^(?=\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} )", re.MULTILINE)

log = logging.getLogger("rigctl.file")
"""Goes to this process's log file alone, and never to a user's console or notebook."""
log.propagate = False
log.setLevel(logging.INFO)
log.addHandler(logging.NullHandler())

_file_numbers = itertools.count()


class _QuietFileHandler(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full or locked disk costs only the log."""


class _OpenLog:
    """A thread does the writing."""

    def __init__(self, path: Path, role: str) -> None:
        self.path = path
        self._records: queue.Queue[logging.LogRecord] = queue.Queue()
        file = _QuietFileHandler(
            path, "a", _FILE_BYTES, _OLDER_PARTS, "utf-8", delay=True, errors="backslashreplace"
        )
        file.setFormatter(logging.Formatter(f"%(asctime)s {role} %(levelname)s %(message)s"))
        QueueListener(self._records, file).start()
        log.addHandler(QueueHandler(self._records))
        atexit.register(self.flush)

    def flush(self) -> None:
        deadline = time.monotonic() + 1
        while self._records.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.001)


_open_log: _OpenLog | None = None


def folder() -> Path:
    chosen = os.environ.get(FOLDER_VARIABLE)
    return Path(chosen or platformdirs.user_log_path("rigctl", appauthor=False)).absolute()


def new_file(role: str) -> Path:
    """No two processes share a file, because Windows cannot rotate one that is open."""
    when = f"{datetime.now():%Y-%m-%d_%H%M%S}"
    return folder() / f"rigctl_{when}_{os.getpid()}-{next(_file_numbers)}_{role}.log"


def start(role: str = "supervisor", path: Path | None = None) -> Path:
    """Give this process its log file, unless it has one, and say where that is."""
    global _open_log
    if _open_log is None:
        _open_log = _OpenLog(path or new_file(role), role)
        with suppress(OSError):
            _open_log.path.parent.mkdir(parents=True, exist_ok=True)
        if path is None:
            _delete_oldest()
    return _open_log.path


def flush() -> None:
    if _open_log:
        _open_log.flush()


def wants_traffic() -> bool:
    return os.environ.get(TRAFFIC_VARIABLE, "0") not in ("", "0")


def explain_and_log(error: BaseException) -> str:
    """The message for the user. If rigctl did not word the error, it names the log file."""
    path, message = start(), explain(error)
    log.error(message, exc_info=error)
    if isinstance(error, RigctlError | OSError):
        return message
    return f"{message}\nThe traceback is in {path}."


@contextmanager
def timed(what: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    log.info("%s took %.1f ms", what, 1000 * (time.perf_counter() - began))


def files() -> list[Path]:
    """The oldest first."""
    modified = {}
    for path in folder().glob(_FILE_PATTERN):
        with suppress(OSError):  # another process may have just deleted it
            modified[path] = path.stat().st_mtime
    return sorted(modified, key=modified.__getitem__)


def merged(paths: Iterable[Path], since: datetime) -> str:
    """The records of several logs from a local time on, in the order of their times."""
    flush()
    records: list[str] = []
    for path in paths:
        for part in sorted(path.parent.glob(f"{path.name}*"), reverse=True):
            with suppress(OSError):
                records += _RECORD_START.split(part.read_text("utf-8", errors="replace"))
    first = f"{since:%Y-%m-%d %H:%M:%S,%f}"[:-3]
    recent = [record for record in records if record >= first]
    return "".join(sorted(recent, key=lambda record: record[: len(first)]))


def _delete_oldest() -> None:
    for path in files()[:-_FILES_KEPT]:
        with suppress(OSError):
            path.unlink()
