"""Tells a process that the system wants it to end: by a signal, a logout or a shutdown."""

import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_WM_CLOSE, _WM_ENDSESSION = 0x0010, 0x0016
_FIRST_TO_SHUT_DOWN = 0x3FF
_LONGEST_CLEAN_UP_S = 30


def on_signals(handle: Callable[[int], None]) -> None:
    """In place of dying at once. A signal that is being ignored, as under nohup, stays so."""
    for name in _SIGNALS:
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, frame: handle(number))


def on_logout(handle: Callable[[], None], *, first: bool) -> None:
    """`handle` must make the process exit. With `first`, it is asked before other programs are.

    Windows announces a logout or a shutdown only to windows, so this makes a hidden one. Other
    systems send signals.
    """
    if sys.platform == "win32":
        threading.Thread(target=_watch_hidden_window, args=(handle, first), daemon=True).start()


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _MESSAGE = (wintypes.HWND, wintypes.UINT, wintypes.WPARAM, wintypes.LPARAM)
    _WindowProcedure = ctypes.WINFUNCTYPE(wintypes.LPARAM, *_MESSAGE)

    class _WindowClass(ctypes.Structure):
        _fields_ = (
            ("style", wintypes.UINT),
            ("procedure", _WindowProcedure),
            ("class_extra", ctypes.c_int),
            ("window_extra", ctypes.c_int),
            ("instance", wintypes.HINSTANCE),
            ("icon", wintypes.HANDLE),
            ("cursor", wintypes.HANDLE),
            ("background", wintypes.HANDLE),
            ("menu_name", wintypes.LPCWSTR),
            ("class_name", wintypes.LPCWSTR),
        )

    def _watch_hidden_window(handle: Callable[[], None], first: bool) -> None:
        user32 = ctypes.WinDLL("user32")
        user32.DefWindowProcW.argtypes = _MESSAGE
        user32.DefWindowProcW.restype = wintypes.LPARAM

        def receive(window: int, message: int, is_ending: int, details: int) -> Any:
            if message == _WM_CLOSE or (message == _WM_ENDSESSION and is_ending):
                handle()
                time.sleep(_LONGEST_CLEAN_UP_S)  # Windows may kill the process once this returns
                return 0
            return user32.DefWindowProcW(window, message, is_ending, details)

        if first:
            ctypes.WinDLL("kernel32").SetProcessShutdownParameters(_FIRST_TO_SHUT_DOWN, 0)
        window_class = _WindowClass(procedure=_WindowProcedure(receive), class_name="rigctl")
        user32.RegisterClassW(ctypes.byref(window_class))
        user32.CreateWindowExW(0, "rigctl", "rigctl", 0, 0, 0, 0, 0, None, None, None, None)
        waiting = wintypes.MSG()
        while user32.GetMessageW(ctypes.byref(waiting), None, 0, 0) > 0:
            user32.DispatchMessageW(ctypes.byref(waiting))
