"""Which session and trial the panels show: the run, a stored session, or its replay."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PyQt5.QtCore import QObject, pyqtSignal

from rigctl.engine.supervisor.run import Run
from rigctl.model.events import TrialRecord
from rigctl.model.results import Results
from rigctl.storage.session import Session

from ..tasks.queues import TaskQueues
from . import reading
from .reading import SessionView
from .replay import Replay
from .user_messages import UserMessages


class ViewState(QObject):
    opened_for_review = pyqtSignal()

    def __init__(
        self, tasks: TaskQueues, messages: UserMessages, is_recording: Callable[[], bool]
    ) -> None:
        super().__init__()
        self._tasks, self._messages, self._is_recording = tasks, messages, is_recording
        self.live: SessionView | None = None
        """Of the latest run, or of the replay."""
        self.stored: SessionView | None = None
        self.replay: Replay | None = None
        self.reviewing = False
        self.trial: int | None = None
        """The one that the user has chosen in a table."""
        self._earlier: list[TrialRecord] = []
        """The trials of the segments before the live one."""

    @property
    def shown(self) -> SessionView | None:
        if self.live and (self.replay or not self.reviewing):
            return self.live
        return self.stored

    @property
    def trial_in_view(self) -> int | None:
        return self.trial_in(self.shown)

    def chosen_in(self, shown: SessionView | None) -> int | None:
        """The trial that the user has chosen in its table."""
        if shown is None or shown is not self.shown or self.trial is None:
            return None
        return self.trial if self.trial < len(shown.trials) else None

    def trial_in(self, shown: SessionView | None) -> int | None:
        """The chosen trial, or else the last that was completed, or else the last."""
        if (chosen := self.chosen_in(shown)) is not None or not (shown and shown.trials):
            return chosen
        done = (trial for trial in reversed(shown.trials) if trial.status == "completed")
        return next(done, shown.trials[-1]).index

    def review(self, on: bool) -> None:
        """Whether the panels show the stored session, or the run."""
        if not (self.live and self.stored and self.live.path != self.stored.path):
            on = on or not self._is_recording()  # the same session, which is better when stored
        elif on != self.reviewing:
            self.trial = None
        self.reviewing = on

    def open(self, path: Path, front: bool = True) -> None:
        def opened(shown: SessionView) -> None:
            if not self.stored or self.stored.path != path:
                self.trial = None
            self.stored, self.reviewing = shown, front or not self._is_recording()
            if front:
                self.opened_for_review.emit()

        self._tasks.reader.do(reading.overview, path, then=opened, topic="open", title="Opening...")

    def edit(
        self, title: str, function: Callable[..., Session], *args: Any, **options: Any
    ) -> None:
        """Amend the session under review, by one of rigctl's functions. Its results follow."""
        if shown := self.stored:
            self._messages.problem = ""
            self._tasks.slow.do(
                reading.amend,
                function,
                (shown.path, *args),
                options,
                then=lambda _: self._reopen(shown.path),
                title=title,
            )

    def start_replay(self, speed: float) -> None:
        if not self.stored:
            return
        self.replay = Replay(self.stored, speed)
        self.live = replace(self.stored, origin="Replay", results=Results(), trials=[])
        self.trial, self._messages.problem, self._earlier = None, "", []

        def ended(problem: str | None) -> None:
            self.replay = self.live = None
            self._messages.problem = problem or self._messages.problem

        self._tasks.replay.do(self.replay.play, then=ended, failed=ended)

    def begin_run(self, so_far: SessionView) -> None:
        self.live, self._earlier = so_far, so_far.trials
        self.trial, self.reviewing = None, False

    def follow(self, run: Run) -> None:
        """Take the latest trials and results of the run, or of the replay."""
        live = self.live
        assert live
        if self.replay:  # whose segments each have a run
            self._earlier = live.trials[: run.trials[0].index] if run.trials else live.trials
        n_trials = len(self._earlier) + len(run.trials)
        if live.results is not run.results or len(live.trials) < n_trials:
            self.live = replace(live, results=run.results, trials=self._earlier + run.trials)

    def _reopen(self, path: Path) -> None:
        if self.stored and self.stored.path == path:
            self.open(path, front=False)
