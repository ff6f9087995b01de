"""Flow controllers, valves, vials and tubing: from the rig's outputs to ppm at the animal."""

import numpy as np

from rigctl.config.rig import Rig

from .dynamics import Delay, Floats, Lag, stream
from .faults import Faults
from .settings import SimSettings

_UNKNOWN_HEADSPACE_PPM = 200.0
_FLOW_NOISE = 0.002  # of the flow, before the controller's lag


class Airflow:
    def __init__(self, rig: Rig, settings: SimSettings, seed: int, faults: Faults) -> None:
        self._rig, self._faults = rig, faults
        self._stuck: set[str] = set()
        self._rng = stream(seed, "flow")
        self._controllers = {
            name: Lag(settings.analog_flow_lag_s if flow.clocked else settings.serial_flow_lag_s)
            for name, flow in rig.flow.items()
        }
        dummies = (f"bypass.{rig.line_of(n)}" for n, v in rig.vials.items() if v.valve.by_message)
        self._keys = list(dict.fromkeys([*rig.valves(), *dummies]))
        self._valves = Delay(settings.valve_delay_s, (len(self._keys),))
        shape = (len(rig.vials),)
        self._manifold = Lag(settings.manifold_lag_s, shape)
        self._travel = Delay(settings.tubing_delay_s, shape)
        self._smear = Lag(settings.tubing_lag_s, shape)
        self.headspace_ppm = {
            name: _UNKNOWN_HEADSPACE_PPM if vial.headspace_ppm is None else vial.headspace_ppm
            for name, vial in rig.vials.items()
        }
        self.flows_sccm = dict.fromkeys(rig.flow, 0.0)
        self.totals_scc = dict.fromkeys(rig.flow, 0.0)

    def advance(
        self, setpoints: dict[str, Floats], energised: dict[str, Floats], n: int
    ) -> tuple[dict[str, Floats], Floats]:
        """Each controller's flow in sccm, and each vial's ppm at the animal as (vial, tick)."""
        rig = self._rig
        states = np.array([energised.get(key, np.zeros(n)) for key in self._keys], float).reshape(
            -1, n
        )
        valves = dict(zip(self._keys, self._valves(states), strict=True))
        if "stuck-valve" in self._faults:
            for key in self._keys:
                if key.startswith("final_valve" if rig.final_valve else "vials."):
                    valves[key] = np.maximum.accumulate(valves[key] + (key in self._stuck)).clip(
                        0, 1
                    )
                    self._stuck |= {key} if valves[key][-1] else set()
        noise = 1 + _FLOW_NOISE * self._rng.standard_normal((n, len(rig.flow))).T
        flows, paths = {}, {}
        for (name, config), jitter in zip(rig.flow.items(), noise, strict=True):
            vials = [valves[f"vials.{v}"] for v in rig.vials if rig.line_of(v) == name]
            wanted = np.clip(setpoints[name], 0, config.full_scale_sccm) * jitter
            if "leak" in self._faults and config.role == "odor":
                wanted = wanted / 2
            paths[name] = np.sum(vials, axis=0)
            if f"bypass.{name}" in valves:
                paths[name] = paths[name] + 1 - valves[f"bypass.{name}"]
                wanted = wanted * (paths[name] > 0)
            flows[name] = self._controllers[name](wanted)
            self.flows_sccm[name] = float(flows[name][-1])
            self.totals_scc[name] += float(flows[name].sum()) / 60000

        supply = [flows[name] for name in rig.flow if name not in (rig.dilutor or ())]
        total = np.maximum(np.sum(supply, axis=0), 1e-6)
        ppm = np.zeros((len(rig.vials), n))
        for k, name in enumerate(rig.vials):
            if (is_open := valves[f"vials.{name}"]).any() and "empty-vial" not in self._faults:
                line = rig.line_of(name)
                through = is_open * flows[line] / np.maximum(paths[line], 1)
                ppm[k] = self.headspace_ppm[name] * through / total
        if not len(ppm):
            return flows, ppm
        if rig.dilutor:
            left = np.maximum(total - flows[rig.dilutor[0]], 1e-6)
            ppm *= left / (left + flows[rig.dilutor[1]])
        if rig.final_valve:
            ppm = self._manifold(ppm) * valves["final_valve"]
        return flows, self._smear(self._travel(ppm))
