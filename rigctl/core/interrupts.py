"""Ctrl-C: it stops every connected rig, and never cuts a clean-up short."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_stops: list[Callable[[], None]] = []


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


@contextmanager
def stopping_on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C calls `stop`, whatever the program is doing, and then has its usual effect."""
    _stops.append(stop)
    _install_handler()
    # A notebook's kernel resets the handler before each cell, and survives a cell's sys.exit.
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        shell.events.register("pre_run_cell", _install_handler)
        shell.events.register("post_run_cell", _after_cell)
    try:
        yield
    finally:
        _stops.remove(stop)


class _Handler:
    def __init__(self, previous: Callable[[int, FrameType | None], Any]) -> None:
        self._previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        _stop_all()
        self._previous(number, frame)


def _install_handler(cell: object = None) -> None:
    if not _stops or threading.current_thread() is not threading.main_thread():
        return
    previous = signal.getsignal(signal.SIGINT)
    if callable(previous) and not isinstance(previous, _Handler):
        signal.signal(signal.SIGINT, _Handler(previous))


def _after_cell(outcome: Any) -> None:
    if outcome and isinstance(outcome.error_in_exec, KeyboardInterrupt | SystemExit):
        _stop_all()


def _stop_all() -> None:
    for stop in _stops.copy():
        stop()
