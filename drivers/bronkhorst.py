"""Bronkhorst controllers, through the `bronkhorst-propar` package."""

from typing import Any

from pydantic import Field

from rigctl.config.parts import FlowConfig, PortName
from rigctl.devices.interfaces import FlowController
from rigctl.errors import DeviceError, extra

_MEASURE, _SETPOINT, _MODE, _CAPACITY, _FLUID, _SERIAL_NUMBER, _UNIT = 8, 9, 12, 21, 25, 92, 129
_FULL = 32000
_LISTENING_MODES = (0, 18)
_SCCM_PER_UNIT = {"sccm": 1, "mls/min": 1, "mln/min": 1, "ml/min": 1}
_SCCM_PER_UNIT |= {"slm": 1000, "ls/min": 1000, "ln/min": 1000, "l/min": 1000}
_TRIES = 2  # each waits 0.5 s, inside the library


class BronkhorstConfig(FlowConfig):
    port: PortName
    address: int = Field(
        128, ge=1, le=128, description="Its node; 128 is whichever is on the port."
    )
    baud: int = Field(38400, gt=0, description="As set on the controller.")

    def terminals(self) -> dict[str, str]:
        return {"address": f"node {self.address} on {self.port}"}


class Bronkhorst(FlowController[BronkhorstConfig]):
    Config = BronkhorstConfig

    def connect(self) -> None:
        self._propar = propar = extra("propar", "bronkhorst")
        config = self.config
        port, self._lock = self.wire.port(config.port, config.baud)
        # The library keeps one master for each name, for ever. This name is this port object's.
        self._name = f"{config.port}#{id(port)}"
        self._node = propar.instrument(
            self._name, config.address, config.baud, serial_class=lambda *_, **__: port
        )
        self._node.master.propar.auto_reopen = False
        unit, capacity = self._read(_UNIT).strip().lower(), self._read(_CAPACITY)
        if unit not in _SCCM_PER_UNIT:
            raise DeviceError(f'it reports flow in "{unit}". Set its unit to mls/min or ls/min.')
        if abs((full_scale := capacity * _SCCM_PER_UNIT[unit]) / config.full_scale_sccm - 1) > 0.01:
            raise DeviceError(
                f"its full scale is {full_scale:g} sccm, but the rig file says "
                f"{config.full_scale_sccm:g}. Is this the right controller?"
            )
        if self._read(_MODE) not in _LISTENING_MODES:
            # It was on its analog input, or held shut, or fully open. Zero first, to be safe.
            self._write(_SETPOINT, 0)
            self._write(_MODE, _LISTENING_MODES[0])

    def set_flow(self, sccm: float) -> None:
        self._write(_SETPOINT, round(_FULL * sccm / self.config.full_scale_sccm))

    def read_flow(self) -> float:
        return float(self._read(_MEASURE)) * self.config.full_scale_sccm / _FULL

    def describe(self) -> dict[str, Any]:
        return {"serial_number": self._read(_SERIAL_NUMBER), "gas": self._read(_FLUID).strip()}

    def close(self) -> None:
        if master := self._propar._PROPAR_MASTERS.pop(self._name, None):
            master.propar.run = False

    def _read(self, parameter: int) -> Any:
        # The library does not raise on a timeout; it gives None.
        for _ in range(_TRIES):
            with self._lock:
                if (value := self._node.readParameter(parameter)) is not None:
                    return value
        raise DeviceError(
            f"node {self.config.address} does not answer on {self.config.port} at "
            f"{self.config.baud} baud. Check its power, cable, address and baud rate."
        )

    def _write(self, parameter: int, value: int) -> None:
        for _ in range(_TRIES):
            with self._lock:
                self._node.writeParameter(parameter, value)
            if (held := self._read(parameter)) == value:
                return
        raise DeviceError(f"its parameter {parameter} was set to {value}, but holds {held}.")
