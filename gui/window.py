"""The main window: connect, watch the scope, start and stop."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from PyQt5.QtCore import Qt, QTimer
from PyQt5.QtGui import QCloseEvent, QKeySequence
from PyQt5.QtWidgets import (
    QFileDialog,
    QLabel,
    QMessageBox,
    QPlainTextEdit,
    QShortcut,
    QVBoxLayout,
    QWidget,
)

from rigctl.config.files import load_rig
from rigctl.engine.connection import State
from rigctl.engine.engine import Engine
from rigctl.engine.run import Run
from rigctl.errors import RunError, explain
from rigctl.model.results import headlines

from .controls import Controls
from .run_bar import RunBar
from .scope import Scope

_REFRESH_MS = 40


class Window(QWidget):
    def __init__(self, rig: Path | None = None, sim: bool = False) -> None:
        super().__init__()
        self.engine: Engine | None = None
        self.run: Run | None = None
        self.controls, self.scope = Controls(), Scope()
        self.banner, self.alarm = _label("#E69F00", "black"), _label("#b3261e", "white")
        self.banner.setText("SIMULATED: no hardware is driven, and the data is not from an animal.")
        self.run_bar, self.results = RunBar(), QPlainTextEdit()
        self.results.setReadOnly(True)
        self.results.setFixedHeight(96)
        layout = QVBoxLayout(self)
        for widget in (
            self.banner,
            self.controls,
            self.alarm,
            self.scope,
            self.run_bar,
            self.results,
        ):
            layout.addWidget(widget, stretch=int(widget is self.scope))
        self.setWindowTitle("rigctl")
        self.resize(1200, 700)

        # Whatever may take time runs here, so that the window and its stop button never freeze.
        self._worker = ThreadPoolExecutor(1)
        self._task: tuple[Future[Any], Callable[[Any], None], str] | None = None
        self._alarms_shown = 0
        self._stop_wanted = self._quitting = False
        self.controls.connect_button.clicked.connect(self._toggle_connection)
        self.controls.start_button.clicked.connect(lambda: self._start(self.controls.new_session()))
        self.controls.resume_button.clicked.connect(self._resume)
        self.controls.stop_button.clicked.connect(self.stop)
        escape = QShortcut(QKeySequence(Qt.Key.Key_Escape), self)
        escape.setContext(Qt.ShortcutContext.ApplicationShortcut)
        escape.activated.connect(self.stop)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._refresh)
        self._timer.start(_REFRESH_MS)
        if rig:
            self.controls.choose(self.controls.rig, rig)
            self.controls.simulate.setChecked(sim)
            self._toggle_connection()
        self._refresh()

    def stop(self) -> None:
        self._stop_wanted = True  # a protocol that is still being checked must not start
        if self.engine:
            self.engine.stop(wait=False)

    def quit(self) -> None:
        """Close without asking."""
        self._quitting = True
        self.close()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event
        if self._recording and not self._quitting:
            answer = QMessageBox.question(self, "rigctl", "Stop the recording, and close?")
            if answer != QMessageBox.StandardButton.Yes:
                event.ignore()
                return
        self._timer.stop()
        self.stop()
        self._worker.shutdown()
        self._finish_task()
        if engine := self.engine:
            self.engine = None
            try:
                engine.close()
            except RunError as error:
                QMessageBox.critical(self, "rigctl", str(error))

    @property
    def _recording(self) -> bool:
        return bool(self.run and not self.run.done)

    def _do(self, what: str, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self.alarm.clear()
        self._task = self._worker.submit(work), then, what
        self._refresh()

    def _toggle_connection(self) -> None:
        if engine := self.engine:
            self._connected(None)
            self._do("Disconnecting...", engine.close, lambda _: None)
        else:
            path, sim = self.controls.rig.currentData(), self.controls.simulate.isChecked()
            self._do("Connecting...", lambda: Engine(load_rig(path), sim=sim), self._connected)

    def _connected(self, engine: Engine | None) -> None:
        self.engine = engine
        self.scope.show_rig(engine)

    def _start(self, out: Path, *, resume: bool = False) -> None:
        engine, self._stop_wanted = self.engine, False
        assert engine
        start = partial(engine.start, self.controls.protocol.currentData(), out, resume=resume)
        self._do("Checking the protocol...", start, self._started)

    def _resume(self) -> None:
        near = str(self.run.path) if self.run else self.controls.folder.text()
        if name := QFileDialog.getExistingDirectory(self, "The session to resume", near):
            self._start(Path(name), resume=True)

    def _started(self, run: Run) -> None:
        self.run, self._alarms_shown = run, 0
        if self._stop_wanted:
            run.stop()

    def _finish_task(self) -> None:
        if self._task and self._task[0].done():
            (future, then, _), self._task = self._task, None
            if error := future.exception():
                self.alarm.setText(explain(error))
            else:
                then(future.result())

    def _refresh(self) -> None:
        self._finish_task()
        engine = self.engine
        if engine and engine.state == State.FAULT:
            self.alarm.setText(f"{engine.fault}\nDisconnect, and connect again.")
        elif engine:
            with suppress(RunError):  # a fault just now; the next refresh shows it
                self.scope.refresh(engine)
        self._show_run()
        self.controls.enable(
            connected=bool(engine), recording=self._recording, busy=bool(self._task)
        )
        self.banner.setVisible(self.controls.simulate.isChecked())
        self.alarm.setVisible(bool(self.alarm.text()))

    def _show_run(self) -> None:
        run, lines = self.run, []
        idle = "Streaming" if self.engine else "Not connected"
        self.run_bar.show_run(run, idle, self._task[2] if self._task else None)
        if run:
            lines = [f"{'Saved in' if run.done else 'Recording to'} {run.path}"]
            lines += headlines(run.results.summary)
            if len(run.alarms) > self._alarms_shown:
                self._alarms_shown = len(run.alarms)
                self.alarm.setText(run.alarms[-1])
        if (text := "\n".join(lines)) != self.results.toPlainText():
            bar = self.results.verticalScrollBar()
            assert bar
            position = bar.value()
            self.results.setPlainText(text)
            bar.setValue(position)


def _label(background: str, colour: str) -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setStyleSheet(f"background: {background}; color: {colour}; font: bold; padding: 4px")
    return label
