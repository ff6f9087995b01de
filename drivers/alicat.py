"""Alicat mass-flow controllers on a serial port. Several may share one."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, TypeVar

from pydantic import Field

from rigctl.config.parts import FlowConfig, PortName
from rigctl.devices.interfaces import FlowController, FlowMeter
from rigctl.devices.wire import SERIAL_TIMEOUT_S, Wire
from rigctl.errors import DeviceError

from .alicat_replies import SCCM_PER_UNIT, Frame, parse_columns, parse_frame, parse_number, words_of
from .analog_flow import AnalogFlow, AnalogFlowConfig

Reply = TypeVar("Reply")

_TRIES = 3
_SPARE = "Z"
_IDLE_S = 0.06  # ends a reply of several lines; a streaming unit is never quiet for this long
_GASES = {"Air": 0, "Ar": 1, "CO2": 4, "He": 7, "N2": 8, "O2": 11}


class AlicatConfig(FlowConfig):
    port: PortName
    unit_id: str = Field("A", pattern=r"^[A-Y]$", description="Its letter on that port.")
    baud: int = Field(19200, gt=0, description="As set on the controller.")
    gas: Literal["Air", "Ar", "CO2", "He", "N2", "O2"] | None = Field(
        None, description="Selected on connecting. Default: leave it as it is."
    )

    def terminals(self) -> dict[str, str]:
        return super().terminals() | {"unit_id": f"unit {self.unit_id} on {self.port}"}


class AlicatAnalogConfig(AlicatConfig, AnalogFlowConfig):
    readback: None = None


class Unit:
    """Talks to one Alicat, whether its setpoint is serial or analog."""

    def __init__(self, config: AlicatConfig, wire: Wire) -> None:
        self._config, self._id = config, config.unit_id
        self._port, self._lock = wire.port(config.port, config.baud)
        self._n_numbers: int | None = None
        self._write_prefix = ""
        self._stop_streaming()
        self._read_columns()
        if config.gas and self.poll().gas != config.gas:
            self.poll(f"G{_GASES[config.gas]}")
            if (gas := self.poll().gas) != config.gas:
                raise DeviceError(f"it stays on the gas {gas}, and will not select {config.gas}.")

    def poll(self, command: str = "") -> Frame:
        parse = partial(parse_frame, unit_id=self._id, n_numbers=self._n_numbers)
        return self._ask(self._write_prefix + command if command else "", parse)

    def read_flow(self) -> float:
        return self.poll().controlled_flow() * self._sccm_per_unit

    def set_flow(self, sccm: float) -> None:
        value = sccm / self._sccm_per_unit
        allowed = self._config.full_scale_sccm / self._sccm_per_unit / 2000
        # A controller that listens to its analog input ignores this without complaint.
        for _ in range(_TRIES):
            frame = self.poll(f"S{value:.6f}".rstrip("0").rstrip("."))
            frame.controlled_flow()
            near = frame.resolution + allowed
            if abs(frame.setpoint - value) <= near or abs(self._requested() - value) <= near:
                return
        raise DeviceError(
            f"it was set to {value:g} {self._unit}, but reports {frame.setpoint:g}. Set its "
            "setpoint source to serial on its front panel."
        )

    def describe(self) -> dict[str, Any]:
        frame = self.poll()
        found = {"unit": self._unit, "gas": frame.gas, "total": frame.total, "flags": frame.flags}
        return {"firmware": self._firmware()} | found

    def _requested(self) -> float:
        """The requested setpoint.

        Frames show a ramp's progress; only new firmware gives its target.
        """
        # The same question locks the display of firmware up to 7v.
        if not (version := re.match(r"(\d+)v", self._firmware())) or int(version[1]) < 9:
            return float("nan")
        return self._ask("LS", partial(parse_number, unit_id=self._id, position=1, n_numbers=2))

    def _firmware(self) -> str:
        if not hasattr(self, "_version"):
            found = re.search(rb"M09\D*?(\d+v\d+|GP)", b"".join(self._lines("??M*")))
            self._version = found[1].decode() if found else "unknown"
        return self._version

    def _read_columns(self) -> None:
        for _ in range(_TRIES):
            if columns := parse_columns(lines := self._lines("??D*"), self._id):
                break
            if not lines:
                self._claim_spare()
        else:
            raise self._unanswered(b"".join(lines))
        if not columns.controls_mass:
            raise DeviceError("it is a meter, or is not set to control mass flow.")
        if columns.unit.lower() not in SCCM_PER_UNIT:
            raise DeviceError(f"it reports flow in {columns.unit}. Set its unit to SCCM or SLPM.")
        self._unit, self._sccm_per_unit = columns.unit, SCCM_PER_UNIT[columns.unit.lower()]
        self._n_numbers = columns.n_numbers
        self._write_prefix = "$$" if b"\x08" in b"".join(lines) else ""  # the oldest firmware
        parse = partial(parse_number, unit_id=self._id, position=0, n_numbers=1)
        full_scale = (columns.full_scale or self._ask("FPF 5", parse)) * self._sccm_per_unit
        if abs(full_scale / self._config.full_scale_sccm - 1) > 0.03:
            raise DeviceError(
                f"its full scale is {full_scale:g} sccm, but the rig file says "
                f"{self._config.full_scale_sccm:g}. Is this the right controller?"
            )

    def _stop_streaming(self) -> None:
        """A unit that was left streaming drowns out the others, and has lost its letter."""
        with self._line(_IDLE_S):
            self._port.reset_input_buffer()
            if self._port.read(200):
                self._port.write(f"@@={_SPARE}\r@@ {_SPARE}\r".encode())
                for _ in range(20):
                    if not self._port.read(200):
                        break

    def _claim_spare(self) -> None:
        """If a unit was taken out of streaming, it is the one whose letter gets no answer."""
        with self._line(_IDLE_S):
            self._port.write(f"{_SPARE}@={self._id}\r{_SPARE}@ {self._id}\r".encode())
            self._port.read(200)

    def _lines(self, command: str) -> list[bytes]:
        with self._line(SERIAL_TIMEOUT_S):
            self._send(command)
            lines = [self._port.read_until(b"\r", 200)]
            self._port.timeout = _IDLE_S
            while lines[-1] and len(lines) < 40:
                lines.append(self._port.read_until(b"\r", 200))
        # A line may come in pieces, each of which ends a read.
        return [line + b"\r" for line in b"".join(lines).split(b"\r")[:-1]]

    def _ask(self, command: str, parse: Callable[[bytes], Reply | None]) -> Reply:
        heard = b""
        with self._line(SERIAL_TIMEOUT_S):
            for _ in range(_TRIES):
                self._send(command)
                # Old units send a bare number before the frame, and late replies may precede it.
                for _ in range(3):
                    if not (line := self._port.read_until(b"\r", 200)):
                        break
                    if (reply := parse(line)) is not None:
                        return reply
                    heard = line
        raise self._unanswered(heard)

    def _send(self, command: str) -> None:
        self._port.reset_input_buffer()
        self._port.write(f"{self._id}{command}\r".encode())

    @contextmanager
    def _line(self, timeout_s: float) -> Iterator[None]:
        with self._lock:
            try:
                if self._port.timeout != timeout_s:
                    self._port.timeout = timeout_s
                yield
            except OSError as error:
                port = self._config.port
                raise DeviceError(f"{port} has gone ({error}). Check its cable.") from error

    def _unanswered(self, heard: bytes) -> DeviceError:
        config = self._config
        if heard:
            return DeviceError(
                f"unit {self._id} on {config.port} answers {' '.join(words_of(heard))!a:.70}, "
                "which is not a controller's data. Check the baud rate, and that no other unit has "
                "its letter."
            )
        return DeviceError(
            f"unit {self._id} does not answer on {config.port} at {config.baud} baud. Check its "
            "power, cable, letter and baud rate."
        )


class _Metered(FlowMeter[Any]):
    def connect(self) -> None:
        self._unit = Unit(self.config, self.wire)

    def read_flow(self) -> float:
        return self._unit.read_flow()

    def describe(self) -> dict[str, Any]:
        return self._unit.describe()


class Alicat(_Metered, FlowController[AlicatConfig]):
    Config = AlicatConfig

    def set_flow(self, sccm: float) -> None:
        self._unit.set_flow(sccm)


class AlicatAnalog(_Metered, AnalogFlow):
    """Set by an analog output, so that it can play waveforms, and read over its serial port."""

    Config = AlicatAnalogConfig
