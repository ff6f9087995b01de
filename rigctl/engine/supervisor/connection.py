"""A rig from connecting to closing, as its user holds it: its live signals, and how to stop it."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import StrEnum
from typing import Self

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arguments import Seconds, checked
from rigctl.core.arrays import Array
from rigctl.core.interrupts import uninterrupted
from rigctl.devices.wire import parse_speed
from rigctl.engine import messages
from rigctl.engine.messages import STOPPED_BY_USER
from rigctl.engine.rings import Ring, Rings
from rigctl.errors import InputError, RunError, UnsafeError, suggest
from rigctl.model.base import ticks
from rigctl.model.streams import FRAMES, Channel

from . import job
from .supervision import Supervision


class State(StrEnum):
    IDLE = "idle"
    RECORDING = "recording"
    FAULT = "fault"  # safe, and no longer streaming; connect again
    CLOSED = "closed"


class Stopped(RunError):
    """The user stopped the rig while a sequence of commands was under way."""


class Connection:
    """Streams, and holds the idle outputs, from connecting until it is closed or dropped.

    Attributes
    ----------
    rig : Rig
        The rig file, with its commissioning records.
    simulated : bool
    speed : float
        In times real time.
    devices : dict
        What each device says of itself, by its place in the rig file.
    alarms : list of Alarm
        Every alarm since connecting, those of its runs included.
    """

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
        self._seed = None if seed is None else job.choose_seed(seed)
        self._layout = Layout(rig)
        self._thread = threading.local()
        self._supervision = supervision = Supervision(rig)
        try:
            supervision.connect(
                sim=sim, seed=job.choose_seed(seed), speed=self.speed, faults=faults
            )
        except BaseException:
            supervision.close()
            raise
        self._workers, self.devices = supervision.workers, supervision.devices
        self.alarms = supervision.alarms
        weakref.finalize(self, supervision.abandon)

    def __repr__(self) -> str:
        kind = "simulated rig" if self.simulated else "rig"
        return f'<{type(self).__name__} of the {kind} "{self.rig.name}": {self.state}>'

    @property
    def fault(self) -> str | None:
        """Why the rig has stopped streaming, if it has."""
        return self._supervision.fault

    @property
    def state(self) -> State:
        """One of "idle", "recording", "fault" and "closed"."""
        if self._supervision.closed:
            return State.CLOSED
        if self.fault:
            return State.FAULT
        return State.RECORDING if self._supervision.active_run else State.IDLE

    @property
    def stop_confirmed(self) -> bool:
        """Whether every device has taken up the safe state that the latest `stop` asked for."""
        return self._supervision.safe_confirmed.is_set()

    @property
    def channels(self) -> dict[str, Channel]:
        """The sampled signals, by name."""
        sampled = (stream for stream in self._workers.streams if stream.rate_hz)
        return {channel.name: channel for stream in sampled for channel in stream.channels}

    @property
    def rings(self) -> Rings:
        """The shared memory that holds the last seconds of every stream."""
        return self._workers.rings

    @checked
    def rate_hz(self, name: str) -> float:
        """A signal's sampling rate, in Hz.

        Parameters
        ----------
        name : str
            One of `channels`.
        """
        return self._locate(name)[0].stream.rate_hz or 0.0

    @checked
    def latest(self, name: str, seconds: Seconds) -> Array:
        """The latest samples of a signal, in its unit. A live PID is always in volts.

        Parameters
        ----------
        name : str
            One of `channels`.
        seconds : float
            How far back to go. The rig keeps 30 s.
        """
        ring, column = self._locate(name)
        n_rows = max(round(seconds * (ring.stream.rate_hz or 0)), 0)
        return ring.stream.channels[column].in_unit(ring.latest(n_rows)[:, column])

    def latest_frame(self) -> Array | None:
        """The camera's latest frame, or None if it has taken none."""
        self._require_open()
        ring = self._workers.rings.get(FRAMES)
        return ring.latest(1)[0] if ring and ring.head else None

    @checked
    def wait(self, seconds: Seconds) -> None:
        """Let time pass on the rig's clock. Ctrl-C makes the rig safe.

        Parameters
        ----------
        seconds : float
            It is rounded to a millisecond, and lasts at least one.
        """
        self._await(lambda: self._supervision.wake_after(max(ticks(seconds), 1)))

    def stop(self, *, wait: bool = True) -> None:
        """Make the rig safe now, end any recording, and go on streaming.

        Parameters
        ----------
        wait : bool
            Whether to return only when every device has confirmed it.
        """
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

    def _restore_flows(self) -> None:
        """After a stop, the odor lines must flow again before anything opens."""

        def ask() -> threading.Event:
            self._supervision.flows_ready.clear()
            self._supervision.request(messages.RestoreFlows())
            return self._supervision.flows_ready

        self._await(ask)

    def _await(self, ask: Callable[[], threading.Event]) -> None:
        """Ctrl-C is raised again only once the rig is safe."""
        self._require_open()
        try:
            event = ask()
            while not event.wait(0.05):
                self._require_open()
        except KeyboardInterrupt:
            with uninterrupted():
                self.stop()
            raise
        self._require_open()

    def _locate(self, name: str) -> tuple[Ring, int]:
        self._require_open()
        for ring in self._workers.rings.values():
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
