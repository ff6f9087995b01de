"""Starts the window."""

import gc
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QApplication

from rigctl.core import termination
from rigctl.devices.wire import parse_speed
from rigctl.errors import InputError, explain

from .state.rig_state import SimulationOptions
from .widgets.theme import darken
from .window import Window


def application() -> QApplication:
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_EnableHighDpiScaling)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_UseHighDpiPixmaps)
    # Otherwise 150% becomes 200%, and the window no longer fits a laptop.
    QApplication.setHighDpiScaleFactorRoundingPolicy(
        Qt.HighDpiScaleFactorRoundingPolicy.PassThrough
    )
    darken(app := QApplication(["rigctl"]))
    # Each of Qt's calls into Python waits this long for a busy thread.
    sys.setswitchinterval(0.0002)
    return app


def main(
    rig: Path | None = None,
    sim: bool = False,
    session: Path | None = None,
    speed: float | str = 1.0,
    faults: Sequence[str] = (),
) -> None:
    if (parse_speed(speed) != 1 or faults) and rig and not sim:
        raise InputError("--speed and --fault need --sim: a real rig runs in real time.")
    app = application()
    window = Window(simulation=SimulationOptions(speed, faults))

    def survive(kind: type, error: BaseException, trace: TracebackType | None) -> None:
        """Report an uncaught error.

        PyQt would abort, so a flaw in a plot would end the recording.
        """
        text = f"A panel failed; any recording goes on. {explain(error)}"
        if text != window.app_state.messages.problem:
            traceback.print_exception(error)
            window.app_state.messages.complain(text)

    sys.excepthook = survive
    signal.signal(signal.SIGINT, lambda *_: window.quit())
    termination.on_signals(lambda number: window.quit())
    window.show()
    if rig:
        window.app_state.rig.connect_to(rig, sim)
    if session:
        window.app_state.view.open(session)
    gc.freeze()  # a full collection would hold up the display
    app.exec()
