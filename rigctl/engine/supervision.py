"""A connected rig's lock, processes and faults. It outlives the object that the user holds."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from rigctl.config import registry
from rigctl.config.rig import Rig
from rigctl.devices.wire import Backend, WireSpec
from rigctl.errors import RigctlError, RunError, UnsafeError, combined, explain
from rigctl.model.events import FinishReason

from . import locks, rescue
from .crew import Crew
from .interrupts import stopping_on_interrupt, uninterrupted
from .link import Worker, result
from .orders import PROGRAM_ENDED, STOPPED_BY_USER
from .run import Run

_connected: dict[str, "Supervision"] = {}
"""This program's own connections, by the names of their locks."""


def lock_name(rig: Rig, *, sim: bool) -> str | None:
    """None for a simulated rig that no other program can reach."""
    if sim:
        name: str | None = registry.load("backend", "sim").shared_as()
        return name
    return f"{rig.daq.driver} {rig.daq.model_dump().get('device', '').casefold()}"


def own_connection(rig: Rig, *, sim: bool) -> "Supervision | None":
    return _connected.get(lock_name(rig, sim=sim) or "")


def claim(stack: ExitStack, rig: Rig, *, sim: bool, **options: Any) -> Backend | None:
    """Take the lock that keeps two programs off one rig. With `sim`, start its backend."""
    if name := lock_name(rig, sim=sim):
        refusal = f'Another rigctl is using "{rig.name}". Stop it, or close its window, first.'
        if name in _connected:
            refusal += " The connection is this program's own, so call its `close`."
        stack.callback(locks.take(name, refusal).release)
    if not sim:
        return None
    backend: Backend = registry.load("backend", "sim")(rig, **options)
    return stack.enter_context(closing(backend))


class Supervision:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._pid = rig, os.getpid()
        self.backend: Backend | None = None
        self.devices: dict[str, Any] = {}
        self.run: Run | None = None
        self.closed = False
        self.fault: str | None = None
        """All that ended the streaming. Later messages are added, and replace none."""
        self.unsafe: str | None = None
        """The part of `fault` that says what could not be made safe."""
        self.alarms: list[str] = []
        self.signals = {name: threading.Event() for name in ("warm", "awake", "safe")}
        self.n_stops = 0
        self.guards: list[int] = []
        """For each thread that a stop must end: `n_stops` when its work was asked for."""
        self._alarms_handed_on = 0  # those from between runs are shown with the next one
        self._connected = False
        self._wire: WireSpec = None
        self._stack = ExitStack()

    @property
    def recording(self) -> bool:
        return bool(self.run and not self.run.done)

    def connect(self, *, sim: bool, seed: int, speed: float, faults: Sequence[str]) -> None:
        rig, stepped = self._rig, speed != 1
        self.backend = claim(
            self._stack, rig, sim=sim, seed=seed, stepped=stepped, faults=list(faults)
        )
        if name := lock_name(rig, sim=sim):
            _connected[name] = self
            self._stack.callback(_connected.pop, name)
        self.crew = crew = Crew("acquisition", self._hear)
        self._stack.callback(crew.close)
        self._wire = ("sim", self.backend.address()) if self.backend else None
        crew.connect(rig.model_dump(), self._wire, speed)
        self._connected = True
        self.devices = result(crew.source.ask("describe"))
        if faults:
            crew.writer.tell("sabotage", self._wire)
            crew.analyst.tell("sabotage", self._wire)
        result(crew.source.ask("stream"))
        self._wait_for("warm")
        crew.watch(source=True, stepped=stepped)
        self._stack.enter_context(stopping_on_interrupt(self.request_stop))

    def begin(self, run: Run) -> None:
        self.run = run
        run.alarms += self.alarms[self._alarms_handed_on :]
        run.start()
        if self.fault:  # it came too early for the run to hear of it
            run.unsafe = self.unsafe
            run.hear("source", "gone", self.crew.source, self.fault)

    def error(self) -> RunError | None:
        """Why the rig takes no more commands, if it does not."""
        if self.fault:
            return UnsafeError(self.fault) if self.unsafe else RunError(self.fault)
        return RunError("The rig has been disconnected.") if self.closed else None

    def request_stop(self) -> None:
        """Returns at once. The signal "safe" follows when every device has confirmed it."""
        self.n_stops += 1
        if not self.error():
            self.signals["safe"].clear()
            self.crew.source.tell("stop", FinishReason.ABORTED, STOPPED_BY_USER)

    def stop(self) -> None:
        """Returns once the rig is safe. After a fault it is safe already, or this raises."""
        self.request_stop()
        if not self.error():
            self._wait_for("safe")
        elif self.unsafe:
            raise UnsafeError(self.fault)

    def repeat_stop(self) -> None:
        """A recording that a stopped thread was just starting has missed the stop."""
        missed = any(n_stops != self.n_stops for n_stops in self.guards.copy())
        if missed and self.run and self.recording and not self.error():
            self.run.stop()

    def close(self) -> None:
        """Raises if the rig was left unsafe, or if closing it failed."""
        if self.closed:
            return
        with uninterrupted():
            if self.run and self.recording:
                self.run.stop()
                self.run.join()
            fault_before, self.closed = self.fault, True
            self._stack.close()
            if self.run and self.unsafe:
                self.run.store_unsafe(self.unsafe)
        error = self.error()
        if error and self._connected and (self.unsafe or self.fault != fault_before):
            raise error

    def abandon(self) -> None:
        """Close a connection that its program has dropped, or has left open as it ends."""
        if self.closed or os.getpid() != self._pid:  # a forked child owns nothing
            return
        if threading.current_thread() is threading.main_thread():
            self._close_abandoned()
        else:  # this may be one of the threads that closing waits for
            threading.Thread(target=self._close_abandoned).start()

    def _wait_for(self, signal: str) -> None:
        while not self.signals[signal].wait(0.05):
            if error := self.error():
                raise error

    def _close_abandoned(self) -> None:
        if self.recording:
            self.crew.source.tell("stop", FinishReason.INTERRUPTED, PROGRAM_ENDED)
        try:
            self.close()
        except RunError as error:
            logging.getLogger("rigctl").error(error)

    def _hear(self, role: str, name: str, *args: Any) -> None:
        if name in self.signals:
            self.signals[name].set()
        elif name == "began":
            self.repeat_stop()
        elif name == "alarm":
            self.alarms.append(args[0])
        elif name == "unsafe":
            self._left_unsafe(args[0])
        elif name == "gone" and role == "source":
            args = (*args, self._source_gone(args[0]))
        elif name == "gone" and role == "writer" and not self.closed:
            self.crew.source.tell("stop", FinishReason.FAULT, args[0].why_gone())
            self._add_fault(args[0].why_gone())
        if self.run and self.recording:
            self._alarms_handed_on = len(self.alarms)
            self.run.hear(role, name, *args)

    def _source_gone(self, worker: Worker) -> str:
        message = worker.why_gone()
        # Acquisition exits cleanly only after it has done what it can to leave the rig safe.
        if worker.process.returncode and self._connected:
            try:
                rescue.visit("make_safe", self._rig, self._wire)
                message += " The rig has been made safe."
            except RigctlError as error:
                self._left_unsafe(rescue.check_by_hand(explain(error)))
                message += f"\n{self.unsafe}"
        if worker.failure or worker.process.returncode or not self.closed:
            self._add_fault(message)
        return message

    def _left_unsafe(self, warning: str) -> None:
        self.unsafe = warning
        if self.run and self.recording:
            self.run.unsafe = warning

    def _add_fault(self, message: str) -> None:
        self.fault = combined(self.fault, message)
