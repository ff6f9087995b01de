"""The state behind the window: the rig, the run, and the session under review.

Panels read it as they refresh, and act through it. Nothing here waits.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from PyQt5.QtCore import QObject, pyqtSignal

from rigctl.config import files
from rigctl.delivery.plan import Plan
from rigctl.engine import health, job, recent
from rigctl.engine.connection import State
from rigctl.engine.engine import Engine
from rigctl.engine.rings import Rings
from rigctl.engine.run import Run
from rigctl.errors import InputError, RunError, UnsafeError
from rigctl.model.events import TrialRecord
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.session import Session, read_about

from . import reading
from .jobs import Complain, Lane, ProcessLane, Then
from .memory import Memory
from .protocol_file import Draft
from .reading import Shown
from .replay import Replay

_RECENT_RIGS = 5


@dataclass(frozen=True)
class Rehearsal:
    """How a simulated rig runs."""

    speed: float | str = 1.0
    faults: Sequence[str] = field(default_factory=tuple)
    seed: int | None = None


class Desk(QObject):
    rig_changed = pyqtSignal()
    wanted = pyqtSignal(str)
    """The title of a panel that should come to the front."""

    def __init__(self, memory: Memory, rehearsal: Rehearsal) -> None:
        super().__init__()
        self.memory, self._rehearsal = memory, rehearsal
        self.engine: Engine | None = None
        self.rig_path = Path.cwd() / "rig.toml"
        self.draft: Draft | None = None
        self.overrides: dict[str, Any] = {}
        """Analysis settings that were dragged. They hold for each protocol, until disconnecting."""
        self.plan: Plan | None = None
        self.unhealthy: dict[str, str] = {}
        self.readings: dict[str, float] = {}
        self.seed = job.choose_seed(rehearsal.seed)
        self.subject: dict[str, Any] = {}
        self.folder = Path.cwd()
        self.run: Run | None = None
        self.replay: Replay | None = None
        self.live: Shown | None = None
        self.stored: Shown | None = None
        self.reviewing = False
        self.trial: int | None = None
        """The one that the user has chosen in a table."""
        self.alarms: list[str] = []
        """Those that have not been acknowledged."""
        self.problem = self.news = ""
        self.log: list[str] = []
        self.n_settled_before = self.n_stops = 0
        self.known_rigs: list[str] = memory.get("rigs", [])
        self._earlier: list[TrialRecord] = []
        self._heard: dict[int, str] = {}
        self._wrapped_up = self._stopping = False
        # Threads for commands, for short chores and for a replay; processes for what computes.
        self.rig, self.side, self._replaying = (Lane(self.complain) for _ in range(3))
        self.reader, self.checker, self.slow = (ProcessLane(self.complain) for _ in range(3))

    @property
    def shown(self) -> Shown | None:
        return self.stored if (self.reviewing and not self.replay) or not self.live else self.live

    @property
    def streaming(self) -> Engine | None:
        engine = self.engine
        return engine if engine and engine.state in (State.IDLE, State.RECORDING) else None

    @property
    def rings(self) -> Rings | None:
        if self.replay:
            return self.replay.run.rings if self.replay.run else None
        return self.streaming.rings if self.streaming else None

    @property
    def recording(self) -> bool:
        return bool(self.run and not self.run.done)

    @property
    def unsaved(self) -> bool:
        return bool(self.draft and self.draft.keys != self.draft.saved)

    @property
    def by_hand(self) -> bool:
        """Whether manual commands can be given."""
        scripted = self.recording and self.run and self.run.n_planned
        return bool(self.streaming and not (self.rig.doing or self.replay or scripted))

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

    @property
    def trial_in_view(self) -> int | None:
        return self.trial_in(self.shown)

    def chosen_in(self, shown: Shown | None) -> int | None:
        """The trial that the user has chosen in its table."""
        trial = self.trial if shown and shown is self.shown else None
        return trial if shown and trial is not None and trial < len(shown.trials) else None

    def trial_in(self, shown: Shown | None) -> int | None:
        """The chosen trial, or else the last that was completed, or else the last."""
        if (chosen := self.chosen_in(shown)) is not None or not (shown and shown.trials):
            return chosen
        done = (trial for trial in reversed(shown.trials) if trial.status == "completed")
        return next(done, shown.trials[-1]).index

    def review(self, on: bool) -> None:
        """Whether the panels show the stored session, or the run."""
        if not (self.live and self.stored and self.live.path != self.stored.path):
            on = on or not self.recording  # the same session, which is better when stored
        elif on != self.reviewing:
            self.trial = None
        self.reviewing = on

    def complain(self, text: str) -> None:
        """Of something that the user has just asked for."""
        self.problem = text

    def alarm(self, text: str) -> None:
        self.alarms.append(text)
        self.record(f"ALARM  {text}")

    def record(self, text: str) -> None:
        self.log.append(f"{datetime.now():%H:%M:%S}  {text}")

    def know_rig(self, path: Path) -> None:
        names = dict.fromkeys([str(path.resolve()), *self.known_rigs])
        self.known_rigs = list(names)[:_RECENT_RIGS]
        self.memory.put("rigs", self.known_rigs)

    def connect_rig(self, path: Path, sim: bool) -> None:
        # A starter's wiring is only an example, so it must never drive real hardware.
        practice = self.memory.is_practice(path := path.resolve())
        sim = sim or practice
        options = vars(self._rehearsal) if sim else {}

        def connected(engine: Engine) -> None:
            self.engine, self.rig_path = engine, path
            self.folder = Path(self.recall("folder", str(Path.cwd() if practice else path.parent)))
            if not practice:
                self.know_rig(path)
            self.rig_changed.emit()
            self.wanted.emit("Scope")

        self.problem = ""
        self.rig.do(
            lambda: Engine(files.load_rig(path), sim=sim, **options),
            then=connected,
            title="Connecting...",
        )

    def reconnect(self) -> None:
        """After a fault. The forms keep what they hold."""
        if not (old := self.engine):
            return
        path, sim, speed = self.rig_path, old.simulated, old.speed

        def work() -> Engine:
            with suppress(UnsafeError):  # it was an alarm, and connecting tries again
                old.close()
            return Engine(files.load_rig(path), sim=sim, speed=speed)

        def connected(engine: Engine) -> None:
            self.engine = engine
            if engine.rig != old.rig:
                self.rig_changed.emit()

        self.problem = ""
        self.rig.do(work, then=connected, title="Connecting...")

    def disconnect_rig(self, failed: Complain | None = None) -> None:
        if engine := self.engine:
            engine.stop(wait=False)
            self.engine, self.overrides = None, {}
            self.rig_changed.emit()
            self.rig.do(engine.close, failed=failed or self.alarm, title="Disconnecting...")

    def recall(self, key: str, default: Any) -> Any:
        """What was remembered for this rig. Its simulation has a memory of its own."""
        return self.memory.get(self._memory_key(key), default)

    def remember(self, key: str, value: Any) -> None:
        self.memory.put(self._memory_key(key), value)

    def command(
        self, work: Callable[[Engine], Any], title: str = "", then: Then | None = None
    ) -> None:
        """Use the rig, in its thread. A stop from now on ends `work` at its next command."""
        if not (engine := self.streaming) or self.rig.doing:  # a foot switch may bounce
            return
        guard, self.problem = engine.until_stopped(), ""

        def guarded() -> Any:
            with guard:
                return work(engine)

        self.rig.do(guarded, then=then, title=title)

    def stop(self) -> None:
        self.n_stops += 1
        if self.streaming:
            self.streaming.stop(wait=False)
            self._stopping, self.news = True, "Stopping: waiting for the devices..."
        if self.replay:
            self.replay.stopped = True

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
            self.news = f"Saved in {path}"
            self.record(self.news)
            self.slow.do(
                recent.analyse, path, then=lambda _: self.open(path, False), title="Analysing..."
            )

        self.command(lambda rig: recent.take(rig, **options).store(out), "Saving...", stored)

    def new_session(self, what: str) -> Path:
        """A name that says when, who and what, and is not taken."""
        parts = (f"{datetime.now():%Y-%m-%d_%H%M%S}", self.subject.get("id"), what)
        stem = "_".join(re.sub(r"[^\w-]+", "-", str(part))[:40] for part in parts if part)
        paths = (self.folder / f"{stem}{f'-{k}' * (k > 1)}.zarr" for k in count(1))
        return next(path for path in paths if not path.exists())

    def open(self, path: Path, front: bool = True) -> None:
        def opened(shown: Shown) -> None:
            if not self.stored or self.stored.path != path:
                self.trial = None
            self.stored, self.reviewing = shown, front or not self.recording
            if front:
                self.wanted.emit("Review")

        self.reader.do(reading.overview, path, then=opened, topic="open", title="Opening...")

    def edit(
        self, title: str, function: Callable[..., Session], *args: Any, **options: Any
    ) -> None:
        """Amend the session under review, by one of rigctl's functions. Its results follow."""
        if shown := self.stored:
            self.problem = ""
            self.slow.do(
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
        self.trial, self.problem, self._earlier = None, "", []

        def ended(problem: str | None) -> None:
            self.replay = self.live = None
            self.problem = problem or self.problem

        self._replaying.do(self.replay.play, then=ended, failed=ended)

    def poll(self) -> None:
        """Catch up with the engine."""
        engine, run = self.engine, self.run
        done, self.readings = run and run.done, {}
        with suppress(RunError):  # it has had a fault, which becomes an alarm
            self.readings = health.readings(engine) if engine else {}
        self._listen()
        self._follow_stop()
        if run and not self._wrapped_up:
            self._show(run)
            if done and run.end:
                self._wrapped_up = True
                self.news = f"{run.end.reason.capitalize()}. {run.end.message} Saved in {run.path}"
                self.record(self.news)
                self.open(run.path, front=False)
        if self.replay and self.replay.run:
            self._show(self.replay.run)
        if engine and engine.speed != 1 and engine.state == State.IDLE and self.rig.idle:
            # A rig that is not in real time stands still unless someone waits for it.
            self.rig.do(engine.wait, 0.1, failed=lambda text: None)

    @property
    def busy(self) -> bool:
        return not all(lane.idle for lane in (self.rig, self.side, self._replaying))

    def close(self) -> None:
        self.memory.settings.sync()
        for lane in (self.rig, self.side, self._replaying, self.reader, self.checker, self.slow):
            lane.close()

    def _memory_key(self, key: str) -> str:
        simulated = self.engine and self.engine.simulated
        return f"{'simulated' if simulated else 'real'}/{self.rig_path.as_posix()}/{key}"

    def _details(self) -> dict[str, Any]:
        return {"subject": self.subject, "analysis": self.analysis}

    def _begin(self, start: Callable[[Engine], Run]) -> None:
        def work(rig: Engine) -> tuple[Run, Shown]:
            run = start(rig)
            try:
                return run, reading.so_far(run.path)
            except Exception:
                run.stop()  # it must not go on unseen
                raise

        self.command(work, "Checking, and starting...", self._started)

    def _started(self, started: tuple[Run, Shown]) -> None:
        self.run, self.live = started
        self._earlier = self.live.trials
        self.trial, self.reviewing, self._wrapped_up = None, False, False
        self.seed, self.news = job.choose_seed(None), f"Recording to {self.run.path}"
        self.n_settled_before = self.run.n_settled
        self.record(self.news)
        if self.run.n_planned:
            self.wanted.emit("Run")

    def _follow_stop(self) -> None:
        if not self._stopping:
            return
        if self.engine and self.engine.stop_confirmed:
            self.news = f"Stopped at {datetime.now():%H:%M:%S}: valves shut, clean air only."
        elif self.streaming:
            return
        else:
            self.news = "The stop was not confirmed. See the alarm." if self.engine else ""
        self._stopping = False

    def _listen(self) -> None:
        engine, recording = self.engine, self.recording
        texts = list(self.run.alarms) if self.run else []
        if engine:
            # A fault that ends a run is among that run's alarms, once it is done.
            untold = engine.fault and not recording and engine.fault not in texts
            texts += engine.alarms + [engine.fault or ""] * bool(untold)
        for text in texts:
            # By identity: the engine hands its alarms on to a run, and two may read alike.
            if id(text) not in self._heard:
                self._heard[id(text)] = text
                self.alarm(text)

    def _reopen(self, path: Path) -> None:
        if self.stored and self.stored.path == path:
            self.open(path, front=False)

    def _show(self, run: Run) -> None:
        live = self.live
        assert live
        if self.replay:  # whose segments each have a run
            self._earlier = live.trials[: run.trials[0].index] if run.trials else live.trials
        n_trials = len(self._earlier) + len(run.trials)
        if live.results is not run.results or len(live.trials) < n_trials:
            self.live = replace(live, results=run.results, trials=self._earlier + run.trials)
