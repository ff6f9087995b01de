"""A rig from connecting to closing: its lock, its processes, its live signals and its faults."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from enum import StrEnum
from typing import Any, Self

from rigctl.analysis.arrays import Array
from rigctl.config import registry
from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.devices.wire import Backend, WireSpec
from rigctl.errors import InputError, RigctlError, RunError, explain, suggest
from rigctl.model.base import ticks
from rigctl.model.events import FinishReason
from rigctl.model.streams import FRAMES, Channel

from . import job, locks, rescue
from .crew import Crew
from .interrupts import uninterrupted
from .link import Worker, result
from .rings import Rings
from .run import Run


class State(StrEnum):
    IDLE = "idle"
    RECORDING = "recording"
    FAULT = "fault"  # safe, and no longer streaming; connect again
    CLOSED = "closed"


class Stopped(RunError):
    """The user stopped the rig while a sequence of commands was under way."""


def parse_speed(speed: float | str) -> float:
    with suppress(ValueError):
        if (value := math.inf if str(speed).lower() == "max" else float(speed)) >= 0.01:
            return value
    raise InputError(f'The speed must be "max" or a number from 0.01 up, not "{speed}".')


def claim(stack: ExitStack, rig: Rig, *, sim: bool, **options: Any) -> Backend | None:
    """Take the lock that keeps two programs off one rig. With `sim`, start its backend."""
    simulator: type[Backend] | None = registry.load("backend", "sim") if sim else None
    board = rig.daq.model_dump().get("device", "").casefold()
    if name := simulator.shared_as() if simulator else f"{rig.daq.driver} {board}":
        refusal = f'Another rigctl is using "{rig.name}". Stop it, or close its window, first.'
        stack.callback(locks.take(name, refusal).release)
    return stack.enter_context(closing(simulator(rig, **options))) if simulator else None


class Connection:
    """Streams, and holds the idle outputs, from connecting until `close`."""

    def __init__(
        self,
        rig: Rig,
        *,
        sim: bool = False,
        seed: int | None = None,
        speed: float | str = 1.0,
        faults: Sequence[str] = (),
    ) -> None:
        self.rig, self.simulated, self.speed = rig, sim, parse_speed(speed)
        if not sim and (self.speed != 1 or faults):
            raise InputError("--speed and --fault need --sim: a real rig runs in real time.")
        self.fault: str | None = None
        self.alarms: list[str] = []
        self._alarms_handed_on = 0  # those from between runs are shown with the next one
        self._seed, self._layout = seed, Layout(rig)
        self._run: Run | None = None
        self._closed = self._connected = False
        self._signals = {name: threading.Event() for name in ("warm", "awake", "stopped")}
        self._stops, self._thread = 0, threading.local()
        self._guards: list[int] = []  # the count of stops at which each one was made
        self._backend: Backend | None = None
        self._wire: WireSpec = None
        self._stack = ExitStack()
        try:
            self._connect(job.choose_seed(seed), list(faults))
        except BaseException:
            self.close()
            raise

    @property
    def state(self) -> State:
        if self._closed or self.fault:
            return State.CLOSED if self._closed else State.FAULT
        return State.RECORDING if self._run and not self._run.done else State.IDLE

    @property
    def channels(self) -> dict[str, Channel]:
        sampled = (stream for stream in self._crew.streams if stream.rate_hz)
        return {channel.name: channel for stream in sampled for channel in stream.channels}

    @property
    def rings(self) -> Rings:
        return self._crew.rings

    def rate_hz(self, name: str) -> float:
        return self._locate(name)[0].stream.rate_hz or 0.0

    def latest(self, name: str, seconds: float) -> Array:
        """Up to the last 30 s of a signal, in its unit."""
        ring, column = self._locate(name)
        return self.channels[name].in_unit(
            ring.latest(round(seconds * self.rate_hz(name)))[:, column]
        )

    def latest_frame(self) -> Array | None:
        self._require_open()
        ring = self._crew.rings.get(FRAMES)
        return ring.latest(1)[0] if ring and ring.head else None

    def wait(self, seconds: float) -> None:
        """Let this long pass on the rig's clock."""
        self._await("awake", "wake_after", max(ticks(seconds), 1))

    def stop(self, *, wait: bool = True) -> None:
        """Make the rig safe now, end any recording, and go on streaming."""
        self._stops += 1
        if self.state in (State.IDLE, State.RECORDING):
            order = "stop", FinishReason.ABORTED, "Stopped by the user."
            self._await("stopped", *order) if wait else self._crew.source.tell(*order)

    def until_stopped(self) -> AbstractContextManager[None]:
        """For another thread: after any `stop` from now on, its commands raise `Stopped`."""
        stops = self._stops

        @contextmanager
        def guard() -> Iterator[None]:
            self._thread.stops = stops
            self._guards.append(stops)
            try:
                self._require_open()
                yield
            finally:
                del self._thread.stops
                self._repeat_stop()
                self._guards.remove(stops)

        return guard()

    def close(self) -> None:
        with uninterrupted():
            if self._run and not self._run.done:
                self._run.stop()
                with suppress(RunError):
                    self._run.wait()
            known, self._closed = self.fault, True
            self._stack.close()
        if self._connected and self.fault and not known:
            raise RunError(self.fault)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connect(self, seed: int, faults: list[str]) -> None:
        self._backend = claim(
            self._stack,
            self.rig,
            sim=self.simulated,
            seed=seed,
            stepped=self.speed != 1,
            faults=faults,
        )
        self._crew = Crew("acquisition", self._hear)
        self._stack.callback(self._crew.close)
        self._wire = ("sim", self._backend.address()) if self._backend else None
        self._crew.connect(self.rig.model_dump(), self._wire, self.speed)
        self._connected = True
        self.devices: dict[str, Any] = result(self._crew.source.ask("describe"))
        if faults:
            self._crew.writer.tell("sabotage", self._wire)
            self._crew.analyst.tell("sabotage", self._wire)
        self._await("warm", "stream")
        self._crew.watch(source=True, stepped=self.speed != 1)

    def _hear(self, role: str, name: str, *args: Any) -> None:
        if name in self._signals:
            self._signals[name].set()
        elif name == "began":
            self._repeat_stop()
        elif name == "alarm":
            self.alarms.append(args[0])
        elif name == "gone" and role == "source":
            args = (*args, self._source_gone(args[0]))
        elif name == "gone" and role == "writer" and not self._closed:
            self.fault = self.fault or args[0].why_gone()
            self._crew.source.tell("stop", FinishReason.FAULT, self.fault)
        if self._run and not self._run.done:
            self._alarms_handed_on = len(self.alarms)
            self._run.hear(role, name, *args)

    def _repeat_stop(self) -> None:
        """A recording that a stopped thread was just starting has missed the stop."""
        missed = any(stops != self._stops for stops in self._guards.copy())
        if missed and self.state == State.RECORDING and self._run:
            self._run.stop()

    def _source_gone(self, worker: Worker) -> str:
        message = worker.why_gone()
        # Acquisition exits cleanly only after it has done what it can to leave the rig safe.
        if worker.process.returncode and self._connected:
            try:
                rescue.visit("make_safe", self.rig, self._wire)
                message += " The rig has been made safe."
            except RigctlError as error:
                message += f"\nCheck the rig by hand; it could not be made safe:\n{explain(error)}"
        if worker.failure or worker.process.returncode or not self._closed:
            self.fault = message
        return message

    def _await(self, signal: str, command: str, *args: Any) -> None:
        self._require_open()
        self._signals[signal].clear()
        result(self._crew.source.ask(command, *args))
        while not self._signals[signal].wait(0.05):
            self._require_open()
        self._require_open()

    def _locate(self, name: str) -> tuple[Any, int]:
        self._require_open()
        for ring in self._crew.rings.values():
            for column, channel in enumerate(ring.stream.channels):
                if channel.name == name and ring.stream.rate_hz:
                    return ring, column
        raise InputError(f'The rig has no signal "{name}". {suggest(name, self.channels)}')

    def _require_open(self) -> None:
        if self.fault or self._closed:
            raise RunError(self.fault or "The rig has been disconnected.")
        if getattr(self._thread, "stops", self._stops) != self._stops:
            raise Stopped("Stopped by the user.")
