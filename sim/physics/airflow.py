"""Flow controllers, valves, vials and tubing: from the rig's outputs to ppm at the animal."""

import numpy as np

from rigctl.config.rig import Rig

from ..dynamics import Delay, Floats, Lag, stream
from ..faults import Faults
from ..settings.odor_path import PathSettings
from .mass_flow import MassFlow
from .odors import Vial, Walls, Wander, walls_of

_UNKNOWN_HEADSPACE_PPM = 200.0
_FLOW_NOISE = 0.002  # of the flow, before the controller's lag
_DIP_S = 0.004
# The sizes of the faults.
_CLOGGED, _WEEPING = 0.7, 0.04
_DIRTY_WALLS, _LONG_TUBING_S = ((0.5, 8.0),), 0.6


class Airflow:
    def __init__(self, rig: Rig, settings: PathSettings, seed: int, faults: Faults) -> None:
        self._rig, self._settings, self._faults = rig, settings, faults
        self._stuck: set[str] = set()
        self._rng = stream(seed, "flow")
        self._controllers = {
            name: MassFlow(settings.flow(name, analog=flow.clocked), flow.full_scale_sccm)
            for name, flow in rig.flow.items()
        }
        dummies = (f"bypass.{rig.line_of(n)}" for n, v in rig.vials.items() if v.valve.by_message)
        self._keys = list(dict.fromkeys([*rig.valves(), *dummies]))
        self._coils = Delay(settings.valve_delay_s, (len(self._keys),))
        self._opening = Delay(settings.valve_opening_s, (len(self._keys),))
        self._vials, self._walls = {}, []
        for name, vial in rig.vials.items():
            traits = settings.odor(odor := rig.odor_of(name))
            nominal = _UNKNOWN_HEADSPACE_PPM if vial.headspace_ppm is None else vial.headspace_ppm
            capacity_scc = settings.vial_capacity_scc
            if name == rig.reference:
                capacity_scc = settings.reference_capacity_scc
            wander = Wander(stream(seed, "vial", name), settings.vial_wander_s)
            self._vials[name] = Vial(nominal * traits.strength, capacity_scc, settings, wander)
            self._walls.append(Walls(walls_of(odor, traits)))
        self._dirt = [Walls(_DIRTY_WALLS) for _ in rig.vials]
        self._pressure = {line: Lag(_DIP_S) for line in rig.odor_lines}
        shape = (len(rig.vials),)
        self._manifold = Lag(settings.manifold_lag_s, shape)
        self._travel = Delay(settings.tubing_delay_s, shape)
        self._detour = Delay(_LONG_TUBING_S, shape)
        self._smear = Lag(settings.tubing_lag_s, shape)
        self.flows_sccm = dict.fromkeys(rig.flow, 0.0)
        self.totals_scc = dict.fromkeys(rig.flow, 0.0)
        self.outlet_sccm = np.zeros(0)
        """What reached the animal in each tick of the last block."""

    def refill_standards(self) -> None:
        for name, vial in self._vials.items():
            if self._rig.vials[name].standard or name == self._rig.reference:
                vial.refill()

    def advance(
        self, setpoints: dict[str, Floats], energised: dict[str, Floats], n: int
    ) -> tuple[dict[str, Floats], Floats]:
        """Each controller's flow in sccm, and each vial's ppm at the animal as (vial, tick)."""
        rig, faults = self._rig, self._faults
        valves = self._valves(energised, n)
        flows, paths = self._flows(setpoints, valves, n)
        supply = [flows[name] for name in rig.flow if name not in (rig.dilutor or ())]
        self.outlet_sccm = total = np.maximum(np.sum(supply, axis=0), 1e-6)
        ppm = np.zeros((len(rig.vials), n))
        for k, (name, vial) in enumerate(self._vials.items()):
            is_open, line = valves[f"vials.{name}"], rig.line_of(name)
            passing = np.maximum(is_open, _WEEPING) if "weeping-vial" in faults else is_open
            if passing.any() and "empty-vial" not in faults:
                through = passing * flows[line] / np.maximum(paths[line], 1)
                if "leaky-vial" in faults:
                    through = np.maximum(through - faults.size("leaky-vial") * total, 0)
                ppm[k] = vial(through, is_open) * through / total * faults.factor("leaky-tubing")
                is_reference = name == rig.reference
                ppm[k] *= faults.factor("reference-strength" if is_reference else "vial-strength")
            else:
                vial.rest(n)
            ppm[k] = self._walls[k](ppm[k])
            if "dirty-tubing" in faults:
                ppm[k] = self._dirt[k](ppm[k])
        if rig.dilutor:
            left = np.maximum(total - flows[rig.dilutor[0]], 1e-6)
            self.outlet_sccm = left + flows[rig.dilutor[1]]
            ppm *= left / self.outlet_sccm
        if rig.final_valve:
            # The walls lie before this valve, and a stream of clean air stands in while it is shut.
            to_animal = valves["final_valve"]
            clean = rig.total_sccm * (0.8 if "unbalanced" in faults else 1)
            self.outlet_sccm = to_animal * self.outlet_sccm + (1 - to_animal) * clean
            ppm = self._manifold(ppm) * to_animal if len(ppm) else ppm
        if "long-tubing" in faults:
            ppm = self._detour(ppm)
        return flows, self._smear(self._travel(ppm)) if len(ppm) else ppm

    def _valves(self, energised: dict[str, Floats], n: int) -> dict[str, Floats]:
        states = np.array([energised.get(key, np.zeros(n)) for key in self._keys], float)
        states = self._coils(states.reshape(-1, n))
        valves = dict(zip(self._keys, np.minimum(states, self._opening(states)), strict=True))
        for key in self._keys if "stuck-valve" in self._faults else ():
            if key.startswith("final_valve" if self._rig.final_valve else "vials."):
                valves[key] = np.maximum.accumulate(valves[key] + (key in self._stuck)).clip(0, 1)
                self._stuck |= {key} if valves[key][-1] else set()
        return valves

    def _flows(
        self, setpoints: dict[str, Floats], valves: dict[str, Floats], n: int
    ) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Each controller's flow, and the number of ways that are open to each odor line."""
        rig, faults, flows, paths = self._rig, self._faults, {}, {}
        noise = 1 + _FLOW_NOISE * self._rng.standard_normal((n, len(rig.flow))).T
        for (name, config), passed in zip(rig.flow.items(), noise, strict=True):
            is_line = config.role == "odor"
            if is_line:
                vials = [valves[f"vials.{v}"] for v in rig.vials if rig.line_of(v) == name]
                paths[name] = opened = np.sum([np.zeros(n), *vials], axis=0)
                # A switch upsets the line's pressure, until the controller has caught up.
                passed *= 1 - self._settings.switch_dip * abs(opened - self._pressure[name](opened))
                passed *= faults.factor("leak")
                if "unbalanced" in faults and not rig.final_valve:
                    passed *= np.where(opened, _CLOGGED, 1)
                if f"bypass.{name}" in valves:
                    paths[name] = opened + 1 - valves[f"bypass.{name}"]
                    passed *= paths[name] > 0
            sluggish = is_line and "sluggish-flow" in faults
            flows[name] = self._controllers[name](setpoints[name], passed, sluggish=sluggish)
            self.flows_sccm[name] = float(flows[name][-1])
            self.totals_scc[name] += float(flows[name].sum()) / 60000
        return flows, paths
