"""The simulator's odor path with rigctl's courier alone, for many rigs in little time."""

import numpy as np

import rigctl
from rigctl.config.layout import Layout
from rigctl.delivery import plan
from rigctl.delivery.compile import shaping
from rigctl.delivery.compile.program import Measurement
from rigctl.delivery.dose.controller import DeliveryController
from rigctl.delivery.dose.history import RigHistory
from rigctl.delivery.pid.odor_check import check_odor
from rigctl.errors import RunError
from rigctl.model.events import Puff, TrialRecord
from rigctl.protocols.starters import FLY
from rigctl.sim.faults import Faults
from rigctl.sim.physics.airflow import Airflow
from rigctl.sim.physics.odors import walls_of
from rigctl.sim.physics.pid import Pid
from rigctl.sim.settings.odor_path import OdorTraits, PathSettings


def drawn(seed, *, fast=False):
    """The fly starter's rig, with a drawn odor path. The PID is calibrated."""
    table = drawn_path(seed, fast=fast)
    calibration = {"acetone": 1 / table["pid_v_per_ppm"]}
    return rigctl.load_rig(
        FLY / "rig.toml", {"simulation": table, "sensors.pid.ppm_per_v": calibration}
    )


def drawn_path(seed, *, fast=False):
    """A [simulation] table, with every parameter of the odor path within 50% of its default."""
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
            return table


class SimulatedPath:
    """The simulator's own odor path and PID."""

    def __init__(self, rig, seed, faults=None):
        """`faults` are there from the start."""
        settings, self._layout = PathSettings(**rig.simulation), Layout(rig)
        self.faults = Faults(faults or {})
        self.faults.arm(0)
        self.faults.strike(0)
        self._airflow = Airflow(rig, settings, seed, self.faults)
        self._pid = Pid("pid", rig.pid, rig, settings, seed)

    def __call__(self, rows):
        """From command rows to the first vial's true ppm and the PID's volts, by millisecond."""
        flows = {name: rows[:, column].astype(float) for name, column in self._layout.flows.items()}
        valves = {key: rows[:, column] for key, column in self._layout.valves.items()}
        ppm = self._airflow.advance(flows, valves, len(rows))[1]
        return ppm[0], self._pid.advance(ppm, self.faults).reshape(len(rows), -1).mean(axis=1)


def deliver(protocol, rig, seed, plant=SimulatedPath, history=None):
    """Each trial's proof, and the true ppm at the animal. Raises where a run would stop."""
    layout, play, now = Layout(rig), plant(rig, seed), 0
    needs = plan.check(protocol, rig, seed).needs
    controller = DeliveryController(rig, protocol.delivery, needs, history or RigHistory())

    def run(program):
        nonlocal now
        _, before = play(layout.idle[None].repeat(250, axis=0))
        true, volts = play(shaping.rows_of(program))
        starts = np.cumsum([0, *(step.n_ticks for step in program.steps)]).tolist()
        odor = slice(starts[program.odor_steps[0]], starts[program.odor_steps[-1] + 1])
        verdict = check_odor("pid", volts, before, odor, program.expectation, 3e-4)
        if verdict.problem:
            raise RunError(f"{verdict.problem}. {verdict.stop_advice}")
        start_s, now = (now + 250) / 1000, now + 250 + len(volts)
        times = {"segment": 0, "time_s": 0, "start_s": start_s, "stop_s": now / 1000}
        return true, Measurement(volts, starts, verdict), times

    for k, program in enumerate(plan.programs(protocol, rig, seed, None)):
        while puff := controller.puff():
            _, measured, times = run(puff)
            controller.take_puff(Puff(purpose=puff.purpose, vial=puff.condition, **times), measured)
        true, measured, times = run(controller.prepare(program))
        record = TrialRecord(index=k, planned=k, condition=program.condition, **times)
        yield controller.take_trial(record, measured), true, program
