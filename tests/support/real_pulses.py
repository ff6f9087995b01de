"""Fits the odor path to real PID pulses, and scores it on others."""

import numpy as np
import pyabf

import rigctl
from rigctl.analysis import odor_path
from rigctl.delivery.tuning.twin import record_of_pulses
from rigctl.protocols.starters import FLY
from rigctl.sim.faults import Faults
from rigctl.sim.physics.airflow import Airflow
from rigctl.sim.twin import settings_for


def simulated(rig, valve):
    """By the simulator itself, which shares no code with the fit."""
    airflow, n = Airflow(rig, settings_for(rig), 0, Faults({})), len(valve)
    flows = {name: np.full(n, flow.idle_sccm) for name, flow in rig.flow.items()}
    return airflow.advance(flows, {"vials.acetone": valve}, n)[1][0] / (1000 * 50 / 750)


def held_out(file, first):
    """R² over all the other pulses, and for each its length in ms, its R² and noise's ceiling."""
    pid, valve = pyabf.ABF(file).data
    pulses, rig = odor_path.pulses(valve, pid, rate_hz=1000), rigctl.load_rig(FLY / "rig.toml")
    record = record_of_pulses(rig, "acetone", pulses[first::2], 1000, simulated=False)
    rig, gain = rig.with_record(record), record.values["vials"]["acetone"]["path"]["gain"]
    others = pulses[1 - first :: 2]
    predicted = [gain * simulated(rig, pulse.valve) for pulse in others]
    each = [
        (
            round(pulse.valve.sum()),
            odor_path.explained(guess, pulse.signal),
            1 - pulse.signal[:300].var() / pulse.signal.var(),
        )
        for guess, pulse in zip(predicted, others, strict=True)
    ]
    seen = np.concatenate([pulse.signal for pulse in others])
    return odor_path.explained(np.concatenate(predicted), seen), each
