"""A photoionization detector on an analog input."""

from typing import ClassVar

from pydantic import Field

from rigctl.config.parts import SensorConfig
from rigctl.devices.interfaces import Sensor
from rigctl.model.streams import Channel, Kind


class PidConfig(SensorConfig):
    kind: ClassVar[Kind] = "stimulus"

    ppm_per_v: float | None = Field(
        None, gt=0, description="Your own calibration. Without one, the signal stays in volts."
    )
    zero_v: float = Field(0, description="The reading in clean air, used with ppm_per_v.")


class Pid(Sensor[PidConfig]):
    Config = PidConfig

    def signal(self, name: str) -> Channel:
        if (slope := self.config.ppm_per_v) is None:
            return Channel(name=name, kind="stimulus", unit="V")
        scaling = (-self.config.zero_v * slope, slope)
        return Channel(name=name, kind="stimulus", unit="ppm", scaling=scaling)
