"""The wire that `--sim` puts under the real drivers."""

import contextlib
import time
from typing import Any

import serial

from rigctl.config.parts import CameraConfig
from rigctl.devices.wire import SERIAL_TIMEOUT_S, Subscription, Wire
from rigctl.errors import DeviceError

from ..client import Address, Remote
from . import nicaiu


class SimWire(Wire):
    def __init__(self, address: Address) -> None:
        super().__init__()
        self.address = address
        self._remote = Remote(address)
        nicaiu.install(self._remote)

    def open_port(self, name: str, baud: int) -> Any:
        return EmulatedSerial(self.address, name, baud)

    def camera_class(self, config: CameraConfig) -> Any:
        from .camera import SimulatedCamera
        from .looping_camera import LoopingCamera

        if not config.shape_px:
            return super().camera_class(config)
        return LoopingCamera if self._remote("loops_frames") else SimulatedCamera

    def list_ports(self) -> dict[str, str | None]:
        ports: dict[str, str | None] = self._remote("list_ports")
        return ports

    def subscribe(self, host: str, port: int) -> Subscription:
        return EmulatedSubscription(self._remote)

    def recording_began(self, tick: int) -> None:
        self._remote("recording_began", tick)

    def close(self) -> None:
        super().close()
        self._remote.close()


class EmulatedSubscription:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def receive(self) -> list[list[bytes]]:
        messages: list[list[bytes]] = self._remote("published")
        return messages

    def close(self) -> None:
        pass


class EmulatedSerial(serial.SerialBase):
    """A pyserial port. In real time, bytes take as long as they would on the cable."""

    def __init__(self, address: Address, name: str, baud: int) -> None:
        self._remote, self._stepped = Remote(address), address[2]
        self._received = bytearray()
        super().__init__(name, baud, timeout=SERIAL_TIMEOUT_S)

    def open(self) -> None:
        if refusal := self._remote("open_port", self.port):
            self._remote.close()
            raise DeviceError(refusal)
        self.is_open = True

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            with contextlib.suppress(DeviceError):
                self._remote("close_port", self.port)
            self._remote.close()

    def write(self, data: Any) -> int:
        self._wait(len(data) * 10 / self.baudrate)
        reply = self._remote("exchange", self.port, bytes(data), self.baudrate)
        if reply is None:
            raise serial.SerialException("write failed: the device is not connected")
        self._wait(len(reply) * 10 / self.baudrate)
        self._received += reply
        return len(data)

    def read(self, size: int = 1, /) -> bytes:
        if len(self._received) < size:
            self._wait(self.timeout or 0)
            self.write(b"")  # a device may speak unasked
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    @property
    def in_waiting(self) -> int:
        return len(self._received)

    def _reconfigure_port(self) -> None:
        pass

    def reset_input_buffer(self) -> None:
        self._received.clear()

    def _wait(self, seconds: float) -> None:
        if not self._stepped:
            time.sleep(seconds)
