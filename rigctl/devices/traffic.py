"""Logs what is sent to and received from a serial port, when the user has asked for that."""

from typing import Any

from rigctl.core.logs import log

_LONGEST_LINE = 200


class TrafficLog:
    """Takes over a port's `write` and `read`, through which pyserial's other calls also go."""

    def __init__(self, name: str, port: Any) -> None:
        self._name, self._write, self._read = name, port.write, port.read
        self._received = b""
        port.write, port.read = self.write, self.read

    def write(self, data: bytes) -> Any:
        self._log_received()
        log.info("%s sent %r", self._name, bytes(data))
        return self._write(data)

    def read(self, size: int = 1) -> bytes:
        data: bytes = self._read(size)
        self._received += data  # a reply often comes a byte at a time
        if len(data) < size or data.endswith((b"\r", b"\n")) or len(self._received) > _LONGEST_LINE:
            self._log_received()
        return data

    def _log_received(self) -> None:
        if self._received:
            log.info("%s received %r", self._name, self._received)
            self._received = b""
