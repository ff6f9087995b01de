"""A rig from connecting to closing, as its user holds it: its live signals, and how to stop it."""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from enum import StrEnum
from typing import Any, Self

from rigctl.analysis.arrays import Array
from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.errors import InputError, RunError, UnsafeError, suggest
from rigctl.model.base import ticks
from rigctl.model.streams import FRAMES, Channel

from . import job
from .interrupts import uninterrupted
from .link import result
from .orders import STOPPED_BY_USER
from .rings import Rings
from .supervision import Supervision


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


class Connection:
    """Streams, and holds the idle outputs, from connecting until it is closed or dropped."""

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
        self._seed, self._layout = seed, Layout(rig)
        self._thread = threading.local()
        self._supervision = supervision = Supervision(rig)
        try:
            supervision.connect(
                sim=sim, seed=job.choose_seed(seed), speed=self.speed, faults=faults
            )
        except BaseException:
            supervision.close()
            raise
        self._crew, self.devices = supervision.crew, supervision.devices
        self.alarms = supervision.alarms
        weakref.finalize(self, supervision.abandon)

    @property
    def fault(self) -> str | None:
        return self._supervision.fault

    @property
    def state(self) -> State:
        if self._supervision.closed:
            return State.CLOSED
        if self.fault:
            return State.FAULT
        return State.RECORDING if self._supervision.recording else State.IDLE

    @property
    def stop_confirmed(self) -> bool:
        """Whether every device has taken up the safe state that the latest `stop` asked for."""
        return self._supervision.signals["safe"].is_set()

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
        if wait:
            self._supervision.stop()
        else:
            self._supervision.request_stop()

    def until_stopped(self) -> AbstractContextManager[None]:
        """For another thread: after any `stop` from now on, its commands raise `Stopped`."""
        supervision = self._supervision
        n_stops = supervision.n_stops

        @contextmanager
        def guard() -> Iterator[None]:
            self._thread.n_stops = n_stops
            supervision.guards.append(n_stops)
            try:
                self._require_open()
                yield
            finally:
                del self._thread.n_stops
                supervision.repeat_stop()
                supervision.guards.remove(n_stops)

        return guard()

    def close(self) -> None:
        """Make the rig safe, and disconnect. Raises `UnsafeError` if a device could not be."""
        self._supervision.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.close()
        except UnsafeError:
            if not isinstance(error, UnsafeError):  # that one says so already
                raise

    def _await(self, signal: str, command: str, *args: Any) -> None:
        """Ctrl-C is raised again only once the rig is safe."""
        self._require_open()
        arrived = self._supervision.signals[signal]
        arrived.clear()
        try:
            result(self._crew.source.ask(command, *args))
            while not arrived.wait(0.05):
                self._require_open()
        except KeyboardInterrupt:
            with uninterrupted():
                self.stop()
            raise
        self._require_open()

    def _locate(self, name: str) -> tuple[Any, int]:
        self._require_open()
        for ring in self._crew.rings.values():
            for column, channel in enumerate(ring.stream.channels):
                if channel.name == name and ring.stream.rate_hz:
                    return ring, column
        raise InputError(f'The rig has no signal "{name}". {suggest(name, self.channels)}')

    def _require_open(self) -> None:
        if error := self._supervision.error():
            raise error
        n_stops = self._supervision.n_stops
        if getattr(self._thread, "n_stops", n_stops) != n_stops:
            raise Stopped(STOPPED_BY_USER)
