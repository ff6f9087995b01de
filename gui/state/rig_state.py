"""The rig that the window is connected to. Nothing here waits."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from PyQt5.QtCore import QObject, pyqtSignal

from rigctl.config import files
from rigctl.engine.diagnostics import health
from rigctl.engine.supervisor.connection import State
from rigctl.engine.supervisor.engine import Engine
from rigctl.errors import RunError, UnsafeError
from rigctl.model.alarms import Alarm

from ..tasks.queues import Complain, TaskQueues, Then
from .preferences import Preferences
from .user_messages import UserMessages

_RECENT_RIGS = 5


@dataclass(frozen=True)
class SimulationOptions:
    """How a simulated rig runs."""

    speed: float | str = 1.0
    faults: Sequence[str] = ()
    seed: int | None = None


class RigState(QObject):
    connected = pyqtSignal()
    disconnected = pyqtSignal()
    changed = pyqtSignal()
    """Follows both of those, and a reconnection that found the rig file changed."""

    def __init__(
        self,
        preferences: Preferences,
        simulation: SimulationOptions,
        tasks: TaskQueues,
        messages: UserMessages,
    ) -> None:
        super().__init__()
        self._preferences, self._simulation = preferences, simulation
        self._tasks, self._messages = tasks, messages
        self.engine: Engine | None = None
        self.path = Path.cwd() / "rig.toml"
        self.unhealthy: dict[str, str] = {}
        self.readings: dict[str, float] = {}
        self.recent_paths: list[str] = preferences.get("rigs", [])
        self._is_stopping = False
        self._alarms: list[Alarm] = []
        """The latest engine's. They may still grow while it disconnects."""
        self._n_alarms_shown = 0

    @property
    def streaming(self) -> Engine | None:
        engine = self.engine
        return engine if engine and engine.state in (State.IDLE, State.RECORDING) else None

    def add_to_recent(self, path: Path) -> None:
        names = dict.fromkeys([str(path.resolve()), *self.recent_paths])
        self.recent_paths = list(names)[:_RECENT_RIGS]
        self._preferences.put("rigs", self.recent_paths)

    def connect_to(self, path: Path, sim: bool) -> None:
        path = path.resolve()
        # A starter's wiring is only an example, so it must never drive real hardware.
        is_practice = self._preferences.is_practice(path)
        sim = sim or is_practice
        options = vars(self._simulation) if sim else {}

        def connected(engine: Engine) -> None:
            self._take_engine(engine)
            self.path = path
            if not is_practice:
                self.add_to_recent(path)
            self.connected.emit()
            self.changed.emit()

        self._messages.problem = ""
        self._tasks.rig.do(
            lambda: Engine(files.load_rig(path), sim=sim, **options),
            then=connected,
            title="Connecting...",
        )

    def reconnect(self) -> None:
        """Connect again after a fault. The forms keep what they hold."""
        if not (old := self.engine):
            return
        path, sim, speed = self.path, old.simulated, old.speed

        def work() -> Engine:
            with suppress(UnsafeError):  # it was an alarm, and connecting tries again
                old.close()
            return Engine(files.load_rig(path), sim=sim, speed=speed)

        def connected(engine: Engine) -> None:
            self._take_engine(engine)
            if engine.rig != old.rig:
                self.changed.emit()

        self._messages.problem = ""
        self._tasks.rig.do(work, then=connected, title="Connecting...")

    def close(self, failed: Complain | None = None) -> None:
        if engine := self.engine:
            engine.stop(wait=False)
            self.engine = None
            self.disconnected.emit()
            self.changed.emit()
            failed = failed or self._messages.alarm
            self._tasks.rig.do(engine.close, failed=failed, title="Disconnecting...")

    def recall(self, key: str, default: Any) -> Any:
        """What was remembered for this rig. Its simulation has a memory of its own."""
        return self._preferences.get(self._preference_key(key), default)

    def remember(self, key: str, value: Any) -> None:
        self._preferences.put(self._preference_key(key), value)

    def command(
        self, work: Callable[[Engine], Any], title: str = "", then: Then | None = None
    ) -> None:
        """Use the rig, in its thread. A stop from now on ends `work` at its next command."""
        if not (engine := self.streaming) or self._tasks.rig.doing:  # a foot switch may bounce
            return
        guard, self._messages.problem = engine.until_stopped(), ""

        def guarded() -> Any:
            with guard:
                return work(engine)

        self._tasks.rig.do(guarded, then=then, title=title)

    def stop(self) -> None:
        if self.streaming:
            self.streaming.stop(wait=False)
            self._is_stopping = True
            self._messages.news = "Stopping: waiting for the devices..."

    def poll(self) -> None:
        engine, self.readings = self.engine, {}
        if engine:
            with suppress(RunError):  # it has had a fault, which becomes an alarm
                self.readings = health.readings(engine)
        self._show_new_alarms()
        self._follow_stop()
        if engine and engine.speed != 1 and engine.state == State.IDLE and self._tasks.rig.idle:
            # A rig that is not in real time stands still unless someone waits for it.
            self._tasks.rig.do(engine.wait, 0.1, failed=lambda text: None)

    def _take_engine(self, engine: Engine) -> None:
        self._show_new_alarms()
        self.engine, self._alarms, self._n_alarms_shown = engine, engine.alarms, 0

    def _show_new_alarms(self) -> None:
        for alarm in self._alarms[self._n_alarms_shown :]:
            self._n_alarms_shown += 1
            self._messages.alarm(alarm)

    def _follow_stop(self) -> None:
        if not self._is_stopping:
            return
        if self.engine and self.engine.stop_confirmed:
            self._messages.news = (
                f"Stopped at {datetime.now():%H:%M:%S}: valves shut, clean air only."
            )
        elif self.streaming:
            return
        else:
            self._messages.news = (
                "The stop was not confirmed. See the alarm." if self.engine else ""
            )
        self._is_stopping = False

    def _preference_key(self, key: str) -> str:
        simulated = self.engine and self.engine.simulated
        return f"{'simulated' if simulated else 'real'}/{self.path.as_posix()}/{key}"
