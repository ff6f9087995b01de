"""The one physical model behind every emulated wire. It is wired as the rig file says."""

from pathlib import Path
from typing import Any

import numpy as np

from rigctl.config.parts import PidConfig
from rigctl.config.rig import Rig

from .animals.mouse import LOGIC_HIGH_V, Mouse
from .dynamics import Floats
from .faults import Faults
from .physics.airflow import Airflow
from .physics.pid import Pid
from .preparation import Preparation
from .settings.simulation import SimSettings
from .truth import TruthLog

_READBACK_ZERO_V = 0.01
_OUTLET_V_PER_SCCM = 0.002


class World:
    def __init__(
        self, rig: Rig, settings: SimSettings, seed: int, folder: Path, faults: Faults
    ) -> None:
        self.rig, self.settings, self.faults = rig, settings, faults
        # Driver-specific keys are read as plain data: this plug-in cannot import the drivers.
        self.file: dict[str, Any] = rig.model_dump()
        self._valves = {key: valve.model_dump() for key, valve in rig.valves().items()}
        self.tick = 0
        self.per_tick = rig.daq.rate_hz // 1000
        self.serial_setpoints = {name: 0.0 for name, flow in rig.flow.items() if not flow.clocked}
        self.followed_sccm = dict.fromkeys(rig.flow, 0.0)
        self.held_flows: set[str] = set()
        self.serial_valves: dict[str, bool] = {}
        self.airflow = Airflow(rig, settings, seed, faults)
        self.truth = TruthLog(folder)
        self._pids = {
            name: Pid(name, sensor, rig, settings, seed)
            for name, sensor in rig.sensors.items()
            if isinstance(sensor, PidConfig)
        }
        # The reference is chosen to leave the neuron alone.
        self._stimulating = np.array([name != rig.reference for name in rig.vials], float)
        self.preparation = Preparation(rig, settings, seed, faults, self.truth)
        self.mouse = Mouse(rig, settings, seed, faults, self.truth)
        self.open_ephys, self.microscope = self.preparation.open_ephys, self.mouse.microscope

    def advance(self, outputs: dict[str, Floats], n: int) -> dict[str, Floats]:
        """From the level of each output in each tick, to volts by tick or by sample."""
        rig, off = self.rig, np.zeros(n)
        energised = {
            key: (outputs.get(valve["line"], off) > 0) == valve["active_high"]
            for key, valve in self._valves.items()
            if "line" in valve
        }
        energised |= {key: off + on for key, on in self.serial_valves.items()}
        if rig.final_valve and rig.final_valve.hardware_gate:
            energised["final_valve"] = self.mouse.gate(energised["final_valve"]) > 0
        flows, ppm = self.airflow.advance(self._setpoints(outputs, off), energised, n)
        total_ppm = self._stimulating @ ppm
        self.truth.series("concentration_ppm", total_ppm)
        inputs = self._readbacks(flows)
        inputs |= self.mouse.advance(ppm, outputs, energised.get("light", off + 1))
        sync = outputs.get(rig.spikes.sync, off) if rig.spikes else off
        signals = self.preparation.advance(total_ppm, sync)
        signals |= {name: pid.advance(ppm, self.faults) for name, pid in self._pids.items()}
        if rig.outlet_flow:
            signals[rig.outlet_flow] = _OUTLET_V_PER_SCCM * self.airflow.outlet_sccm
        for name, sensor in self.file["sensors"].items():
            dead = "dead-pid" if rig.sensors[name].kind == "stimulus" else "dead-sensor"
            if name in signals and dead not in self.faults:
                inputs[sensor["channel"]] = signals[name]
        if rig.final_valve and "dead-loopback" not in self.faults:
            high = energised["final_valve"] == self._valves["final_valve"]["active_high"]
            inputs[rig.final_valve.loopback] = LOGIC_HIGH_V * high
        self.tick += n
        return inputs

    def _setpoints(self, outputs: dict[str, Floats], off: Floats) -> dict[str, Floats]:
        setpoints = {name: off + sccm for name, sccm in self.serial_setpoints.items()}
        for name, flow in self.file["flow"].items():
            if name not in setpoints:
                zero, full = flow["setpoint_v"]
                share = (outputs.get(flow["setpoint"], off) - zero) / (full - zero)
                setpoints[name] = share * flow["full_scale_sccm"]
            elif (quirks := self.settings.devices.get(name)) and quirks.ramp_sccm_per_s:
                reach = np.arange(1, len(off) + 1) * quirks.ramp_sccm_per_s / 1000
                was = self.followed_sccm[name]
                setpoints[name] = np.clip(setpoints[name], was - reach, was + reach)
            if name in self.held_flows:
                setpoints[name] = off + self.followed_sccm[name]
            self.followed_sccm[name] = float(setpoints[name][-1])
        return setpoints

    def _readbacks(self, flows: dict[str, Floats]) -> dict[str, Floats]:
        inputs = {}
        for name, flow in self.file["flow"].items():
            if flow.get("readback"):
                zero, full = flow["readback_v"]
                share = flows[name] / flow["full_scale_sccm"]
                inputs[flow["readback"]] = zero + np.maximum(
                    share * (full - zero), _READBACK_ZERO_V
                )
        if "swapped-readbacks" in self.faults:
            first, second = list(inputs)[:2]
            inputs[first], inputs[second] = inputs[second], inputs[first]
        return inputs
