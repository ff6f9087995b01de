"""The simulator's odor path with rigctl's courier alone, for many rigs in little time."""

import numpy as np

import rigctl
from rigctl.config.layout import Layout
from rigctl.delivery import plan, shaping
from rigctl.delivery.courier import Courier
from rigctl.delivery.program import Measurement
from rigctl.model.events import Puff, TrialRecord
from rigctl.protocols.starters import FLY
from rigctl.sim.airflow import Airflow
from rigctl.sim.faults import Faults
from rigctl.sim.odors import walls_of
from rigctl.sim.path_settings import OdorTraits, PathSettings
from rigctl.sim.pid import Pid


def drawn(seed, *, fast=False):
    """Every parameter of the odor path, within 50% of its default. The PID is calibrated."""
    rng, usual = np.random.default_rng([seed, 5]), PathSettings()

    def near(values):
        return {k: v * rng.uniform(0.5, 1.5) for k, v in values.items() if isinstance(v, float)}

    while True:
        table = near({k: v * 1.0 for k, v in usual if isinstance(v, int | float)})
        walls = np.array(walls_of("acetone", OdorTraits())) * rng.uniform(0.5, 1.5, (2, 2))
        flow = usual.flow("", analog=True).model_dump(include={"dead_time_s", "dead_band", "lag_s"})
        table["flows"] = {name: near(flow) for name in ("air", "odor")}
        table["odors"] = {"acetone": {"walls": walls.tolist()}}
        lag_s = table["flows"]["odor"]["lag_s"] + table["tubing_lag_s"] + walls[0].prod()
        if lag_s <= 0.01 or not fast:
            break
    calibration = {"acetone": 1 / table["pid_v_per_ppm"]}
    return rigctl.load_rig(
        FLY / "rig.toml", {"simulation": table, "sensors.pid.ppm_per_v": calibration}
    )


def deliver(protocol, rig, seed):
    """Each trial's proof, and the true ppm at the animal."""
    layout, settings, faults = Layout(rig), PathSettings(**rig.simulation), Faults({})
    airflow, pid = Airflow(rig, settings, seed, faults), Pid("pid", rig.pid, rig, settings, seed)
    courier = Courier(rig, protocol.delivery, plan.check(protocol, rig, seed).needs, {})
    now = 0

    def play(rows):
        nonlocal now
        flows = {name: rows[:, column].astype(float) for name, column in layout.flows.items()}
        valves = {key: rows[:, column] for key, column in layout.valves.items()}
        ppm = airflow.advance(flows, valves, len(rows))[1]
        volts = pid.advance(ppm, faults).reshape(len(rows), -1).mean(axis=1)
        times = {"segment": 0, "time_s": 0, "start_s": now / 1000}
        now += len(rows)
        return ppm[0], volts, times | {"stop_s": now / 1000}

    def run(program):
        play(layout.idle[None].repeat(250, axis=0))
        true, volts, times = play(shaping.rows_of(program))
        starts = np.cumsum([0, *(step.n_ticks for step in program.steps)]).tolist()
        return true, Measurement(volts, starts), times

    for k, program in enumerate(plan.programs(protocol, rig, seed, None)):
        while puff := courier.puff():
            _, measured, times = run(puff)
            courier.take_puff(Puff(purpose=puff.purpose, vial=puff.condition, **times), measured)
        true, measured, times = run(courier.prepare(program))
        record = TrialRecord(index=k, planned=k, condition=program.condition, **times)
        yield courier.take_trial(record, measured), true, program
