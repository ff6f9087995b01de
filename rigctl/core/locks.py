"""Locks that hold for all users of the computer. The system frees them if their holder dies."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from rigctl.errors import RunError


def shared_folder() -> Path:
    """The same for every user, and open to all, which a temporary folder is not."""
    if sys.platform == "win32":
        folder = Path(os.environ.get("PUBLIC", "C:/Users/Public")) / "rigctl"
    else:
        folder = Path("/var/tmp/rigctl")
    with suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o777)
    return folder


def shared_file(what: str, suffix: str) -> Path:
    name = hashlib.sha256(os.fsencode(what)).hexdigest()[:16]
    return shared_folder() / f"{name}{suffix}"


def take(what: str, refusal: str) -> BaseFileLock:
    lock = FileLock(shared_file(what, ".lock"), mode=0o666, thread_local=False)
    try:
        lock.acquire(timeout=0.2)
    except Timeout:
        raise RunError(refusal) from None
    return lock


@contextmanager
def holding_session(path: Path) -> Iterator[None]:
    """The lock goes by the folder itself and not by its name, so it holds through a rename."""
    folder = path.stat()
    what = f"session {folder.st_dev} {folder.st_ino}" if folder.st_ino else str(path.resolve())
    lock = take(what, f"{path} is being recorded or edited by another rigctl.")
    try:
        yield
    finally:
        lock.release()


def is_being_recorded(path: Path) -> bool:
    try:
        with holding_session(path):
            return False
    except RunError:
        return True
