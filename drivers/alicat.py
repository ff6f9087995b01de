"""Alicat mass-flow controllers on a serial port. Several may share one."""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from rigctl.config.parts import FlowConfig
from rigctl.devices.interfaces import FlowController
from rigctl.errors import DeviceError

_TRIES = 3
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_STOPS_CONTROL = {
    "HLD": "its valve is on hold",
    "EXH": "it is in exhaust override",
    "ADC": "its converter has failed",
    "OPL": "it has reached its pressure limit",
}


class AlicatConfig(FlowConfig):
    port: str = Field(description='The serial port, such as "COM3".')
    unit_id: str = Field("A", pattern=r"^[A-Z]$", description="Its letter on that port.")
    baud: int = Field(19200, gt=0, description="As set on the controller.")
    device_unit: Literal["sccm", "slpm"] = Field("sccm", description="The unit on its display.")

    def terminals(self) -> dict[str, str]:
        return {"unit_id": f"unit {self.unit_id} on {self.port}"}


@dataclass(frozen=True)
class Frame:
    """A poll reply, in the device's unit."""

    mass_flow: float
    setpoint: float
    resolution: float
    flags: tuple[str, ...]


def parse_frame(line: bytes, unit_id: str) -> Frame | None:
    """None for anything but a whole controller frame from this unit."""
    if not line.endswith(b"\r"):
        return None
    sender, *words = line.decode("ascii", "replace").split() or [""]
    n = next((k for k, word in enumerate(words) if not _NUMBER.fullmatch(word)), len(words))
    # Pressure, temperature, volumetric flow, mass flow, setpoint, perhaps a total; gas; flags.
    gas, *flags = words[n:] or [""]
    if sender != unit_id or n not in (5, 6) or not re.fullmatch(r"[A-Za-z][\x21-\x7e]*", gas):
        return None
    if not all(re.fullmatch(r"[A-Z][A-Z0-9]{2}", flag) for flag in flags):
        return None
    resolution = 10.0 ** -len(words[4].partition(".")[2])
    return Frame(float(words[3]), float(words[4]), resolution, tuple(flags))


class Alicat(FlowController[AlicatConfig]):
    Config = AlicatConfig

    def connect(self) -> None:
        self._port, self._lock = self.wire.port(self.config.port, self.config.baud)
        self._sccm_per_unit = 1000 if self.config.device_unit == "slpm" else 1
        self._ask("")

    def set_flow(self, sccm: float) -> None:
        value = sccm / self._sccm_per_unit
        # A controller that listens to its analog input ignores this without complaint.
        for _ in range(_TRIES):
            frame = self._ask(f"S{value:.6f}".rstrip("0").rstrip("."))
            allowed = self.config.full_scale_sccm / self._sccm_per_unit / 2000
            if abs(frame.setpoint - value) <= frame.resolution + allowed:
                return
        raise DeviceError(
            f"it was set to {value:g} {self.config.device_unit}, but reports {frame.setpoint:g}. "
            "Set its setpoint source to serial, and check device_unit and full_scale_sccm."
        )

    def read_flow(self) -> float:
        frame = self._ask("")
        if flag := next((flag for flag in frame.flags if flag in _STOPS_CONTROL), None):
            raise DeviceError(f"it is not controlling the flow: {_STOPS_CONTROL[flag]} ({flag}).")
        return frame.mass_flow * self._sccm_per_unit

    def _ask(self, command: str) -> Frame:
        try:
            return self._converse(command)
        except OSError as error:
            raise DeviceError(f"{self.config.port} has gone ({error}). Check its cable.") from error

    def _converse(self, command: str) -> Frame:
        unit, heard = self.config.unit_id, b""
        with self._lock:
            for _ in range(_TRIES):
                self._port.reset_input_buffer()
                self._port.write(f"{unit}{command}\r".encode())
                # Old units send a bare number before the frame, and late replies may precede it.
                for _ in range(3):
                    if not (line := self._port.read_until(b"\r", 200)):
                        break
                    if frame := parse_frame(line, unit):
                        return frame
                    heard = line
        if heard:
            raise DeviceError(
                f"unit {unit} on {self.config.port} answers {heard!r:.80}, which is not a "
                "controller's data. Check the baud rate, and that no other unit has its letter."
            )
        raise DeviceError(
            f"unit {unit} does not answer on {self.config.port} at {self.config.baud} baud. "
            "Check its power, cable, letter and baud rate."
        )
