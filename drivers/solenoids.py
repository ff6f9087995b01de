"""Solenoid valves, or anything else switched by a digital line through a driver board."""

from pydantic import Field

from rigctl.config.parts import LineName, ValveConfig
from rigctl.core.arrays import Array
from rigctl.devices.interfaces import LineValves


class SolenoidConfig(ValveConfig):
    line: LineName = Field(description="The digital line.")
    active_high: bool = Field(True, description="Whether a high level energises it.")

    def terminals(self) -> dict[str, str]:
        return self._given("line")


class Solenoids(LineValves[SolenoidConfig]):
    Config = SolenoidConfig

    def line(self, key: str) -> str:
        return self.config[key].line

    def levels(self, key: str, energised: Array) -> Array:
        return energised if self.config[key].active_high else ~energised
