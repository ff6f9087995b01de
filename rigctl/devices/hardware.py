"""A rig's devices as one: command rows go in, samples come out, and it can be made safe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from rigctl.analysis.arrays import Array
from rigctl.config import registry
from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.errors import DeviceError, explain
from rigctl.model.base import TICK_HZ
from rigctl.model.streams import Channel

from .interfaces import (
    AnalogInput,
    Camera,
    ClockedFlowController,
    Daq,
    Device,
    FlowController,
    ValveBank,
    Wiring,
)
from .wire import Wire

LOGIC_RANGE_V = (-10.0, 10.0)
LOGIC_LEVELS_V = (0.8, 2.0)


class Hardware:
    def __init__(self, rig: Rig, wire: Wire) -> None:
        self.rig, self.wire, self.layout = rig, wire, Layout(rig)
        self.samples_per_tick = rig.daq.rate_hz // TICK_HZ
        self.daq: Daq[Any] = registry.load("daq", rig.daq.driver)(rig.daq, wire)
        flows = {name: registry.load("flow", c.driver)(c, wire) for name, c in rig.flow.items()}
        self.clocked_flows = {
            n: f for n, f in flows.items() if isinstance(f, ClockedFlowController)
        }
        self.message_flows = {n: f for n, f in flows.items() if isinstance(f, FlowController)}
        valves = rig.valves()
        banks: dict[str, ValveBank[Any]] = {
            driver: registry.load("valve", driver)(
                {key: valve for key, valve in valves.items() if valve.driver == driver}, wire
            )
            for driver in {valve.driver for valve in valves.values()}
        }
        self._banks = {key: banks[valve.driver] for key, valve in valves.items()}
        self._clocked_valves = [key for key in valves if key != "final_valve"]
        self._sensors = {
            name: registry.load("sensor", c.driver)(c, wire) for name, c in rig.sensors.items()
        }
        self.camera: Camera[Any] | None = (
            wire.camera_class(rig.camera)(rig.camera, wire) if rig.camera else None
        )
        self._devices: dict[str, Device[Any]] = {"daq": self.daq}
        self._devices |= {f"flow.{name}": flow for name, flow in flows.items()}
        self._devices |= {f"valves ({driver})": bank for driver, bank in banks.items()}
        self._devices |= {f"sensors.{name}": sensor for name, sensor in self._sensors.items()}
        self._devices |= {"camera": self.camera} if self.camera else {}
        self._connected: list[str] = []
        self._imaging_ticks = 0
        self.wiring = self._wiring()

    def connect(self) -> None:
        """Try every device, and report all the failures together."""
        if problems := self.try_to_connect(list(self._devices)):
            raise DeviceError("\n".join(problems))

    def try_to_connect(self, places: list[str]) -> list[str]:
        problems: list[str] = []
        self._connected += [p for p in places if _attempt(p, self._devices[p].connect, problems)]
        return problems

    def start(self, rows: Array) -> tuple[float, list[Channel]]:
        """Start the clock with `rows` queued. Gives its true rate, and the input channels."""
        self._imaging_ticks = 0
        with blame("daq"):
            timing = self.daq.start(self.wiring, *self._samples(rows))
        channels = []
        for wired, to_volts in zip(self.wiring.inputs, timing.scaling, strict=True):
            scaling = Polynomial(wired.signal.scaling)(Polynomial(to_volts)).coef
            limits = np.sort(wired.signal.in_unit(np.array(wired.range_v)))
            changes = {"scaling": tuple(scaling.tolist()), "limits": tuple(limits.tolist())}
            channels.append(wired.signal.model_copy(update=changes))
        return timing.rate_hz, channels

    def write(self, rows: Array) -> None:
        with blame("daq"):
            self.daq.write(*self._samples(rows))

    def read(self, n_ticks: int, at_most: int) -> Array:
        """`n_ticks` of samples, or as many more as are already waiting."""
        with blame("daq"):
            if at_most > n_ticks:
                n_ticks = min(max(n_ticks, self.daq.available() // self.samples_per_tick), at_most)
            return self.daq.read(n_ticks * self.samples_per_tick)

    def set_final_valve(self, on: bool) -> None:
        with blame("final_valve"):
            self.daq.set_lines(self._levels(["final_valve"], on))

    def shut_off_odor(self) -> list[str]:
        """Release the valves and set the analog flows safe, at once. Gives what failed."""
        problems: list[str] = []
        if "daq" not in self._connected:
            return problems
        safe = self.wiring.safe_levels
        for place, lines in (
            ("final_valve", self.wiring.unclocked_lines),
            ("valves", self.wiring.clocked_lines),
        ):
            _attempt(place, self.daq.set_lines, problems, {line: safe[line] for line in lines})
        setpoints = self._samples(self.layout.safe[None])[0][:, 0].tolist()
        volts = dict(zip(self.wiring.outputs, setpoints, strict=True))
        _attempt("flow", self.daq.set_volts, problems, volts, self.wiring.outputs)
        return problems

    def make_safe(self) -> list[str]:
        """No odor, no light, and clean air from the carrier. Gives what failed."""
        problems = self.shut_off_odor()
        for name in sorted(self.message_flows, key=lambda name: name == self.rig.carrier):
            flow = self.message_flows[name]
            if (place := f"flow.{name}") in self._connected:
                sccm = float(self.layout.safe[self.layout.flows[name]])
                _attempt(place, flow.set_flow, problems, sccm)
        return problems

    def close(self) -> None:
        while self._connected:
            _attempt("", self._devices[self._connected.pop()].close, [])
        _attempt("", self.wire.close, [])

    def _levels(self, keys: list[str], on: bool) -> dict[str, bool]:
        banks = self._banks
        return {banks[k].line(k): bool(banks[k].levels(k, np.array(on))) for k in keys}

    def _wiring(self) -> Wiring:
        rig = self.rig
        inputs = [
            AnalogInput(s.config.channel, s.config.range_v, s.signal(name), s.config.terminal)
            for name, s in self._sensors.items()
        ]
        inputs += filter(None, (flow.readback(name) for name, flow in self.clocked_flows.items()))
        clocked, unclocked = self._levels(self._clocked_valves, False), {}
        if rig.final_valve:
            unclocked = self._levels(["final_valve"], False)
            details = {"active_high": not next(iter(unclocked.values()))}
            signal = Channel(name="final_valve", kind="valve", unit="V", details=details)
            inputs.append(AnalogInput(rig.final_valve.loopback, LOGIC_RANGE_V, signal))
        if rig.camera:
            clocked[rig.camera.trigger] = False
            signal = Channel(name="exposure", kind="exposure", unit="V")
            inputs.append(AnalogInput(rig.camera.exposure, LOGIC_RANGE_V, signal))
        outputs = dict(flow.output() for flow in self.clocked_flows.values())
        return Wiring(inputs, outputs, list(clocked), list(unclocked), unclocked | clocked)

    def _samples(self, rows: Array) -> tuple[Array, Array]:
        volts = [f.volts(rows[:, self.layout.flows[n]]) for n, f in self.clocked_flows.items()]
        levels = [
            self._banks[key].levels(key, rows[:, self.layout.valves[key]] > 0)
            for key in self._clocked_valves
        ]
        if self.rig.camera:
            levels.append(self._triggers(rows[:, self.layout.camera] > 0, self.rig.camera.rate_hz))
        return self._held(volts, len(rows), np.float64), self._held(levels, len(rows), bool)

    def _held(self, values: list[Array], n_ticks: int, dtype: type) -> Array:
        return np.array(values, dtype).reshape(-1, n_ticks).repeat(self.samples_per_tick, axis=1)

    def _triggers(self, imaging: Array, rate_hz: float) -> Array:
        """A one-tick pulse per frame, counted from the start of each burst."""
        index = np.arange(len(imaging))
        last_off = np.maximum.accumulate(np.where(imaging, -1 - self._imaging_ticks, index))
        age = index - last_off - 1
        self._imaging_ticks = int(age[-1]) + 1
        pulses: Array = imaging & (age * rate_hz // TICK_HZ > (age - 1) * rate_hz // TICK_HZ)
        return pulses


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Say which device a failure came from."""
    try:
        yield
    except (DeviceError, OSError) as error:
        raise DeviceError(f"{place}: {explain(error)}") from error


def _attempt(place: str, step: Callable[..., None], problems: list[str], *args: Any) -> bool:
    try:
        step(*args)
    except Exception as error:  # whatever it was, the next device must still be tried
        problems.append(f"{place}: {explain(error)}")
        return False
    return True
