"""The run's trials with their verdicts, its results in words, the notes and the day's log."""

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QLineEdit, QSplitter

from rigctl.errors import RigctlError
from rigctl.online.headlines import headlines

from ..state.app_state import AppState
from ..widgets.basic import Text, button, enable, row
from .base import Panel
from .tables import TrialTable


class RunPanel(Panel):
    title = "Run"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.trials = TrialTable(app_state, reviewing=False)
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
        self.app_state.view.review(False)

    def refresh(self) -> None:
        app_state, live = self.app_state, self.app_state.view.live
        if (
            live
            and app_state.view.stored
            and app_state.view.stored.path == live.path
            and not (app_state.recording or app_state.view.replay)
        ):
            live = app_state.view.stored
        self.trials.show_trials(live)
        if self.changed("results", live):
            self.results.say("\n".join(headlines(live.results.summary)) if live else "")
        if lines := app_state.messages.log[self._logged :]:
            self.log.appendPlainText("\n".join(lines))
        self._logged = len(app_state.messages.log)
        enable(app_state.run and not app_state.run.end, self.note)
        enable(
            app_state.recording and (app_state.view.trial is not None or app_state.view.reviewing),
            self.follow,
        )
        enable(app_state.ready and live and live.resumable, self.resume)

    def _follow(self) -> None:
        self.app_state.view.review(False)
        self.app_state.view.trial = None

    def _resume(self) -> None:
        if self.app_state.run:
            self.app_state.resume(self.app_state.run.path)

    def _take_note(self) -> None:
        if self.app_state.run and (text := self.note.text().strip()):
            try:
                self.app_state.run.note(text)
            except RigctlError as error:  # the text stays in its box
                self.app_state.messages.complain(str(error))
            else:
                self.app_state.messages.add_to_log(f"Note: {text}")
                self.note.clear()
