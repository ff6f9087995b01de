"""What the PID's volts mean, by the rig file and by commissioning."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from rigctl.config.parts import at_unit_gain
from rigctl.config.rig import Rig
from rigctl.model.streams import Stream

from .plumbing import idle_share


class Calibration:
    """The PID's calibration. The rig file's own `ppm_per_v` overrides a commissioned one."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._found = rig, rig.commissioned("calibration")
        pid = rig.pid
        self._gain = pid.gain / self._found["gain"] if pid and self._found else 1.0
        self._stated = bool(pid and pid.ppm_per_v is not None)
        self.zero_v: float = pid.zero_v if pid and self._stated else self._found.get("zero_v", 0.0)

    def v_per_ppm(self, vial: str | None) -> float | None:
        """Volts per ppm of a vial's odor. With no vial, only a calibration for all odors counts."""
        if not (pid := self._rig.pid):
            return None
        odor = self._rig.odor_of(vial) if vial else None
        if self._stated:
            return 1 / stated if (stated := pid.stated(odor)) else None
        found = self._found.get("v_per_ppm", {}).get(odor)
        return float(found * self._gain) if found else None

    @property
    def name(self) -> str:
        """An identifier that changes whenever the PID is calibrated anew."""
        pid, records = self._rig.pid, self._rig.commissioning
        dates = [r.when.isoformat() for r in records if r.procedure == "calibration" and r.passed]
        stated = at_unit_gain(pid.ppm_per_v, pid.gain) if pid else None
        return json.dumps([dates[-1:], stated], sort_keys=True)

    def full_volts(self, vial: str) -> float | None:
        """What a vial's nominal headspace would read undiluted."""
        v_per_ppm, headspace_ppm = self.v_per_ppm(vial), self._rig.vials[vial].headspace_ppm
        return v_per_ppm * headspace_ppm if v_per_ppm and headspace_ppm else None

    def measured_volts(self, vial: str) -> float | None:
        """What the vial's undiluted headspace read when the PID was commissioned."""
        found = self._found.get("vials", {}).get(vial, {})
        if found.get("was") != self.identity(vial):
            return None
        v_per_ppm = self._found["v_per_ppm"][self._rig.odor_of(vial)]
        return float(found["headspace_ppm"] * v_per_ppm * self._gain)

    def strength(self, vial: str) -> float:
        """The measured headspace over the nominal; 1 if the rig file has changed for that vial.

        It includes any error that the flow controllers had then.
        """
        found = self._found.get("vials", {}).get(vial, {})
        measured, nominal = found.get("headspace_ppm"), self._rig.vials[vial].headspace_ppm
        same = measured and nominal and found.get("was") == self.identity(vial)
        return float(measured / nominal * found.get("flow_ratio", 1)) if same else 1.0

    @property
    def reference(self) -> tuple[float | None, float]:
        """What the reference puff read when the PID was calibrated, and its flow over setpoint."""
        found, vial = self._found.get("reference", {}), self._rig.reference
        if vial and not self._stated and found.get("was") == self.identity(vial):
            return float(found["volts"] * self._gain), float(found.get("flow_ratio", 1))
        return None, 1.0

    def identity(self, vial: str) -> list[Any]:
        rig = self._rig
        return [rig.odor_of(vial), rig.vials[vial].headspace_ppm, idle_share(rig, vial)]

    def streams(self, streams: Iterable[Stream], v_per_ppm: float | None) -> list[Stream]:
        """The streams, with the PID's channel in ppm.

        Its details allow conversion back to volts.
        """
        name, changed = self._rig.sensor("stimulus"), []
        for stream in streams:
            channels = list(stream.channels)
            for k, channel in enumerate(channels):
                if channel.name == name and v_per_ppm:
                    scaling, limits = np.array(channel.scaling), np.array(channel.limits)
                    scaling[0] -= self.zero_v
                    update = {
                        "unit": "ppm",
                        "scaling": tuple((scaling / v_per_ppm).tolist()),
                        "limits": tuple(((limits - self.zero_v) / v_per_ppm).tolist()),
                        "details": {"zero_v": self.zero_v, "v_per_ppm": v_per_ppm},
                    }
                    channels[k] = channel.model_copy(update=update)
            changed.append(stream.model_copy(update={"channels": tuple(channels)}))
        return changed
