"""The one physical model behind every emulated wire. It is wired as the rig file says."""

from pathlib import Path
from typing import Any

import numpy as np

from rigctl.config.rig import Rig

from .airflow import Airflow
from .dynamics import Floats, Lag, stream
from .faults import Faults
from .mouse import LOGIC_HIGH_V, Mouse
from .preparation import Preparation
from .settings import SimSettings
from .truth import TruthLog

_READBACK_ZERO_V = 0.01
_PID_ZERO_V = 0.05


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
        self._pid_lag, self._pid_rng = Lag(0.0006), stream(seed, "pid")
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
        flows, ppm = self.airflow.advance(self._setpoints(outputs, off), energised, n)
        total_ppm = ppm.sum(axis=0)
        self.truth.series("concentration_ppm", total_ppm)
        inputs = self._readbacks(flows)
        inputs |= self.mouse.advance(ppm, outputs, energised.get("light", off + 1))
        sync = outputs.get(rig.spikes.sync, off) if rig.spikes else off
        signals = self.preparation.advance(total_ppm, sync)
        pid = self._pid_lag(total_ppm).repeat(self.per_tick)
        for name, sensor in self.file["sensors"].items():
            if rig.sensors[name].kind == "stimulus":
                signals[name] = self._pid_volts(pid, sensor)
            dead = "dead-pid" if rig.sensors[name].kind == "stimulus" else "dead-sensor"
            if name in signals and dead not in self.faults:
                inputs[sensor["channel"]] = signals[name]
        if rig.final_valve and "dead-loopback" not in self.faults:
            line = self._valves["final_valve"]["line"]
            inputs[rig.final_valve.loopback] = LOGIC_HIGH_V * outputs.get(line, off)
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
        return inputs

    def _pid_volts(self, ppm: Floats, sensor: dict[str, Any]) -> Floats:
        zero, gain = _PID_ZERO_V, self.settings.pid_v_per_ppm
        if sensor.get("ppm_per_v"):
            zero, gain = sensor["zero_v"], 1 / sensor["ppm_per_v"]
        noise = self.settings.pid_noise_v * self._pid_rng.standard_normal(len(ppm))
        return np.minimum(zero + gain * ppm + noise, 10)
