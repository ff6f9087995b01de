"""The run's trials with their verdicts, its results in words, the notes and the day's log."""

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QLineEdit, QSplitter

from rigctl.errors import RigctlError
from rigctl.model.results import headlines

from .desk import Desk
from .panel import Panel
from .tables import TrialTable
from .widgets import Text, button, enable, row


class RunPanel(Panel):
    title = "Run"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.trials = TrialTable(desk, reviewing=False)
        self.results, self.log = Text("Results appear here during a run."), Text("Log")
        self.note = QLineEdit()
        self.note.setPlaceholderText("Type a note, and press Enter")
        self.note.returnPressed.connect(self._take_note)
        self.follow = button("Follow the latest trial", self._follow)
        self.resume = button("Resume", self._resume, "Run the trials that are still missing.")
        split = QSplitter(Qt.Orientation.Vertical)
        for widget in (self.trials, self.results, self.log):
            split.addWidget(widget)
        split.setSizes([280, 110, 110])
        self.stack(row(self.follow, None, self.resume), split, self.note, grow=split)
        self._logged = 0

    def came_up(self) -> None:
        self.desk.review(False)

    def refresh(self) -> None:
        desk, live = self.desk, self.desk.live
        if (
            live
            and desk.stored
            and desk.stored.path == live.path
            and not (desk.recording or desk.replay)
        ):
            live = desk.stored
        self.trials.show_trials(live)
        if self.changed("results", live):
            self.results.say("\n".join(headlines(live.results.summary)) if live else "")
        if lines := desk.log[self._logged :]:
            self.log.appendPlainText("\n".join(lines))
        self._logged = len(desk.log)
        enable(desk.run and not desk.run.end, self.note)
        enable(desk.recording and (desk.trial is not None or desk.reviewing), self.follow)
        enable(desk.ready and live and live.resumable, self.resume)

    def _follow(self) -> None:
        self.desk.review(False)
        self.desk.trial = None

    def _resume(self) -> None:
        if self.desk.run:
            self.desk.resume(self.desk.run.path)

    def _take_note(self) -> None:
        if self.desk.run and (text := self.note.text().strip()):
            try:
                self.desk.run.note(text)
            except RigctlError as error:  # the text stays in its box
                self.desk.complain(str(error))
            else:
                self.desk.record(f"Note: {text}")
                self.note.clear()
