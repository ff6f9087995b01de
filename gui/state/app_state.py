"""The state behind the window. Panels read it as they refresh, and act through it.

Its parts hold the rig, the session in view and the messages. What is here starts and follows runs.
"""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from PyQt5.QtCore import QObject, pyqtSignal

from rigctl.config import files
from rigctl.delivery.plan import Plan
from rigctl.engine.rings import Rings
from rigctl.engine.supervisor import job, recent
from rigctl.engine.supervisor.engine import Engine
from rigctl.engine.supervisor.run import Run
from rigctl.errors import InputError
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.drafts import unused_path
from rigctl.storage.session import read_about

from ..tasks.queues import TaskQueues
from . import reading
from .preferences import Preferences
from .protocol_file import ProtocolDraft
from .reading import SessionView
from .rig_state import RigState, SimulationOptions
from .user_messages import UserMessages
from .view_state import ViewState


class AppState(QObject):
    wanted = pyqtSignal(str)
    """The title of a panel that should come to the front."""

    def __init__(self, preferences: Preferences, simulation: SimulationOptions) -> None:
        super().__init__()
        self.preferences = preferences
        self.messages = UserMessages()
        self.tasks = TaskQueues(self.messages.complain)
        self.rig = RigState(preferences, simulation, self.tasks, self.messages)
        self.view = ViewState(self.tasks, self.messages, lambda: self.recording)
        self.draft: ProtocolDraft | None = None
        self.overrides: dict[str, Any] = {}
        """Analysis settings that were dragged. They hold for each protocol, until disconnecting."""
        self.plan: Plan | None = None
        self.seed = job.choose_seed(simulation.seed)
        self.subject: dict[str, Any] = {}
        self.folder = Path.cwd()
        self.run: Run | None = None
        self.n_settled_before = self.n_stops = 0
        self._end_was_announced = False
        self.rig.connected.connect(self._rig_connected)
        self.rig.disconnected.connect(lambda: self.overrides.clear())
        self.view.opened_for_review.connect(lambda: self.wanted.emit("Review"))

    @property
    def rings(self) -> Rings | None:
        if replay := self.view.replay:
            return replay.run.rings if replay.run else None
        return self.rig.streaming.rings if self.rig.streaming else None

    @property
    def recording(self) -> bool:
        return bool(self.run and not self.run.done)

    @property
    def unsaved(self) -> bool:
        return bool(self.draft and self.draft.keys != self.draft.saved)

    @property
    def by_hand(self) -> bool:
        """Whether manual commands can be given."""
        runs_protocol = self.recording and self.run and self.run.n_planned
        is_busy = self.tasks.rig.doing or self.view.replay or runs_protocol
        return bool(self.rig.streaming and not is_busy)

    @property
    def ready(self) -> bool:
        """Whether a recording can start."""
        return self.by_hand and not self.recording

    @property
    def analysis(self) -> AnalysisSettings:
        """The form's settings or, while those are not valid, the defaults."""
        keys = self.draft.keys.get("analysis", {}) if self.draft else {}
        folder = self.draft.path.parent if self.draft else None
        try:
            settings = files.validate(AnalysisSettings, keys, "", folder)
        except InputError:
            settings = AnalysisSettings()
        return files.change_analysis(settings, self.overrides)

    def stop(self) -> None:
        self.n_stops += 1
        self.rig.stop()
        if self.view.replay:
            self.view.replay.stopped = True

    def start(self) -> None:
        if draft := self.draft:
            out, seed, subject = self.new_session(draft.path.stem), self.seed, self.subject
            build = partial(files.protocol_from, draft.keys, draft.path, dict(self.overrides))
            self._begin(lambda rig: rig.start(build(), out, seed=seed, subject=subject))

    def resume(self, path: Path) -> None:
        subject = self.subject

        def work(rig: Engine) -> Run:
            protocol = files.protocol_from(read_about(path)["protocol"], path)
            return rig.start(protocol, path, resume=True, subject=subject)

        self._begin(work)

    def start_recording(self) -> None:
        out, options = self.new_session("recording"), self._details()
        self._begin(lambda rig: rig.start_recording(out, **options))

    def save_recent(self) -> None:
        out, options = self.new_session("last-30-s"), self._details()

        def stored(path: Path) -> None:
            self.messages.announce(f"Saved in {path}")
            self.tasks.slow.do(
                recent.analyse,
                path,
                then=lambda _: self.view.open(path, False),
                title="Analysing...",
            )

        self.rig.command(lambda rig: recent.take(rig, **options).store(out), "Saving...", stored)

    def new_session(self, what: str) -> Path:
        """A name that says when, who and what, and is not taken."""
        parts = (f"{datetime.now():%Y-%m-%d_%H%M%S}", self.subject.get("id"), what)
        stem = "_".join(re.sub(r"[^\w-]+", "-", str(part))[:40] for part in parts if part)
        return unused_path(self.folder / stem, ".zarr")

    def poll(self) -> None:
        """Catch up with the engine."""
        run, replay = self.run, self.view.replay
        is_done = run and run.done  # read first, so that its last alarms and results are shown
        self.rig.poll()
        if run and not self._end_was_announced:
            self.view.follow(run)
            if is_done and run.end:
                self._end_was_announced = True
                reason = run.end.reason.capitalize()
                self.messages.announce(f"{reason}. {run.end.message} Saved in {run.path}")
                self.view.open(run.path, front=False)
        if replay and replay.run:
            self.view.follow(replay.run)

    def close(self) -> None:
        self.preferences.settings.sync()
        self.tasks.close()

    def _rig_connected(self) -> None:
        is_practice = self.preferences.is_practice(self.rig.path)
        usual = Path.cwd() if is_practice else self.rig.path.parent
        self.folder = Path(self.rig.recall("folder", str(usual)))
        self.wanted.emit("Scope")

    def _details(self) -> dict[str, Any]:
        return {"subject": self.subject, "analysis": self.analysis}

    def _begin(self, start: Callable[[Engine], Run]) -> None:
        def work(rig: Engine) -> tuple[Run, SessionView]:
            run = start(rig)
            try:
                return run, reading.so_far(run.path)
            except Exception:
                run.stop()  # it must not go on unseen
                raise

        self.rig.command(work, "Checking, and starting...", self._started)

    def _started(self, started: tuple[Run, SessionView]) -> None:
        self.run, so_far = started
        self.view.begin_run(so_far)
        self._end_was_announced = False
        self.seed, self.n_settled_before = job.choose_seed(None), self.run.n_settled
        self.messages.announce(f"Recording to {self.run.path}")
        if self.run.n_planned:
            self.wanted.emit("Run")
