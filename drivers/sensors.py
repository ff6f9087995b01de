"""Sensors that put a voltage on an analog input."""

from typing import ClassVar

from pydantic import Field

from rigctl.analysis.sniff import Polarity, SensorKind
from rigctl.config.parts import SensorConfig
from rigctl.devices.interfaces import Sensor
from rigctl.model.streams import Channel, Kind


class SniffConfig(SensorConfig):
    kind: ClassVar[Kind] = "sniff"

    sensor: SensorKind = Field(description="What it measures.")
    polarity: Polarity | None = Field(
        None, description="The way its voltage goes during inhalation. Default: found."
    )
    lag_s: float | None = Field(None, gt=0, le=1, description="Its time constant, if known.")


class ElectrodeConfig(SensorConfig):
    kind: ClassVar[Kind] = "electrode"

    gain: float = Field(gt=0, description="The amplifier's gain.")


class Sniff(Sensor[SniffConfig]):
    Config = SniffConfig

    def signal(self, name: str) -> Channel:
        details = self.config.model_dump(include={"sensor", "polarity", "lag_s"}, exclude_none=True)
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
