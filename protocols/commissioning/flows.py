"""Procedures that need no odor to be seen: wiring, step responses and balance."""

from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.delivery.compile import plumbing
from rigctl.delivery.compile.plumbing import idle_share
from rigctl.engine.diagnostics import self_test
from rigctl.engine.supervisor.commissioning import Outcome, Procedure, ended, play
from rigctl.engine.supervisor.engine import Engine
from rigctl.model.commissioning import Finding
from rigctl.model.graphs import Curve, Graph
from rigctl.model.protocol import Phase, Trial
from rigctl.storage.session import Session

from .reading import Played, crossing_s, played

_STEP_S, _SLOWEST_S = 3.0, 2.0
_IMBALANCE = 0.01


class Wiring(Procedure):
    """Each controller reads back what it is told, each vial gives odor, and no sensor is dead."""

    order = 1

    def run(self, engine: Engine, scratch: Path) -> Outcome:
        outcome = Outcome(list(self_test.run(engine, scratch, actively=True)))
        session = ended(Session(scratch))
        for kind, title in (("flow", "Flows"), ("stimulus", "PID")):
            names = [name for name, channel in session.channels.items() if channel.kind == kind]
            curves = tuple(
                Curve.trace(n, session.signal(n, raw=True), session.rate_hz(n)) for n in names
            )
            unit = "Flow (sccm)" if kind == "flow" else "PID (V)"
            if curves:
                outcome.graphs.append(Graph(title, "Time (s)", unit, curves))
        return outcome


class FlowSteps(Procedure):
    """Each controller's dead time, lag, accuracy, dead band and ceiling, by its own readback."""

    order = 2
    instructions = "Take the animal off: each controller goes up to its most flow."

    def run(self, engine: Engine, scratch: Path) -> Outcome:
        outcome = Outcome(values={"flows": {}})
        names = [name for name in self.rig.flow if name in engine.channels]
        for name in self.rig.flow.keys() - names:
            outcome.findings.append(
                Finding(f"flow.{name}", True, "not checked: it has no readback")
            )
        if names:
            for trial in played(play(engine, [self._trial(name) for name in names], scratch)):
                self._judge(trial, outcome)
        return outcome

    def _levels(self, name: str) -> Array:
        """The middle level is reached from above, and then from below."""
        in_dilutor = name in (self.rig.dilutor or ())
        limits = [self.rig.flow[n].limits_sccm[1] for n in self.rig.dilutor or () if in_dilutor]
        most = min([*limits, 0.9 * self.rig.total_sccm] if limits else [np.inf])
        top = min(self.rig.flow[name].limits_sccm[1], most)
        return np.asarray(top * np.array([3, 7, 5, 3, 5, 10]) / 10)

    def _trial(self, name: str) -> Trial:
        together = self.rig.dilutor if name in (self.rig.dilutor or ()) else None
        return Trial(
            name,
            [
                Phase("step", _STEP_S, flows_sccm=dict.fromkeys(together or [name], float(sccm)))
                for sccm in self._levels(name)
            ],
        )

    def _judge(self, trial: Played, outcome: Outcome) -> None:
        name = trial.record.condition
        flow, asked, full = trial.signal(name), self._levels(name), self.rig.flow[name]
        got, rise = trial.settled(flow, "step"), trial.spans("step")[1]
        step = (flow[rise] - got[0]) / max(got[1] - got[0], 1e-9)
        t20, t63, t90 = (crossing_s(step, level) for level in (0.2, 1 - np.exp(-1), 0.9))
        lag_s = (t63 - t20) / (1 + np.log(0.8))
        errors = np.abs(got - asked) - 0.02 * asked - full.full_scale_sccm / 100
        worst = int(np.argmax(errors))
        text = f"nine tenths of a step in {1000 * t90:.0f} ms"
        if t90 > _SLOWEST_S:
            text += ". Check its tuning, and the gas pressure."
        elif not errors[worst] <= 0:
            text = (
                f"asked for {asked[worst]:.4g} sccm, and read {got[worst]:.4g}. Check its range, "
                "and the gas pressure."
            )
        else:
            band = max(got[2] - got[4], 0) / 2 / full.full_scale_sccm
            text += f"; lag {1000 * lag_s:.1f} ms, dead band {band:.2%} of full scale"
            outcome.values["flows"][name] = {
                "dead_time_s": max(t63 - lag_s, 0),
                "lag_s": max(lag_s, 1e-4),
                "dead_band": band,
                "gain": (got[2] + got[4]) / 2 / asked[2],
            }
        outcome.findings.append(Finding(f"flow.{name}", name in outcome.values["flows"], text))
        shown = slice(rise.start - 20, rise.start + int(np.clip(3000 * t90, 60, 3000)))
        curves = tuple(
            Curve.trace(label, trial.signal(signal)[shown], start_s=-0.02)
            for label, signal in (("Setpoint", f"{name}.command"), ("Readback", name))
        )
        outcome.graphs.append(Graph(f"flow.{name}", "Time (s)", "Flow (sccm)", curves))


class Balance(Procedure):
    """The flow at the animal stays the same when the odor comes on, so it is not felt as wind."""

    order = 4
    instructions = "Take the animal off. If the rig has an outlet_flow sensor, put it in its place."

    @property
    def lacks(self) -> str | None:
        return None if self.rig.vials else "a vial"

    def run(self, engine: Engine, scratch: Path) -> Outcome:
        rig, outcome, curves = self.rig, Outcome(), []
        supply = [name for name, flow in rig.flow.items() if flow.idle_sccm]
        names = [rig.outlet_flow] if rig.outlet_flow else supply
        if not set(names) <= engine.channels.keys():
            text = "not checked: it needs every controller's readback, or an outlet_flow sensor"
            return Outcome([Finding("rig", True, text)])
        for trial in played(play(engine, [self._trial(vial) for vial in rig.vials], scratch)):
            total = np.sum([trial.signal(name) for name in names], axis=0)
            clean = max(abs(trial.settled(total, "clean")[0]), 1e-9)
            change = max(trial.settled(total, "odor") / clean - 1, key=abs)
            vial, ok = trial.record.condition, bool(abs(change) <= _IMBALANCE)
            text = f"the total flow changes by {change:+.1%} with its odor"
            remedy = ". Look for a clogged needle or filter, and match the clean stream's flow."
            outcome.findings.append(Finding(f"vials.{vial}", ok, text + remedy * (not ok)))
            curves.append(Curve.trace(vial, 100 * (total / clean - 1)))
        if rig.final_valve and not rig.outlet_flow:
            text = "its clean stream is not checked: that needs an outlet_flow sensor"
            outcome.findings.append(Finding("final_valve", True, text))
        outcome.graphs.append(Graph("Total flow", "Time (s)", "Change (%)", tuple(curves)))
        return outcome

    def _trial(self, vial: str) -> Trial:
        usual = idle_share(self.rig, vial)
        strong = min(2 * usual, plumbing.reach(self.rig, vial)[1])
        odor = [Phase("odor", 2, odor=vial, dilution=share) for share in (usual, strong)]
        return Trial(vial, [Phase("clean", 2), *odor, Phase("after", 1 + self.rig.vial_gap_s)])
