"""Procedures that follow odor in time: its arrival, what it leaves behind, and flushing it out."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.analysis import odor_path
from rigctl.core.arrays import block_means
from rigctl.delivery.compile import plumbing, puffs
from rigctl.delivery.compile.needs import Need
from rigctl.delivery.compile.plumbing import idle_share
from rigctl.delivery.tuning.identify import UnrelatedError, identify
from rigctl.delivery.tuning.twin import pulse_graph
from rigctl.engine.supervisor.commissioning import Outcome, play
from rigctl.engine.supervisor.engine import Engine
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.commissioning import Finding
from rigctl.model.graphs import Curve, Graph
from rigctl.model.protocol import Phase, Trial

from .reading import LEAST_V, NO_ODOR, OdorProcedure, Played, crossing_s, played

_PULSES_S = (0.05, 0.4, 2.0)
_LATEST_ARRIVAL_S, _LONGEST_WASHOUT_S, _DELAY_SLACK_S = 0.5, 3.0, 0.03
_CARRIED_AFTER_S, _MOST_CARRIED = 3.0, 0.02
_FLUSH_ROUNDS, _CLEAN_V = 15, 0.01


class _Tubing(OdorProcedure):
    def clean(self, name: str, seconds: float) -> Phase:
        """Clean air by the way that the odor takes."""
        return Phase(name, seconds, final_valve=bool(self.rig.final_valve))


class CarryOver(_Tubing):
    """Little of one trial's odor is left for the next."""

    order = 5

    def run(self, engine: Engine, scratch: Path) -> Outcome:
        after = self.clean("after", max(10, self.rig.vial_gap_s))
        trials = [
            Trial(vial, [self.clean("clean", 1), Phase("odor", 4, odor=vial), after])
            for vial in self.vials
        ]
        outcome, curves = Outcome(), []
        for trial in played(play(engine, trials, scratch)):
            vial, pid = trial.record.condition, trial.pid
            pid = pid - trial.settled(pid, "clean")[0]
            if not (top := trial.settled(pid, "odor")[0]) > LEAST_V:
                outcome.findings.append(Finding(f"vials.{vial}", False, NO_ODOR))
                continue
            tail, at = pid[trial.spans("after")[0].start :] / top, ticks(_CARRIED_AFTER_S)
            left = float(tail[at - 200 : at + 200].mean())
            text = f"{max(left, 0):.1%} is left after {_CARRIED_AFTER_S:g} s"
            ok = left <= _MOST_CARRIED
            if not ok:
                text += ". Flush or replace the tubing, or lengthen the intervals."
            outcome.findings.append(Finding(f"vials.{vial}", ok, text))
            curves.append(Curve.trace(vial, 100 * tail[200:], start_s=0.2))
        labels = "Time since the vial shut (s)", "Odor left (%)"
        outcome.graphs.append(Graph("Carry-over", *labels, tuple(curves)))
        return outcome


