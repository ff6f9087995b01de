"""Keeps Ctrl-C from cutting a step short."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect after the block, unless the block is cleaning up after an earlier one."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, frame: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if pressed and not isinstance(sys.exception(), KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
