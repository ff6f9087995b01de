"""The device interfaces. Constructors touch no hardware; `connect` does.

A driver raises `DeviceError` with the cause and the way out. The rig adds which device it was.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from rigctl.analysis.arrays import Array
from rigctl.config.parts import (
    CameraConfig,
    DaqConfig,
    FlowConfig,
    SensorConfig,
    Terminal,
    ValveConfig,
)
from rigctl.model.streams import Channel, Stream

from .wire import Wire

ConfigT = TypeVar("ConfigT")
DaqT = TypeVar("DaqT", bound=DaqConfig)
FlowT = TypeVar("FlowT", bound=FlowConfig)
ValveT = TypeVar("ValveT", bound=ValveConfig)
SensorT = TypeVar("SensorT", bound=SensorConfig)
CameraT = TypeVar("CameraT", bound=CameraConfig)


@dataclass(frozen=True)
class AnalogInput:
    """`signal.scaling` maps volts to the signal's unit."""

    channel: str
    range_v: tuple[float, float]
    signal: Channel
    terminal: Terminal | None = None


@dataclass(frozen=True)
class Wiring:
    """The board's terminals in use. Arrays follow these orders."""

    inputs: list[AnalogInput]
    outputs: dict[str, tuple[float, float]]
    clocked_lines: list[str]
    unclocked_lines: list[str]
    safe_levels: dict[str, bool]


@dataclass(frozen=True)
class Timing:
    rate_hz: float
    """The rate that the board really runs at."""
    scaling: list[list[float]]
    """For each input, a polynomial from counts to volts."""


class Device(Generic[ConfigT]):
    Config: ClassVar[Any]
    """The model of this driver's table in the rig file."""

    def __init__(self, config: ConfigT, wire: Wire) -> None:
        self.config = config
        self.wire = wire

    def connect(self) -> None:
        pass

    def close(self) -> None:
        pass


class Daq(Device[DaqT], ABC):
    """A board whose inputs and outputs share one clock."""

    @abstractmethod
    def start(self, wiring: Wiring, volts: Array, levels: Array) -> Timing:
        """Start the clock, with these first (output, sample) and (line, sample) values queued."""

    @abstractmethod
    def write(self, volts: Array, levels: Array) -> None: ...

    @abstractmethod
    def available(self) -> int:
        """The samples that `read` can give at once."""

    @abstractmethod
    def read(self, n: int) -> Array:
        """Wait for `n` samples, and give them as int16 (sample, input)."""

    @abstractmethod
    def set_lines(self, levels: dict[str, bool]) -> None:
        """Write now. Any clocked line among them ends all clocked digital output."""

    @abstractmethod
    def set_volts(self, volts: dict[str, float], ranges: dict[str, tuple[float, float]]) -> None:
        """End clocked analog output, and write now."""

    @abstractmethod
    def stop(self) -> None:
        """End the clock and free the terminals, so that `start` can be called again."""


class ClockedFlowController(Device[FlowT], ABC):
    """Its setpoint is an analog output of the board."""

    @abstractmethod
    def output(self) -> tuple[str, tuple[float, float]]:
        """The output, and its range in volts."""

    @abstractmethod
    def volts(self, sccm: Array) -> Array: ...

    @abstractmethod
    def readback(self, name: str) -> AnalogInput | None: ...


class FlowController(Device[FlowT], ABC):
    """Set and read by messages. These calls may block; acquisition never waits for them."""

    @abstractmethod
    def set_flow(self, sccm: float) -> None: ...

    @abstractmethod
    def read_flow(self) -> float: ...


class ValveBank(Device[dict[str, ValveT]], ABC):
    """All the valves of one driver, by their keys in the rig file."""

    @abstractmethod
    def line(self, key: str) -> str: ...

    @abstractmethod
    def levels(self, key: str, energised: Array) -> Array:
        """The line's level for each value of `energised`."""


class Sensor(Device[SensorT], ABC):
    @abstractmethod
    def signal(self, name: str) -> Channel:
        """What the sensor measures, with the scaling from volts."""


class Camera(Device[CameraT], ABC):
    """Takes a frame on each trigger pulse. It need not know a frame's index or time."""

    @abstractmethod
    def frames(self) -> Array:
        """Those that have arrived since the last call, as uint16 (frame, row, column)."""


class Player(ABC):
    """Stands in for all of a rig's devices, by playing a stored session."""

    @abstractmethod
    def __init__(self, session: Path) -> None: ...

    @abstractmethod
    def streams(self, segment: int) -> list[Stream]: ...

    @abstractmethod
    def play(self, segment: int, block_s: float) -> Iterator[dict[str, Array]]:
        """Each stream's next rows, block by block, in the order that they must be published."""
