"""The animal under the microscope: its breath, its bulb, and what the sensors see of them."""

from typing import Any

import numpy as np

from rigctl.config.rig import Rig

from ..dynamics import Floats
from ..faults import Faults
from ..settings.simulation import SimSettings
from ..truth import TruthLog
from .breathing import Breathing, HardwareGate, SniffSensor
from .bulb import Bulb
from .microscope import Microscope

LOGIC_HIGH_V = 5.0
# A sniff samples the odor this long after it starts.
_SAMPLING_TICKS = 10


class Mouse:
    def __init__(
        self, rig: Rig, settings: SimSettings, seed: int, faults: Faults, truth: TruthLog
    ) -> None:
        self._rig, self._faults, self._truth, self._tick = rig, faults, truth, 0
        self._file: dict[str, Any] = rig.model_dump()
        self._sniff_sensors = {
            name: SniffSensor(
                seed, name, sensor["sensor"], sensor["polarity"] or settings.sniff_polarity
            )
            for name, sensor in self._file["sensors"].items()
            if rig.sensors[name].kind == "sniff"
        }
        self._breathing = None
        if self._sniff_sensors or rig.camera:
            self._breathing = Breathing(seed, settings.breathing_hz)
        self._sniffs: list[int] = []
        self.microscope = None
        if rig.camera:
            odors = [vial.odor or name for name, vial in rig.vials.items()]
            self._bulb = bulb = Bulb(seed, settings.glomeruli, odors, settings)
            shape = rig.camera.shape_px or (256, 256)
            self.microscope = Microscope(seed, bulb, shape, rig.camera.rate_hz, settings, truth)
            truth.constant("receptors", bulb.receptors)
            truth.constant("receptor_clusters", bulb.clusters)
            truth.constant("odor_directions", bulb.odor_directions)
        self._gate = HardwareGate()

    def gate(self, armed: Floats) -> Floats:
        """What an external gate on the mouse's breath gives the final valve in the next ticks."""
        flow = self._breathing.ahead(len(armed)) if self._breathing else np.zeros(len(armed))
        return self._gate.advance(armed, flow * ("dead-sensor" not in self._faults))

    def advance(self, ppm: Floats, outputs: dict[str, Floats], light: Floats) -> dict[str, Floats]:
        """From each vial's ppm at the nose as (vial, tick), to volts by the board's input."""
        flow = self._breathe(self._breathing, ppm) if self._breathing else np.zeros(len(light))
        inputs = {
            self._rig.sensors[name].channel: sensor.advance(flow)
            for name, sensor in self._sniff_sensors.items()
        }
        if "dead-sensor" in self._faults:
            inputs = {}
        if (camera := self._rig.camera) and self.microscope:
            trigger = outputs.get(camera.trigger, np.zeros(len(light)))
            exposure = self.microscope.advance(trigger, light, flow)
            inputs[camera.exposure] = LOGIC_HIGH_V * exposure
        self._tick += len(light)
        return inputs

    def _breathe(self, breathing: Breathing, ppm: Floats) -> Floats:
        n = ppm.shape[1]
        flow, onsets = breathing.advance(n)
        self._truth.series("airflow", flow)
        self._truth.events("inhalations", np.array(onsets) / 1000)
        self._sniffs += onsets if self.microscope else []
        while self._sniffs and (k := self._sniffs[0] + _SAMPLING_TICKS - self._tick) < n:
            time_s = self._sniffs.pop(0) / 1000
            if (latencies := self._bulb.inhale(time_s, ppm[:, k])) is not None:
                self._truth.events("onsets", np.concatenate([[time_s], latencies])[None])
        return flow
