"""Procedures that step each vial through several dilutions: the leak test, and calibration."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rigctl.config.rig import Rig
from rigctl.core.arrays import Array, robust_sd
from rigctl.delivery.compile import plumbing, puffs
from rigctl.delivery.compile.calibration import Calibration
from rigctl.delivery.compile.plumbing import idle_share
from rigctl.engine.supervisor.commissioning import Outcome, play
from rigctl.engine.supervisor.engine import Engine
from rigctl.model.commissioning import Finding
from rigctl.model.graphs import Curve, Graph
from rigctl.model.protocol import Phase, Trial

from .reading import LEAST_V, NO_ODOR, OdorProcedure, Played, played

_LARGEST_LEAK = 0.005  # of the total flow
_LARGEST_BEND = 0.03
_UNCHANGED = 0.1


@dataclass(frozen=True)
class Series:
    """The PID's volts over its zero, against the share of the flow that went through the vial."""

    vial: str
    shares: Array
    volts: Array
    zero_v: float
    problem: str

    @classmethod
    def of(cls, trial: Played, rig: Rig) -> "Series":
        def sccm(name: str) -> Array:
            measured = name in trial.session.channels
            return trial.settled(trial.signal(name if measured else f"{name}.command"), "level")

        vial, pid = trial.record.condition, trial.pid
        total = np.sum([sccm(name) for name, flow in rig.flow.items() if flow.idle_sccm], axis=0)
        zero_v = float(trial.settled(pid, "clean")[0])
        volts = trial.settled(pid, "level") - zero_v
        problems = [p for p in trial.record.problems if p.startswith(f"{rig.sensor('stimulus')} ")]
        problem = f"{problems[0]}. Check its wire, and turn its gain down." if problems else ""
        if not volts.max() > LEAST_V:
            problem = NO_ODOR
        return cls(vial, sccm(rig.line_of(vial)) / np.maximum(total, 1e-9), volts, zero_v, problem)

    @property
    def line(self) -> Array:
        """Its slope and its offset."""
        design = np.column_stack([self.shares, np.ones(len(self.shares))])
        return np.asarray(np.linalg.lstsq(design, self.volts)[0])

    @property
    def slope(self) -> float:
        """Of the line through zero."""
        return float(self.shares @ self.volts / (self.shares @ self.shares))


def _trial(rig: Rig, vial: str) -> Trial:
    """Up and down again, so that neither slow walls nor a fading vial tilts the line."""
    low, high = plumbing.reach(rig, vial)
    shares = np.clip(idle_share(rig, vial) * np.array([1, 0.3, 1, 1.7, 1, 0.3]), low, high)
    levels = [
        Phase("level" if k else "fill", 3, odor=vial, dilution=share)
        for k, share in enumerate(shares)
    ]
    return Trial(vial, [Phase("clean", 1), *levels, Phase("after", max(5, rig.vial_gap_s))])


def _graph(title: str, found: list[Series]) -> Graph:
    curves: tuple[Curve, ...] = ()
    for series in found:
        ends, label = np.array([0, series.shares.max()]), series.vial
        curves += (Curve.of(label, 100 * series.shares, series.volts, points=True),)
        curves += (Curve.of(label, 100 * ends, np.polyval(series.line, ends)),)
    return Graph(title, "Flow through the vial (% of total)", "PID over its zero (V)", curves)


class Leak(OdorProcedure):
    """All that goes into a vial reaches the animal: the PID falls to zero only with the flow."""

    order = 3

    def run(self, engine: Engine, scratch: Path) -> Outcome:
        rig = self.rig
        session = play(engine, [_trial(rig, vial) for vial in self.vials], scratch)
        found = [Series.of(trial, rig) for trial in played(session)]
        outcome = Outcome(graphs=[_graph("Each line should aim at zero", found)])
        for series in found:
            ok, text = False, series.problem
            if not text:
                slope, offset = series.line
                lost = -offset / slope
                ok = bool(lost <= _LARGEST_LEAK)
                text = f"{max(lost, 0) * rig.total_sccm:.1f} sccm go missing"
                if not ok:
                    text += ". Tighten its cap and fittings."
            outcome.findings.append(Finding(f"vials.{series.vial}", ok, text))
        return outcome