class Timing(_Tubing):
    """When each odor arrives and has gone, and how fast a waveform of it can be."""

    order = 6

    def run(self, engine: Engine, scratch: Path) -> Outcome:
        rig, outcome = self.rig, Outcome(values={"vials": {}})
        fast = [vial for vial in self.vials if plumbing.is_fast(rig, vial)]
        trials = [self._pulses(vial) for vial in self.vials]
        trials += [puffs.probe_trial(rig, v, Need(most=2 * idle_share(rig, v))) for v in fast]
        recorded = list(played(play(engine, trials, scratch)))
        probes = {trial.record.condition: trial for trial in recorded[len(self.vials) :]}
        for trial in recorded[: len(self.vials)]:
            self._judge(trial, probes.get(trial.record.condition), outcome)
        return outcome

    def _pulses(self, vial: str) -> Trial:
        phases = [Phase("clean", 1)]
        for seconds in _PULSES_S:
            pulse = Phase("pulse", seconds, odor=vial)
            preload = replace(pulse, name="preload", duration_s=2, final_valve=False)
            phases += ([preload] if self.rig.final_valve else []) + [pulse, Phase("after", 5)]
        return Trial(vial, [*phases, Phase("gap", self.rig.vial_gap_s)])

    def _judge(self, trial: Played, probe: Played | None, outcome: Outcome) -> None:
        vial, pid, spans = trial.record.condition, trial.pid, trial.spans("pulse")
        valve = np.zeros(len(pid))
        for span in spans:
            valve[span] = 1
        pulses = odor_path.pulses(valve, pid, rate_hz=TICK_HZ)
        is_open = np.flatnonzero(pulses[-1].valve)
        rise, fall = pulses[-1].signal[is_open[0] :], pulses[-1].signal[is_open[-1] + 1 :]
        if not (top := float(rise[len(is_open) - 300 : len(is_open)].mean())) > LEAST_V:
            outcome.findings.append(Finding(f"vials.{vial}", False, NO_ODOR))
            return
        arrival_s = crossing_s(rise, top / 2)
        washout_s = 10 * crossing_s(-block_means(fall, 10), -top / 10) + 0.005
        path = odor_path.fit(pulses, rate_hz=TICK_HZ)
        found: dict[str, Any] = {"odor": self.rig.odor_of(vial), "path": asdict(path)}
        found |= {"arrival_s": arrival_s, "washout_s": washout_s}
        found["v_per_share"] = path.gain / idle_share(self.rig, vial)
        text = f"half there in {1000 * arrival_s:.0f} ms, 90% gone in {1000 * washout_s:.0f} ms"
        if probe and (reach_hz := self._reach_hz(probe)):
            found["reach_hz"] = reach_hz
            text += f"; waveforms reach {reach_hz:.0f} Hz"
        remedy = self._remedy(arrival_s, washout_s)
        outcome.findings.append(Finding(f"vials.{vial}", not remedy, text + remedy))
        outcome.values["vials"][vial] = found
        outcome.graphs.append(pulse_graph(vial, pulses[1], path, TICK_HZ))

    def _remedy(self, arrival_s: float, washout_s: float) -> str:
        if arrival_s > _LATEST_ARRIVAL_S or washout_s > _LONGEST_WASHOUT_S:
            return ". Shorten or replace the tubing, or raise the flow."
        valve = self.rig.final_valve
        if valve and abs(arrival_s - valve.odor_delay_s) > _DELAY_SLACK_S:
            return f". Set final_valve.odor_delay_s to about {arrival_s:.2f}."
        return ""

    def _reach_hz(self, probe: Played) -> float | None:
        vial, pid = probe.record.condition, probe.pid
        command = probe.signal(f"{self.rig.line_of(vial)}.command") / self.rig.total_sccm
        command *= probe.signal(f"vials.{vial}.command")
        volts = pid - (puffs.zero(pid, ticks(puffs.BEFORE_S)) or 0)
        try:
            return identify([(command, volts)], TICK_HZ, valved=True)[0].reach_hz
        except UnrelatedError:
            return None


class Flush(_Tubing):
    """Clean air at full flow, until more of it through the odor lines no longer brings odor."""

    order = 7

    def run(self, engine: Engine, scratch: Path) -> Outcome:
        phases = []
        for name, end in (("high", 1), ("low", 0)):
            flows = {line: self.rig.flow[line].limits_sccm[end] for line in self.rig.odor_lines}
            phases.append(replace(self.clean(name, 2), flows_sccm=flows))
        (trial,) = played(play(engine, [Trial("flush", phases * _FLUSH_ROUNDS)], scratch))
        pid = trial.pid
        high, low = trial.settled(pid, "high"), trial.settled(pid, "low")
        assert self.rig.pid
        left = np.maximum(np.abs(high - low), np.abs(np.diff(low, append=low[-1])))
        dirty = np.flatnonzero(left > _CLEAN_V * self.rig.pid.gain)
        rounds = int(dirty[-1]) + 1 if len(dirty) else 0
        ok = rounds <= _FLUSH_ROUNDS - 3
        text = f"clean after {4 * rounds} s" if rounds else "clean from the start"
        if not ok:
            text = (
                f"the lines still give {left[-3:].max():.2g} V after {4 * _FLUSH_ROUNDS} s. Flush "
                "again; if it stays, a vial's valve does not seal."
            )
        graph = Graph("Flush", "Time (s)", "PID (V)", (Curve.trace("PID", pid),))
        return Outcome([Finding("odor lines", ok, text)], graphs=[graph])
