"""A photoionization detector on an analog input."""

from rigctl.config.parts import PidConfig
from rigctl.devices.interfaces import Sensor
from rigctl.model.streams import Channel


class Pid(Sensor[PidConfig]):
    """It gives volts. A session holds ppm only if each of its odors is calibrated."""

    Config = PidConfig

    def signal(self, name: str) -> Channel:
        return Channel(name=name, kind="stimulus", unit="V")
