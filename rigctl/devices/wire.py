"""What lies under the drivers: serial ports, vendor libraries and time. A backend swaps it."""

import math
import re
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Protocol

import serial

from rigctl.config.parts import CameraConfig
from rigctl.config.rig import Rig
from rigctl.core import logs, registry
from rigctl.errors import DeviceError, InputError, extra
from rigctl.model.base import Settings

from .traffic import TrafficLog

WireSpec = tuple[str, Any] | None
"""A backend's name and the address of its rig, or None for real hardware."""

SERIAL_TIMEOUT_S = 0.2


class Wire:
    """The real ports and libraries. Each process that touches devices has its own."""

    def __init__(self) -> None:
        self._ports: dict[str, tuple[serial.Serial, threading.Lock]] = {}

    def port(self, name: str, baud: int) -> tuple[serial.Serial, threading.Lock]:
        """An open port, and the lock that keeps one request in flight on it."""
        device = self._find(name)
        if device not in self._ports:
            self._ports[device] = self.open_port(device, baud), threading.Lock()
            if logs.wants_traffic():
                TrafficLog(device, self._ports[device][0])
        if (port := self._ports[device][0]).baudrate != baud:
            raise DeviceError(f"{name} is open at {port.baudrate} baud for another device.")
        return self._ports[device]

    def list_ports(self) -> dict[str, str | None]:
        """Each port's name, with its USB adapter's serial number."""
        from serial.tools.list_ports import comports

        return {port.device: port.serial_number for port in comports()}

    def open_port(self, name: str, baud: int) -> serial.Serial:
        try:
            timeout = SERIAL_TIMEOUT_S
            return serial.Serial(name, baud, timeout=timeout, write_timeout=timeout, exclusive=True)
        except serial.SerialException as error:
            raise DeviceError(f"cannot open {name}. Is another program using it?") from error

    def subscribe(self, host: str, port: int) -> "Subscription":
        return ZmqSubscription(host, port)

    def _find(self, name: str) -> str:
        """A port by its name, or by its adapter's serial number, which never changes."""
        ports = self.list_ports()
        found = [
            p for p, number in ports.items() if name.upper() in (p.upper(), (number or "").upper())
        ]
        if len(found) > 1:
            raise DeviceError(f'{" and ".join(found)} share the serial number "{name}". Name one.')
        if found or (name.startswith("/") and Path(name).exists()):
            return found[0] if found else name
        by_name = re.fullmatch(r"COM\d+|/.*", name, re.I)
        missing = (
            f"there is no serial port {name}"
            if by_name
            else f'no serial adapter has the serial number "{name}"'
        )
        others = (f'"{number}" on {port}' if number else port for port, number in ports.items())
        raise DeviceError(f"{missing}. Found {', '.join(others) or 'none'}.")

    def camera_class(self, config: CameraConfig) -> Any:
        return registry.load("camera", config.driver)

    def recording_began(self, tick: int) -> None:
        """Tell a backend that a recording began, `tick` ticks after the DAQ clock last started."""

    def close(self) -> None:
        while self._ports:
            self._ports.popitem()[1][0].close()


class Subscription(Protocol):
    def receive(self) -> list[list[bytes]]:
        """The messages that are waiting, each in its parts."""

    def close(self) -> None: ...


class ZmqSubscription:
    def __init__(self, host: str, port: int) -> None:
        zmq = extra("zmq", "open-ephys")
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.SUB)
        self._socket.rcvhwm = 100_000  # continuous data shares the socket with the spikes
        self._socket.subscribe(b"")
        try:
            self._socket.connect(f"tcp://{host}:{port}")
        except zmq.ZMQError as error:
            self.close()
            raise DeviceError(f'"{host}" is not an address: {error}.') from None

    def receive(self) -> list[list[bytes]]:
        messages: list[list[bytes]] = []
        while len(messages) < 2000 and self._socket.poll(0):
            messages.append(self._socket.recv_multipart())
        return messages

    def close(self) -> None:
        self._context.destroy(linger=0)


def parse_speed(speed: float | str) -> float:
    with suppress(ValueError):
        if (value := math.inf if str(speed).lower() == "max" else float(speed)) >= 0.01:
            return value
    raise InputError(f'The speed must be "max" or a number from 0.01 up, not "{speed}".')


class Clock:
    """How a source keeps time. Timeouts count its samples; only pacing looks at the wall."""

    def __init__(self, speed: float, *, stepped: bool) -> None:
        self.speed = speed
        self.stepped = stepped
        """Whether time stands still until the next read."""
        self._due = time.monotonic()

    def pace(self, seconds: float) -> None:
        """After a step of `seconds`, wait until the wall clock has caught up."""
        if self.stepped:
            now = time.monotonic()
            self._due = max(self._due, now - 0.2) + seconds / self.speed
            time.sleep(max(0, self._due - now))


class Backend(ABC):
    """A stand-in for a rig's hardware, owned by the engine and shared by its processes."""

    Config: ClassVar[type[Settings]]

    @abstractmethod
    def __init__(
        self, rig: Rig, *, seed: int, stepped: bool, faults: list[str], join_any: bool = False
    ) -> None:
        """With `join_any`, any running instance of this rig will do, however it was started."""

    @staticmethod
    @abstractmethod
    def sabotage(role: str, address: Any) -> None:
        """Called in the "writer" and the "analyst" process, for the faults that strike there."""

    @staticmethod
    @abstractmethod
    def shared_as() -> str | None:
        """The name of the rig's lock, if other programs can reach this rig too."""

    @staticmethod
    @abstractmethod
    def wire(address: Any) -> Wire: ...

    @abstractmethod
    def address(self) -> Any:
        """Wait until the rig is ready, and give what `wire` needs to reach it."""

    def refill_standards(self) -> None:  # noqa: B027
        """Do what the user of a real rig is asked to do before calibrating."""

    @abstractmethod
    def store_truth(self, path: Path, n_ticks: int) -> None:
        """Store the ground truth of the latest recording as a zarr group."""

    @abstractmethod
    def close(self) -> None: ...


def open_wire(spec: WireSpec) -> Wire:
    wire: Wire = registry.load("backend", spec[0]).wire(spec[1]) if spec else Wire()
    return wire
