"""A stored session: its trials, exclusions, replay, report and export."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QLineEdit, QProgressBar, QSplitter

from rigctl.api.sessions import exclude
from rigctl.online.headlines import headlines
from rigctl.storage.drafts import remove_abandoned, unused_path

from ..state import reading
from ..state.app_state import AppState
from ..widgets.basic import Choice, Label, Line, Text, button, enable, pick, reveal, row
from .base import Panel
from .start import open_session
from .tables import TrialTable

_SPEEDS = {f"{x:g} x": float(x) for x in (0.25, 0.5, 1, 2, 5, 10)} | {"Fastest": math.inf}
_FORMATS = {"NWB": ("nwb", ".nwb"), "MATLAB": ("mat", ".mat"), "CSV": ("csv", "-csv")}


class Review(Panel):
    title = "Review"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.name, self.facts = Line(style="font: bold"), Label()
        self.open = button("Open...", lambda: open_session(self, app_state))
        self.trials, self.results = TrialTable(app_state, reviewing=True), Text("Results and notes")
        self.reason = QLineEdit()
        self.reason.setPlaceholderText("Why leave the chosen trial out?")
        self.exclude = button("Exclude", self._exclude, "The data stays, and the results follow.")
        self.speed, self.format = Choice(_SPEEDS, 6), Choice(_FORMATS, 6)
        self.speed.setCurrentText("1 x")
        self.replay = button("Replay", self._replay, "Through the live analysis. Nothing is kept.")
        self.resume = button("Resume", self._resume, "Run the trials that are still missing.")
        self.report = button("Report...", self._report, "Figures, tables and report.html.")
        self.export = button("Export...", self._export)
        self.progress = QProgressBar()
        self.cancel = button("Cancel", self.drop_work)
        self.show_made = button("Open it", lambda: reveal(self.made))
        split = QSplitter(Qt.Orientation.Vertical)
        split.addWidget(self.trials)
        split.addWidget(self.results)
        split.setSizes([280, 100])
        self.stack(
            row(self.name, self.open, grow=self.name),
            self.facts,
            split,
            row(self.reason, self.exclude),
            row(self.replay, self.speed, None, self.resume),
            row(self.report, None, self.format, self.export),
            row(self.progress, self.cancel, self.show_made),
            grow=split,
        )
        self.made: Path | None = None
        self._making: Path | None = None
        self.reason.returnPressed.connect(self.exclude.click)
        self.speed.currentTextChanged.connect(self._change_speed)

    def came_up(self) -> None:
        self.app_state.view.review(True)

    def refresh(self) -> None:
        app_state, shown = self.app_state, self.app_state.view.stored
        self.trials.show_trials(shown)
        if self.changed("session", shown):
            self.name.setText(shown.path.name if shown else "No session is open.")
            self.facts.say(shown.facts if shown else "")
            lines = headlines(shown.results.summary) + shown.notes if shown else []
            self.results.say("\n".join(lines))
        free = shown and app_state.tasks.slow.idle
        chosen = app_state.view.chosen_in(shown)
        status = shown.trials[chosen].status if shown and chosen is not None else None
        self.exclude.setText("Take back in" if status == "excluded" else "Exclude")
        enable(free and status in ("completed", "excluded"), self.exclude)
        enable(free, self.report, self.export)
        self.replay.setText("End the replay" if app_state.view.replay else "Replay")
        enable(
            app_state.view.replay
            or (shown and not (app_state.recording or app_state.tasks.rig.doing)),
            self.replay,
        )
        enable(free and shown and shown.resumable and app_state.ready, self.resume)
        self._show_progress()

    def make(self, title: str, work: Callable[..., Path], out: Path, *args: Any) -> None:
        """`work(session, out, *args)` writes something new."""

        def done(made: Path | None, problem: str = "") -> None:
            self._making, self.made = None, made
            self.app_state.messages.complain(problem)
            self.app_state.messages.news = f"Wrote {made}" if made else ""

        if shown := self.app_state.view.stored:
            self._making, self.made = out, None
            options = {"then": done, "failed": partial(done, None), "reports": True}
            self.app_state.tasks.slow.do(work, shown.path, out, *args, title=title, **options)

    def _show_progress(self) -> None:
        slow = self.app_state.tasks.slow
        what, share = slow.doing, None
        if slow.doing and slow.progress:
            what, share = slow.progress.what, slow.progress.share
        # Without a share, the bar only shows that something is going on.
        self.progress.setRange(0, 0 if what and share is None else 100)
        self.progress.setValue(round(100 * (share or 0)) if what else 100 * bool(self.made))
        text = what or (f"Wrote {self.made.name}" if self.made else "")
        self.progress.setFormat(text.replace("%", "%\u200b"))
        enable(self._making, self.cancel)
        enable(self.made, self.show_made)

    def _exclude(self) -> None:
        app_state = self.app_state
        if (shown := app_state.view.stored) and app_state.view.trial is not None:
            back = shown.trials[app_state.view.trial].status == "excluded"
            reason = None if back else self.reason.text()
            app_state.view.edit("Analysing again...", exclude, app_state.view.trial, reason)

    def _replay(self) -> None:
        if self.app_state.view.replay:
            self.app_state.view.replay.stopped = True
        else:
            self.app_state.view.start_replay(_SPEEDS[self.speed.currentText()])

    def _change_speed(self, text: str) -> None:
        if replay := self.app_state.view.replay:
            replay.set_speed(_SPEEDS[text])

    def _resume(self) -> None:
        if self.app_state.view.stored:
            self.app_state.resume(self.app_state.view.stored.path)

    def _report(self) -> None:
        self._ask("-report", partial(self.make, "Making the report...", reading.report))

    def _export(self) -> None:
        to, ending = _FORMATS[self.format.currentText()]
        self._ask(ending, lambda out: self.make("Exporting...", reading.export, out, to))

    def _ask(self, ending: str, then: Callable[[Path], None]) -> None:
        if shown := self.app_state.view.stored:
            free = unused_path(shown.path, ending)
            pick(self, "Where to write it", free, then, new=True)

    def drop_work(self) -> None:
        if out := self._making:
            self._making = None
            self.app_state.tasks.slow.cancel(lambda: remove_abandoned(out))
