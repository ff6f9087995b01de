"""The device interfaces. Constructors touch no hardware; `connect` does.

A driver raises `DeviceError` with the cause and the way out. The rig adds which device it was.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from rigctl.config.parts import (
    CameraConfig,
    DaqConfig,
    FlowConfig,
    SensorConfig,
    SpikesConfig,
    Terminal,
    ValveConfig,
)
from rigctl.core.arrays import Array
from rigctl.model.streams import Channel, Stream

from .wire import Wire

ConfigT = TypeVar("ConfigT")
DaqT = TypeVar("DaqT", bound=DaqConfig)
FlowT = TypeVar("FlowT", bound=FlowConfig)
ValveT = TypeVar("ValveT", bound=ValveConfig)
SensorT = TypeVar("SensorT", bound=SensorConfig)
CameraT = TypeVar("CameraT", bound=CameraConfig)
SpikesT = TypeVar("SpikesT", bound=SpikesConfig)


@dataclass(frozen=True)
class AnalogInput:
    """`signal.scaling` maps volts to the signal's unit."""

    channel: str
    range_v: tuple[float, float]
    signal: Channel
    terminal: Terminal | None = None


@dataclass(frozen=True)
class Pulses:
    counter: str
    rate_hz: float
    pin: str | None


@dataclass(frozen=True)
class Wiring:
    """The board's terminals in use. Arrays follow these orders."""

    inputs: list[AnalogInput]
    outputs: dict[str, tuple[float, float]]
    clocked_lines: list[str]
    unclocked_lines: list[str]
    safe_levels: dict[str, bool]
    pulses: Pulses | None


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

    def describe(self) -> dict[str, Any]:
        """What it says of itself, for `doctor` and for the session."""
        return {}

    def close(self) -> None:
        pass


class Daq(Device[DaqT], ABC):
    """A board whose inputs and outputs share one clock."""

    def list_boards(self) -> list[str]:
        """Those on this computer, whether or not `connect` succeeded."""
        return []

    @abstractmethod
    def start(self, wiring: Wiring, volts: Array, levels: Array, *, triggered: bool) -> Timing:
        """Start the clock, with these first (output, sample) and (line, sample) values queued.

        If `triggered`, the clock waits for the start trigger, and `available` stays 0 until then.
        """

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
    def set_pulses(self, on: bool) -> None:
        """Start or stop the counter."""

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


class FlowMeter(Device[FlowT], ABC):
    """Read by messages. Such calls may block, because acquisition never waits for them."""

    @abstractmethod
    def read_flow(self) -> float: ...


class FlowController(FlowMeter[FlowT], ABC):
    """A flow meter whose setpoint is also sent by messages."""

    @abstractmethod
    def set_flow(self, sccm: float) -> None: ...


class ValveBank(Device[dict[str, ValveT]], ABC):
    """All the valves of one driver, by their keys in the rig file."""


class MessageValves(ValveBank[ValveT], ABC):
    @abstractmethod
    def energise(self, keys: set[str]) -> None:
        """Energise these valves, and release all others."""

    @abstractmethod
    def release_all(self) -> None:
        """Release every valve, whatever state it is in."""


class LineValves(ValveBank[ValveT], ABC):
    """Each is on a digital line of the board."""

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
        """The frames that have arrived since the last call, as uint16 (frame, row, column)."""


@dataclass
class SpikeBatch:
    """Times are sample numbers on the source's own clock."""

    spikes: list[tuple[str, int]] = field(default_factory=list)
    pulses: list[int] = field(default_factory=list)
    """The rising edges of the sync line."""
    lost: bool = False
    notices: list[str] = field(default_factory=list)
    """For the experimenter, who gets each as an alarm."""


class SpikeSource(Device[SpikesT], ABC):
    """Another acquisition system, which detects spikes itself."""

    @abstractmethod
    def poll(self) -> SpikeBatch:
        """What has arrived since the last call. This must not block."""


class Player(ABC):
    """Stands in for all of a rig's devices, by playing a stored session."""

    @abstractmethod
    def __init__(self, session: Path) -> None: ...

    @abstractmethod
    def streams(self, segment: int) -> list[Stream]: ...

    @abstractmethod
    def play(self, segment: int, block_s: float) -> Iterator[dict[str, Array]]:
        """Each stream's next rows, block by block, in the order that they must be published."""
