"""Replacing a file so that even a power cut leaves the old one, or the whole new one."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

_PAUSES_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        patiently(draft.replace, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def patiently(step: Callable[..., Result], *args: Any) -> Result:
    """Try for 2 s, since Windows refuses to replace or open a file that another process holds."""
    for pause_s in _PAUSES_S:
        try:
            return step(*args)
        except PermissionError:
            time.sleep(pause_s)
    return step(*args)
