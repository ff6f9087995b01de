"""A connected rig's lock, processes and faults. It outlives the object that the user holds."""

import itertools
import logging
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from rigctl.config.rig import Rig
from rigctl.core import locks, registry
from rigctl.core.channels import result
from rigctl.core.interrupts import stopping_on_interrupt, uninterrupted
from rigctl.core.logs import log
from rigctl.devices.hardware import check_by_hand
from rigctl.devices.wire import Backend, WireSpec
from rigctl.engine import messages
from rigctl.engine.workers import rescue
from rigctl.errors import RigctlError, RunError, UnsafeError, combined, explain
from rigctl.model.alarms import Alarm, AlarmCode
from rigctl.model.events import FinishReason

from .coordinator import RunCoordinator
from .worker_pool import WorkerPool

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
        self.run: RunCoordinator | None = None
        """The current or latest one."""
        self.closed = False
        self.fault: str | None = None
        """All that ended the streaming. Later messages are added, and replace none."""
        self.unsafe: str | None = None
        """The part of `fault` that says what could not be made safe."""
        self.alarms: list[Alarm] = []
        """Of the rig and of all its runs, each once."""
        self.flows_ready, self.safe_confirmed = threading.Event(), threading.Event()
        self.n_stops = 0
        self.guards: list[int] = []
        """For each thread that a stop must end: `n_stops` when its work was asked for."""
        self._alarms_for_next_run: list[Alarm] = []
        self._faults_raised: set[str] = set()
        self._wake_tokens = itertools.count()
        self._wake_events: dict[int, threading.Event] = {}
        self._connected = False
        self._wire: WireSpec = None
        self._stack = ExitStack()

    @property
    def active_run(self) -> RunCoordinator | None:
        run = self.run
        return run if run and not run.done.is_set() else None

    def connect(self, *, sim: bool, seed: int, speed: float, faults: Sequence[str]) -> None:
        rig, stepped = self._rig, speed != 1
        self.backend = claim(
            self._stack, rig, sim=sim, seed=seed, stepped=stepped, faults=list(faults)
        )
        if name := lock_name(rig, sim=sim):
            _connected[name] = self
            self._stack.callback(_connected.pop, name)
        self.workers = workers = WorkerPool(self._receive)
        self._stack.callback(workers.close)
        assert workers.acquisition
        self._acquisition = workers.acquisition
        log.info('Connecting to "%s"; simulated: %s; speed: %g', rig.name, sim, speed)
        self._wire = ("sim", self.backend.address()) if self.backend else None
        workers.share_rings(self.request(messages.Connect(rig.model_dump(), self._wire, speed)))
        self._connected = True
        self.devices = self.request(messages.Describe())
        log.info("Devices: %s", self.devices)
        if faults and self._wire:
            workers.writer.send(messages.InjectFaults(self._wire))
            workers.analyst.send(messages.InjectFaults(self._wire))
        self.request(messages.StartStreaming())
        self._wait_for(self.flows_ready)
        workers.kill_any_that_hangs(stepped=stepped)
        self._stack.enter_context(stopping_on_interrupt(self.request_stop))

    def request(self, message: messages.ToAcquisition) -> Any:
        """Send a message to acquisition, and wait for its reply."""
        return result(self._acquisition.request(message))

    def wake_after(self, n_ticks: int) -> threading.Event:
        """An event that is set after this long on the rig's clock. Each caller has its own."""
        token = next(self._wake_tokens)
        event = self._wake_events[token] = threading.Event()
        self._acquisition.send(messages.WakeAfter(n_ticks, token))
        return event

    def begin(self, run: RunCoordinator) -> None:
        run.alarms, self._alarms_for_next_run = self._alarms_for_next_run, []
        self._faults_raised.clear()
        self.run = run
        run.start()
        if error := self.error():  # it came too early for the run to learn of it
            run.unsafe = self.unsafe
            run.post(messages.WorkerExited("source", str(error), self.fault, was_killed=False))

    def add_alarm(self, alarm: Alarm) -> None:
        if alarm.code == AlarmCode.FAULT:  # a run and its rig may both report one fault
            if alarm in self._faults_raised:
                return
            self._faults_raised.add(alarm)
        log.warning("Alarm (%s): %s", alarm.code, alarm)
        self.alarms.append(alarm)

    def error(self) -> RunError | None:
        """Why the rig takes no more commands, if it does not."""
        if self.fault:
            return UnsafeError(self.fault) if self.unsafe else RunError(self.fault)
        return RunError("The rig has been disconnected.") if self.closed else None

    def request_stop(self) -> None:
        """Returns at once. `safe_confirmed` is set when every device has answered."""
        self.n_stops += 1
        if not self.error():
            self.safe_confirmed.clear()
            self._acquisition.send(messages.Stop(FinishReason.ABORTED, messages.STOPPED_BY_USER))

    def stop(self) -> None:
        """Returns once the rig is safe. After a fault it is safe already, or this raises."""
        self.request_stop()
        if not self.error():
            self._wait_for(self.safe_confirmed)
        elif self.unsafe:
            raise UnsafeError(self.fault)

    def repeat_stop(self) -> None:
        """A recording that a stopped thread was just starting has missed the stop."""
        missed = any(n_stops != self.n_stops for n_stops in self.guards.copy())
        if missed and (run := self.active_run) and not self.error():
            run.stop(FinishReason.ABORTED, messages.STOPPED_BY_USER)

    def close(self) -> None:
        """Raises if the rig was left unsafe, or if closing it failed."""
        if self.closed:
            return
        with uninterrupted():
            if run := self.active_run:
                run.stop(FinishReason.ABORTED, messages.STOPPED_BY_USER)
                run.done.wait()
            fault_before, self.closed = self.fault, True
            self._stack.close()
            if self.run and self.unsafe:
                self.run.add_to_stored_end(self.unsafe)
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

    def _wait_for(self, event: threading.Event) -> None:
        while not event.wait(0.05):
            if error := self.error():
                raise error

    def _close_abandoned(self) -> None:
        if run := self.active_run:
            run.stop(FinishReason.INTERRUPTED, messages.PROGRAM_ENDED)
        try:
            self.close()
        except RunError as error:
            logging.getLogger("rigctl").error(error)

    def _receive(self, message: messages.FromWorkers) -> None:
        """In the thread that listens to the message's sender."""
        match message:
            case messages.FlowsReady():
                self.flows_ready.set()
            case messages.SafeConfirmed():
                self.safe_confirmed.set()
            case messages.Awake(token):
                self._wake_events.pop(token).set()
            case messages.LeftUnsafe(warning):
                self._left_unsafe(warning)
            case messages.AlarmRaised(alarm):
                self.add_alarm(alarm)
                run = self.active_run
                (run.alarms if run else self._alarms_for_next_run).append(alarm)
            case messages.RecordingBegan():
                self.repeat_stop()
                self._pass_to_run(message)
            case messages.WorkerExited(role="source"):
                self._pass_to_run(replace(message, reason=self._acquisition_exited(message)))
            case messages.WorkerExited(role="writer") if not self.closed:
                self.workers.source.send(messages.Stop(FinishReason.FAULT, message.reason))
                self._add_fault(message.reason)
                self._pass_to_run(message)
            case _:
                self._pass_to_run(message)

    def _pass_to_run(self, message: messages.ToCoordinator) -> None:
        if run := self.active_run:
            run.post(message)

    def _acquisition_exited(self, exited: messages.WorkerExited) -> str:
        """Gives what to tell the user."""
        message = exited.reason
        # Acquisition exits cleanly only after it has done what it can to leave the rig safe.
        if exited.was_killed and self._connected:
            try:
                rescue.make_safe(self._rig, self._wire)
                message += " The rig has been made safe."
            except RigctlError as error:
                self._left_unsafe(check_by_hand(explain(error)))
                message += f"\n{self.unsafe}"
        if exited.failure or exited.was_killed or not self.closed:
            self._add_fault(message)
        return message

    def _left_unsafe(self, warning: str) -> None:
        self.unsafe = warning
        if run := self.active_run:
            run.unsafe = warning

    def _add_fault(self, message: str) -> None:
        self.add_alarm(Alarm(AlarmCode.FAULT, message))
        self.fault = combined(self.fault, message)
