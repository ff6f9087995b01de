"""The neurons behind the rig's electrodes."""

from typing import Any

from rigctl.config.rig import Rig

from .dynamics import Floats
from .faults import Faults
from .fly import Electrode, Neuron
from .open_ephys import OpenEphys
from .settings import SimSettings
from .truth import TruthLog


class Preparation:
    def __init__(
        self, rig: Rig, settings: SimSettings, seed: int, faults: Faults, truth: TruthLog
    ) -> None:
        self._rig, self._truth = rig, truth
        self._file: dict[str, Any] = rig.model_dump()
        drift_ppm, per_tick = settings.spike_clock_drift_ppm, rig.daq.rate_hz // 1000
        self.open_ephys = (
            OpenEphys(self._file["spikes"], drift_ppm, seed, faults) if rig.spikes else None
        )
        self._sensilla = {
            name: (Neuron(seed, name), Electrode(seed, name, per_tick, settings.electrode_noise_mv))
            for name, sensor in rig.sensors.items()
            if sensor.kind == "electrode"
        }

    def advance(self, ppm: Floats, sync: Floats) -> dict[str, Floats]:
        """Each electrode's volts, by sample."""
        fired = list(self.open_ephys.advance(ppm, sync).values()) if self.open_ephys else []
        volts = {}
        for name, (neuron, electrode) in self._sensilla.items():
            fired.append(neuron.advance(ppm))
            gain = self._file["sensors"][name]["gain"]
            volts[name] = electrode.advance(fired[-1][1], len(ppm)) * gain / 1000
        for number, (rate, spike_ticks) in enumerate(fired):
            self._truth.series(f"rate_hz_{number}", rate)
            self._truth.events(f"spikes_{number}", spike_ticks / 1000)
        return volts
