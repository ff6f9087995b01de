"""The DAQ board with all that is wired to it: command rows go in, and samples come out."""

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core import logs
from rigctl.core.arrays import Array
from rigctl.model.base import TICK_HZ
from rigctl.model.streams import Channel

from .interfaces import AnalogInput, ClockedFlowController, Daq, LineValves, Pulses, Sensor, Wiring
from .pulses import FrameTriggers, SyncPulses

LOGIC_RANGE_V = (-10.0, 10.0)
LOGIC_LEVELS_V = (0.8, 2.0)


class Board:
    def __init__(
        self,
        rig: Rig,
        layout: Layout,
        daq: Daq[Any],
        flows: dict[str, ClockedFlowController[Any]],
        banks: dict[str, LineValves[Any]],
        sensors: dict[str, Sensor[Any]],
    ) -> None:
        self._rig, self._layout, self.daq = rig, layout, daq
        self._flows, self._banks = flows, banks
        self.samples_per_tick = rig.daq.rate_hz // TICK_HZ
        self._unclocked = [k for k in banks if k == "final_valve" or not rig.daq.clocked_outputs]
        self._clocked = [key for key in banks if key not in self._unclocked]
        self.wiring = self._wiring(sensors)
        self._held = layout.safe.copy()
        self.sync = SyncPulses()

    def start(self, rows: Array, *, triggered: bool = False) -> tuple[float, list[Channel]]:
        """Start the clock with `rows` queued. Gives its true rate, and the input channels."""
        self._triggers = FrameTriggers(self._rig.camera.rate_hz if self._rig.camera else 0)
        self.sync = SyncPulses()
        timing = self.daq.start(self.wiring, *self._samples(rows), triggered=triggered)
        channels = []
        for wired, to_volts in zip(self.wiring.inputs, timing.scaling, strict=True):
            scaling = Polynomial(wired.signal.scaling)(Polynomial(to_volts)).coef
            limits = np.sort(wired.signal.in_unit(np.array(wired.range_v)))
            changes = {"scaling": tuple(scaling.tolist()), "limits": tuple(limits.tolist())}
            channels.append(wired.signal.model_copy(update=changes))
        return timing.rate_hz, channels

    def write(self, rows: Array) -> None:
        self.daq.write(*self._samples(rows))

    def read(self, n_ticks: int, at_most: int) -> Array:
        """`n_ticks` of samples, or as many more as are already waiting."""
        if at_most > n_ticks:
            n_ticks = min(max(n_ticks, self.daq.available() // self.samples_per_tick), at_most)
        return self.daq.read(n_ticks * self.samples_per_tick)

    def follow(self, row: Array) -> None:
        """Bring the outputs that have no clock into line with the row that plays now."""
        layout, changed = self._layout, row != self._held
        if keys := [key for key in self._unclocked if changed[layout.valves[key]]]:
            # A path opens before another shuts, so that the flow always has a way out.
            opening = [key for key in keys if self._is_open(key, row)]
            shutting = [key for key in keys if key not in opening]
            levels = self._levels(opening + shutting, row)
            self.daq.set_lines(levels)
            if logs.wants_traffic():
                logs.log.info("daq lines set to %s", levels)
        if not self._rig.daq.clocked_outputs and any(changed[layout.flows[n]] for n in self._flows):
            self.set_flows(row)
        if self.wiring.pulses and changed[layout.camera]:
            self.daq.set_pulses(bool(row[layout.camera]))
        self._held = row.copy()

    def release_unclocked(self) -> None:
        self._held = self._layout.safe.copy()
        self.daq.set_lines(self._levels(self._unclocked, self._held))

    def release_clocked(self) -> None:
        self.daq.set_lines(
            {line: self.wiring.safe_levels[line] for line in self.wiring.clocked_lines}
        )
        if self.wiring.pulses:
            self.daq.set_pulses(False)

    def set_flows(self, row: Array) -> None:
        volts = [float(values[0]) for values in self._volts(row[None])]
        self.daq.set_volts(dict(zip(self.wiring.outputs, volts, strict=True)), self.wiring.outputs)

    def _is_open(self, key: str, row: Array) -> bool:
        is_energised = bool(row[self._layout.valves[key]])
        return not is_energised if key.startswith("bypass.") else is_energised

    def _levels(self, keys: list[str], row: Array) -> dict[str, bool]:
        banks, columns = self._banks, self._layout.valves
        return {banks[k].line(k): bool(banks[k].levels(k, row[columns[k]] > 0)) for k in keys}

    def _volts(self, rows: Array) -> list[Array]:
        return [flow.volts(rows[:, self._layout.flows[name]]) for name, flow in self._flows.items()]

    def _wiring(self, sensors: dict[str, Sensor[Any]]) -> Wiring:
        rig, safe, pulses = self._rig, self._layout.safe, None
        inputs = [
            AnalogInput(s.config.channel, s.config.range_v, s.signal(name), s.config.terminal)
            for name, s in sensors.items()
        ]
        inputs += filter(None, (flow.readback(name) for name, flow in self._flows.items()))
        clocked, unclocked = self._levels(self._clocked, safe), self._levels(self._unclocked, safe)
        if rig.final_valve:
            details = {"active_high": not next(iter(unclocked.values()))}
            signal = Channel(name="final_valve", kind="valve", unit="V", details=details)
            inputs.append(AnalogInput(rig.final_valve.loopback, LOGIC_RANGE_V, signal))
        if camera := rig.camera:
            if camera.by_counter:
                pulses = Pulses(camera.trigger, camera.rate_hz, camera.trigger_pin)
            else:
                clocked[camera.trigger] = False
            signal = Channel(name="exposure", kind="exposure", unit="V")
            inputs.append(AnalogInput(camera.exposure, LOGIC_RANGE_V, signal))
        if rig.spikes:
            clocked[rig.spikes.sync] = False
        outputs = dict(flow.output() for flow in self._flows.values())
        return Wiring(inputs, outputs, list(clocked), list(unclocked), unclocked | clocked, pulses)

    def _samples(self, rows: Array) -> tuple[Array, Array]:
        columns = self._layout.valves
        levels = [self._banks[key].levels(key, rows[:, columns[key]] > 0) for key in self._clocked]
        if self._rig.camera and not self.wiring.pulses:
            levels.append(self._triggers(rows[:, self._layout.camera] > 0))
        if self._rig.spikes:
            levels.append(self.sync(len(rows)))
        volts, lines = (
            np.array(values, dtype).reshape(-1, len(rows)).repeat(self.samples_per_tick, axis=1)
            for values, dtype in ((self._volts(rows), np.float64), (levels, np.bool_))
        )
        return volts, lines
