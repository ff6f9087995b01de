"""The neurons behind the rig's electrodes."""

from typing import Any

import numpy as np

from rigctl.config.rig import Rig

from .animals.electrode import Electrode
from .animals.fly import Firing, Neuron
from .dynamics import Floats
from .faults import Faults
from .open_ephys import OpenEphys
from .settings.simulation import SimSettings
from .truth import TruthLog

_INJURY_HZ = 25


class Preparation:
    def __init__(
        self, rig: Rig, settings: SimSettings, seed: int, faults: Faults, truth: TruthLog
    ) -> None:
        self._faults, self._truth, self._b_rate_hz = faults, truth, settings.b_rate_hz
        self._file: dict[str, Any] = rig.model_dump()
        drift_ppm, per_tick = settings.spike_clock_drift_ppm, rig.daq.rate_hz // 1000
        self.open_ephys = (
            OpenEphys(self._file["spikes"], drift_ppm, seed, faults) if rig.spikes else None
        )
        self._sensilla = {
            name: (
                Neuron(seed, name),
                Firing(seed, name, "B"),
                Electrode(seed, name, per_tick, settings),
            )
            for name, sensor in rig.sensors.items()
            if sensor.kind == "electrode"
        }

    def advance(self, ppm: Floats, sync: Floats) -> dict[str, Floats]:
        """Each electrode's volts, by sample."""
        fired = list(self.open_ephys.advance(ppm, sync).values()) if self.open_ephys else []
        volts = {}
        injury_hz = _INJURY_HZ * ("damaged-cell" in self._faults)
        for name, (a, b, electrode) in self._sensilla.items():
            # Like ab2B in acetone, B takes no notice of the odor.
            b_ticks = b.advance(np.full(len(ppm), self._b_rate_hz))
            self._truth.events(f"spikes_{len(fired)}_B", b_ticks / 1000)
            fired.append(a.advance(ppm, injury_hz))
            gain = self._file["sensors"][name]["gain"]
            volts[name] = electrode.advance(fired[-1][1], b_ticks, len(ppm)) * gain / 1000
        for number, (rate, spike_ticks) in enumerate(fired):
            self._truth.series(f"rate_hz_{number}", rate)
            self._truth.events(f"spikes_{number}", spike_ticks / 1000)
        return volts
