"""Sets the simulator's odor path from what commissioning measured on the real rig."""

import json
from typing import Any

import numpy as np

from rigctl.config.rig import Rig

from .settings.simulation import SimSettings


def settings_for(rig: Rig) -> SimSettings:
    """The rig file's own [simulation] keys go first."""
    return SimSettings.model_validate(_merged(measured(rig), rig.simulation))


def measured(rig: Rig) -> dict[str, Any]:
    """As a [simulation] table. Simulated records would only show the simulator to itself."""
    rig = rig.as_used(simulated=False)
    flows = {
        # A serial controller's dead time is its cable's, which is emulated already.
        name: {k: v for k, v in found.items() if rig.flow[name].clocked or k != "dead_time_s"}
        for name, found in rig.commissioned("flow-steps").get("flows", {}).items()
        if name in rig.flow
    }
    table: dict[str, Any] = {"flows": flows} if flows else {}
    text = json.dumps(_merged(_merged(table, _tubing(rig)), _pid(rig)))
    rounded: dict[str, Any] = json.loads(text, parse_float=lambda x: float(f"{float(x):.4g}"))
    return rounded


def _tubing(rig: Rig) -> dict[str, Any]:
    records = [r for r in rig.commissioning if r.procedure in ("timing", "pulses") and r.passed]
    vials = {name: found for r in records for name, found in r.values["vials"].items()}
    if not vials:
        return {}

    def usual(key: str) -> float:
        return float(np.median([found["path"][key] for found in vials.values()]))

    table: dict[str, Any] = {
        "valve_delay_s": 0.0,
        "valve_opening_s": usual("opening_s"),
        "tubing_delay_s": usual("delay_s"),
        "tubing_lag_s": usual("lag_s"),
    }
    odors: dict[str, dict[str, Any]] = {found["odor"]: {} for found in vials.values()}
    for name, found in vials.items():
        if "v_per_share" in found and name in rig.vials and (ppm := rig.vials[name].headspace_ppm):
            odors[found["odor"]]["pid_v_per_ppm"] = found["v_per_share"] / ppm
        if not rig.final_valve:  # pulses from a final valve tell nothing of what lies before it
            odors[found["odor"]]["walls"] = [list(wall) for wall in found["path"]["walls"]]
            table |= {"surge": usual("surge"), "surge_s": usual("surge_s"), "switch_dip": 0.0}
    return table | {"odors": odors}


def _pid(rig: Rig) -> dict[str, Any]:
    if not ((found := rig.commissioned("calibration")) and rig.pid):
        return {}
    turned = rig.pid.gain / found["gain"]
    odors = {odor: {"pid_v_per_ppm": v * turned} for odor, v in found["v_per_ppm"].items()}
    for vial in found["vials"].values():
        odor, nominal_ppm, _ = vial["was"]
        odors[odor] |= {"strength": vial["headspace_ppm"] / nominal_ppm} if nominal_ppm else {}
    return {"odors": odors, "pid_noise_v": found["noise_v"]}


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = {k for k, v in over.items() if isinstance(v, dict) and isinstance(under.get(k), dict)}
    return under | over | {key: _merged(under[key], over[key]) for key in both}
