"""Locks that the system frees when their holder dies."""

import hashlib
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from rigctl.errors import RunError


def take(what: str, refusal: str) -> BaseFileLock:
    name = f"rigctl-{hashlib.sha256(what.encode()).hexdigest()[:16]}.lock"
    lock = FileLock(Path(tempfile.gettempdir()) / name, mode=0o666, thread_local=False)
    try:
        lock.acquire(timeout=0.2)
    except Timeout:
        raise RunError(refusal) from None
    return lock


def take_session(path: Path) -> BaseFileLock:
    return take(str(path.resolve()), f"{path} is being recorded by another rigctl.")


def is_being_recorded(path: Path) -> bool:
    try:
        take_session(path).release()
    except RunError:
        return True
    return False
