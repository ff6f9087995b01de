"""Sensors that put a voltage on an analog input."""

from typing import ClassVar

from pydantic import Field

from rigctl.analysis.sniff import Polarity, SensorKind
from rigctl.config.parts import SensorConfig
from rigctl.devices.interfaces import Sensor
from rigctl.model.streams import Channel, Kind


class PidConfig(SensorConfig):
    kind: ClassVar[Kind] = "stimulus"

    ppm_per_v: float | None = Field(
        None, gt=0, description="Your own calibration. Without one, the signal stays in volts."
    )
    zero_v: float = Field(0, description="The reading in clean air, used with ppm_per_v.")


class SniffConfig(SensorConfig):
    kind: ClassVar[Kind] = "sniff"

    sensor: SensorKind = Field(description="What it measures.")
    polarity: Polarity = Field(description="The way its voltage goes during inhalation.")


class ElectrodeConfig(SensorConfig):
    kind: ClassVar[Kind] = "electrode"

    gain: float = Field(gt=0, description="The amplifier's gain.")


class Pid(Sensor[PidConfig]):
    """A photoionization detector."""

    Config = PidConfig

    def signal(self, name: str) -> Channel:
        if (slope := self.config.ppm_per_v) is None:
            return Channel(name=name, kind="stimulus", unit="V")
        scaling = (-self.config.zero_v * slope, slope)
        return Channel(name=name, kind="stimulus", unit="ppm", scaling=scaling)


class Sniff(Sensor[SniffConfig]):
    Config = SniffConfig

    def signal(self, name: str) -> Channel:
        details = {"sensor": self.config.sensor, "polarity": self.config.polarity}
        return Channel(name=name, kind="sniff", unit="V", details=details)


class Electrode(Sensor[ElectrodeConfig]):
    Config = ElectrodeConfig

    def signal(self, name: str) -> Channel:
        return Channel(name=name, kind="electrode", unit="mV", scaling=(0, 1000 / self.config.gain))


class Voltage(Sensor[SensorConfig]):
    """Anything else worth recording."""

    Config = SensorConfig

    def signal(self, name: str) -> Channel:
        return Channel(name=name, kind="other", unit="V")