class Calibrate(OdorProcedure):
    """The PID's zero, and its volts per ppm of each odor, from vials of known headspace."""

    order = 8
    needs_fresh_vials = True
    instructions = (
        "Take the animal off, and put the PID's inlet exactly where it is during a recording: the "
        "room air that it draws in is part of the calibration. Warm the lamp up, set the gain that "
        "the rig file gives, and fill the reference and any standard vial afresh."
    )

    @property
    def standards(self) -> list[str]:
        return [v for v in self.vials if self.rig.vials[v].standard or v == self.rig.reference]

    @property
    def lacks(self) -> str | None:
        known = "a vial of known headspace: the PID's reference, or one with standard = true"
        return super().lacks or (None if self.standards else known)

    def run(self, engine: Engine, scratch: Path) -> Outcome:
        rig, calibration = self.rig, Calibration(self.rig)
        assert rig.pid
        trials = [_trial(rig, vial) for vial in self.vials]
        reference = [puffs.reference_trial(rig)] if rig.reference else []
        session = play(engine, trials + reference, scratch)
        recorded = list(played(session))
        found = {t.record.condition: Series.of(t, rig) for t in recorded[: len(trials)]}
        v_per_ppm = self._v_per_ppm(found)
        flow_ratios = {
            trial.record.condition: trial.flow_ratio(rig, trial.spans("level")[1])  # at idle flow
            for trial in recorded[: len(trials)]
        }
        quiet = session.signal(rig.sensor("stimulus") or "", 0, raw=True)[: rig.daq.rate_hz // 2]
        values = {
            "gain": rig.pid.gain,
            "zero_v": found[self.vials[0]].zero_v,
            "noise_v": robust_sd(quiet),
            "v_per_ppm": {rig.odor_of(vial): v for vial, v in v_per_ppm.items()},
            "vials": {
                vial: {
                    "was": calibration.identity(vial),
                    "headspace_ppm": found[vial].slope / v,
                    "flow_ratio": flow_ratios[vial],
                }
                for vial, v in v_per_ppm.items()
            },
        }
        if rig.reference:
            puff = recorded[-1]
            values["reference"] = {
                "was": calibration.identity(rig.reference),
                "volts": puffs.reference_volts(puff.pid),
                "flow_ratio": puff.flow_ratio(rig, puff.spans("reference puff")[0]),
            }
        findings = [_finding(series, v_per_ppm.get(vial)) for vial, series in found.items()]
        findings += self._against_last(found)
        return Outcome(findings, values, [_graph("Calibration", list(found.values()))])

    def _against_last(self, found: dict[str, Series]) -> list[Finding]:
        """Compare with the last calibration. If only the standard has changed, it is suspect."""
        calibration, changes = Calibration(self.rig), {}
        for vial, series in found.items():
            if (last_volts := calibration.measured_volts(vial)) and not series.problem:
                changes[vial] = series.slope / last_volts
        others = [change for vial, change in changes.items() if vial not in self.standards]
        if not others or abs(np.median(others) - 1) > _UNCHANGED:
            return []
        return [
            Finding(
                f"vials.{vial}",
                False,
                f"this standard reads {change:.2f} times what it did at the last calibration, but "
                "the other vials read as before. Mix it afresh, and calibrate again.",
            )
            for vial, change in changes.items()
            if vial in self.standards and abs(change - 1) > 2 * _UNCHANGED
        ]

    def _v_per_ppm(self, found: dict[str, Series]) -> dict[str, float]:
        """A standard gives its own odor's, and any other's by the two response factors."""
        rig, vials = self.rig, self.rig.vials
        good = [vial for vial in self.standards if not found[vial].problem]
        own = {rig.odor_of(v): found[v].slope / (vials[v].headspace_ppm or np.inf) for v in good}
        per_isobutylene = [own[rig.odor_of(v)] * f for v in good if (f := vials[v].response_factor)]
        gains = {}
        for vial in found:
            if rig.odor_of(vial) in own:
                gains[vial] = own[rig.odor_of(vial)]
            elif per_isobutylene and (factor := vials[vial].response_factor):
                gains[vial] = float(np.mean(per_isobutylene)) / factor
        return gains


def _finding(series: Series, v_per_ppm: float | None) -> Finding:
    place = f"vials.{series.vial}"
    if series.problem:
        return Finding(place, False, series.problem)
    bend = np.abs(series.volts - series.slope * series.shares).max() / series.volts.max()
    if bend > _LARGEST_BEND:
        text = f"the PID strays {bend:.0%} from a line through zero. Run the leak test, or dilute."
        return Finding(place, False, text)
    if v_per_ppm is None:
        return Finding(place, True, "it stays in volts, until it has a response_factor")
    text = f"{1 / v_per_ppm:.4g} ppm per volt; headspace {series.slope / v_per_ppm:.4g} ppm"
    return Finding(place, True, text)
