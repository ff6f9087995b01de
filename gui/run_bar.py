"""The progress of a run, and the buttons that steer it."""

from contextlib import suppress

from PyQt5.QtWidgets import QHBoxLayout, QLineEdit, QProgressBar, QPushButton, QWidget

from rigctl.engine.run import Run
from rigctl.errors import RunError


class RunBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._run: Run | None = None
        self.progress, self.note = QProgressBar(), QLineEdit()
        self.progress.setRange(0, 1000)
        self.note.setPlaceholderText("Type a note, and press Enter")
        self.pause, self.skip, self.redo = map(QPushButton, ("Pause", "Skip", "Redo"))
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.progress, 2)
        for button in (self.pause, self.skip, self.redo):
            layout.addWidget(button)
        layout.addWidget(self.note, 1)
        self.pause.clicked.connect(self._toggle_pause)
        self.skip.clicked.connect(lambda: self._run.skip() if self._run else None)
        self.redo.clicked.connect(lambda: self._run.redo() if self._run else None)
        self.note.returnPressed.connect(self._take_note)

    def show_run(self, run: Run | None, otherwise: str, busy: str | None) -> None:
        self._run = run
        status, share = otherwise, 0.0
        if run:
            status = f"{run.n_settled} of {run.n_planned} trials, {run.elapsed_s:.0f} s"
            share = run.progress
            if run.done and run.end:
                status = f"{run.end.reason.capitalize()}: {status}"
            elif run.paused or run.condition:
                status += ", paused" if run.paused else f", {run.condition}"
        # A zero-width space keeps Qt from reading "%p" in a condition's name as a placeholder.
        self.progress.setFormat((busy or status).replace("%", "%\u200b"))
        self.progress.setValue(round(1000 * share))
        self.pause.setText("Continue" if run and run.paused and not run.end else "Pause")
        for widget in (self.pause, self.skip, self.redo, self.note):
            widget.setEnabled(bool(run and not run.end))

    def _toggle_pause(self) -> None:
        if run := self._run:
            run.unpause() if run.paused else run.pause()

    def _take_note(self) -> None:
        if self._run and self.note.text().strip():
            with suppress(RunError):  # it has just ended; the text stays in the box
                self._run.note(self.note.text())
                self.note.clear()
