"""All of a rig's devices: built from its file, connected together, and made safe together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core import registry
from rigctl.core.logs import log
from rigctl.errors import DeviceError, explain
from rigctl.model.alarms import Alarm, AlarmCode

from .board import Board
from .interfaces import (
    Camera,
    ClockedFlowController,
    Device,
    FlowController,
    FlowMeter,
    LineValves,
    MessageValves,
    SpikeSource,
)
from .wire import Wire

_SAFE_ORDER = ("odor", "dilutor-vacuum", "dilutor-air", "carrier")


class Hardware:
    def __init__(self, rig: Rig, wire: Wire) -> None:
        self.rig, self.wire, self.layout = rig, wire, Layout(rig)

        def build(kind: str, config: Any) -> Any:
            return registry.load(kind, config.driver)(config, wire)

        valves = rig.valves()
        banks = {
            driver: registry.load("valve", driver)(
                {key: valve for key, valve in valves.items() if valve.driver == driver}, wire
            )
            for driver in sorted({valve.driver for valve in valves.values()})
        }
        names = sorted(rig.flow, key=lambda name: _SAFE_ORDER.index(rig.flow[name].role))
        flows = {name: build("flow", rig.flow[name]) for name in names}
        sensors = {name: build("sensor", config) for name, config in rig.sensors.items()}
        self.board = Board(
            rig,
            self.layout,
            build("daq", rig.daq),
            {n: flows[n] for n in rig.flow if isinstance(flows[n], ClockedFlowController)},
            {
                k: banks[v.driver]
                for k, v in valves.items()
                if isinstance(banks[v.driver], LineValves)
            },
            sensors,
        )
        self.meters = {n: flows[n] for n in rig.flow if isinstance(flows[n], FlowMeter)}
        self.message_valves = {
            f"valves ({driver})": b for driver, b in banks.items() if isinstance(b, MessageValves)
        }
        self.camera: Camera[Any] | None = (
            wire.camera_class(rig.camera)(rig.camera, wire) if rig.camera else None
        )
        self.spikes: SpikeSource[Any] | None = build("spikes", rig.spikes) if rig.spikes else None
        self.devices: dict[str, Device[Any]] = {"daq": self.board.daq}
        self.devices |= {f"valves ({driver})": bank for driver, bank in banks.items()}
        self.devices |= {f"flow.{name}": flow for name, flow in flows.items()}
        self._switches = list(self.devices)
        self.devices |= {f"sensors.{name}": sensor for name, sensor in sensors.items()}
        self.devices |= {"camera": self.camera} if self.camera else {}
        self.devices |= {"spikes": self.spikes} if self.spikes else {}
        self._connected: list[str] = []

    def connect(self, *, only_outputs: bool = False) -> list[Alarm]:
        """Try every device, and make each safe as soon as it answers. Gives all that failed."""
        problems: list[Alarm] = []
        for place in self._switches if only_outputs else self.devices:
            if _attempt(place, self.devices[place].connect, problems):
                self._connected.append(place)
                problems += self._make_safe(place)
        return problems

    def describe(self) -> dict[str, dict[str, Any]]:
        """What each connected device says of itself."""
        found = {}
        for place in self._connected:
            with blame(place):
                found[place] = self.devices[place].describe()
        return found

    def shut_off_odor(self) -> list[Alarm]:
        """Make the board's own outputs safe, which takes no time. Gives what failed."""
        return self._make_safe("daq") if "daq" in self._connected else []

    def make_safe(self) -> list[Alarm]:
        """No odor, no light, and clean air from the carrier. Gives what failed."""
        return [problem for place in self._connected for problem in self._make_safe(place)]

    def close(self) -> None:
        while self._connected:
            _attempt("", self.devices[self._connected.pop()].close, [])
        _attempt("", self.wire.close, [])

    def _make_safe(self, place: str) -> list[Alarm]:
        device, safe = self.devices[place], self.layout.safe
        problems: list[Alarm] = []
        if place == "daq":
            _attempt(place, self.board.release_unclocked, problems)
            _attempt(place, self.board.release_clocked, problems)
            _attempt(place, self.board.set_flows, problems, safe)
        elif isinstance(device, MessageValves):
            _attempt(place, device.release_all, problems)
        elif isinstance(device, FlowController):
            sccm = float(safe[self.layout.flows[place.removeprefix("flow.")]])
            _attempt(place, device.set_flow, problems, sccm)
        return list(dict.fromkeys(problems))


def check_by_hand(problems: str) -> str:
    return f"Check the rig by hand; these could not be made safe:\n{problems}"


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Say which device a failure came from."""
    try:
        yield
    except (DeviceError, OSError) as error:
        raise DeviceError(_alarm(place, error)) from error


def _alarm(place: str, error: Exception) -> Alarm:
    text = "\n".join(f"{place}: {line}" for line in explain(error).splitlines())
    return Alarm(AlarmCode.DEVICE, text, place)


def _attempt(place: str, step: Callable[..., None], problems: list[Alarm], *args: Any) -> bool:
    try:
        step(*args)
    except Exception as error:  # whatever it was, the next device must still be tried
        log.exception("%s failed", place or "Closing a device")
        problems.append(_alarm(place, error))
        return False
    return True
