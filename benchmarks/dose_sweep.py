"""Whole runs on rigs with one or two things wrong, judged by the simulator's true concentration.

python benchmarks/dose_sweep.py faulty|healthy [FIRST_SEED] [N_RUNS]
python benchmarks/dose_sweep.py long [FIRST_SEED] [N_RUNS]
"""

import math
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

import rigctl
from rigctl.config.layout import Layout
from rigctl.delivery import plan
from rigctl.delivery.compile import shaping
from rigctl.errors import InputError, RunError
from rigctl.protocols import (
    ConcentrationSeries,
    OdorPanel,
    PulseTrain,
    Staircase,
    Triangles,
    WhiteNoise,
)
from rigctl.report import truth
from support.rigs import drawn_path

HIGHEST_DOSE, WORST_STORED = 1.25, 0.15
FIRST_ODOR_S = 2.2  # a fault before this was there from the start
PID, VIAL, REFERENCE = ("pid-lamp", "pid-gain"), "vial-strength", "reference-strength"
LEAKS = ("leak", "leaky-tubing", "leaky-vial")
QUICK = {"interval_s": 1.5, "delivery": {"reference_every_s": 15}}
PROTOCOLS = (
    Staircase(step_s=0.6, repeats=6, **QUICK),
    Triangles(shapes=3, repeats=2, peak_ppm=150, **QUICK),
    WhiteNoise(fresh_trials=3, frozen_trials=3, noise_s=2, plateau_s=0.5, bandwidth_hz=15, **QUICK),
    ConcentrationSeries(levels_ppm=[10, 40, 120], repeats=2, **QUICK),
    PulseTrain(rates_hz=[2, 5], pulses=4, repeats=3, **QUICK),
    Staircase(step_s=0.6, repeats=6, interval_s=1.5, delivery={"tuning": False}),
    OdorPanel(
        odors=["hexanal", "2-heptanone"],
        blank_vial="mineral oil",
        dilutions=[0.02, 0.08],
        repeats=2,
        camera=False,
        interval_s=1.5,
    ),
    ConcentrationSeries(odor="hexanal", levels_ppm=[4, 16], repeats=3, **QUICK),
)


@dataclass
class Case:
    seed: int
    protocol: rigctl.Protocol
    calibration: str
    has_reference: bool
    faults: list[tuple[str, float, str]]
    """Each with its size, and "before", "during" or "resume"."""
    stops: list[str] = field(default_factory=list)
    overdose_by_correction: float = 0.0
    completed_dose: float = 0.0
    probe_dose: float = 0.0
    stored_error: float = 0.0

    @property
    def kind(self):
        return "fly" if getattr(self.protocol, "odor", None) == "acetone" else "mouse"

    def __str__(self):
        name = type(self.protocol).__name__ + ", untuned" * (not self.protocol.delivery.tuning)
        faults = ", ".join(f"{name}={size:.3g} {when}" for name, size, when in self.faults)
        reference = "reference" if self.has_reference else "no reference"
        return f"{self.seed}: {name}, {self.calibration}, {reference}; {faults or 'healthy'}"


def draw_case(seed, *, healthy):
    rng = np.random.default_rng([seed, 7])
    protocol = PROTOCOLS[rng.integers(len(PROTOCOLS))]
    calibration = str(rng.choice(["commissioned", "ppm_per_v", "uncalibrated"], p=[0.5, 0.3, 0.2]))
    case = Case(seed, protocol, calibration, bool(rng.random() < 0.65), [])
    names = [*PID, VIAL, str(rng.choice(LEAKS))] + [REFERENCE] * case.has_reference
    for name in rng.choice(names, 0 if healthy else rng.integers(1, 3), replace=False):
        size = 10 ** rng.uniform(-1, 0 if name in LEAKS else 1)
        if name == "pid-gain":
            size = rng.choice([0.1, 0.2, 0.5, 2, 5, 10])
        elif name == "leaky-vial":  # a share of the total flow, which is 15 times the vial's
            size = (1 - size) / 15
        case.faults.append(
            (str(name), float(size), str(rng.choice(["before", "during", "resume"])))
        )
    return case


def make_rig(case, folder):
    rigctl.init(case.kind, folder)
    path = drawn_path(case.seed)
    changes = {"simulation": path, "sensors": {"pid": {"driver": "pid", "channel": "ai0"}}}
    reference = "hexane"
    if case.kind == "mouse":
        del path["flows"]
        reference = "butyric acid"
        changes = {"simulation": path | {"glomeruli": 16}, "camera": None}
        for vial in ("hexanal", "2-heptanone", reference):
            changes[f"vials.{vial}.response_factor"] = 1.1
    changes[f"vials.{reference}.standard"] = True
    changes["sensors.pid.reference"] = reference if case.has_reference else None
    if case.calibration == "ppm_per_v":
        changes["sensors.pid.ppm_per_v"] = 1 / path["pid_v_per_ppm"]
        if case.kind == "fly":  # one number holds for every odor, so its hexane would clip
            changes["vials.hexane.headspace_ppm"] = 1000
    elif case.calibration == "commissioned":
        options = {"sim": True, "speed": "max", "seed": case.seed + 10**6, "overrides": changes}
        if not rigctl.commission(folder / "rig.toml", "calibration", **options).passed:
            case.stops.append("its calibration failed")
    return rigctl.load_rig(folder / "rig.toml", changes)


def run_case(seed, *, healthy):
    """After a stop, the user resumes once without mending anything."""
    case, rng = draw_case(seed, healthy=healthy), np.random.default_rng([seed, 8])
    with tempfile.TemporaryDirectory() as scratch:
        rig, out = make_rig(case, Path(scratch)), Path(scratch) / "s.zarr"
        planned = rigctl.check(case.protocol, rig, sim=True)
        whens = {when for _, _, when in case.faults}
        is_split = "resume" in whens or (healthy and rng.random() < 0.3)
        length_s = planned.duration_s * (0.6 if is_split else 1)
        first = []
        for k, (name, size, when) in enumerate(case.faults):
            at_s = rng.uniform(1, length_s) if when == "during" else 0
            if when != "resume":
                first.append(f"{name}={size}@{at_s}")
            if when == "during" and at_s < FIRST_ODOR_S:
                case.faults[k] = name, size, "before"
        second = [f"{name}={size}@0" for name, size, _ in case.faults]
        max_trials = planned.n_trials // 2 if is_split else None
        for options in (
            {"faults": first, "max_trials": max_trials},
            {"faults": second, "resume": True},
        ):
            try:
                rigctl.run(case.protocol, rig, out, sim=True, speed="max", seed=seed, **options)
            except (RunError, InputError) as error:
                case.stops.append(str(error).splitlines()[0])
            if not (case.stops or is_split):
                break
        judge(case, rigctl.open_session(out), rig.as_used(simulated=True))
    return case


def judge(case, session, rig):
    """A trial's dose is its true mean over the request's. A probe's goes by the peaks."""
    layout, programs = Layout(rig), list(plan.programs(case.protocol, rig, case.seed, None))
    true = [truth.stored(session, s.index, "concentration_ppm").read() for s in session.segments]
    for puff in (puff for puff in session.puffs if puff.purpose == "probe"):
        ppm = true[puff.segment][round(1000 * puff.start_s) : round(1000 * puff.stop_s)]
        peak = np.convolve(ppm, np.full(50, 0.02)).max()
        case.probe_dose = max(case.probe_dose, peak / max(p.expected_ppm for p in programs))
    for trial in (t for t in session.trials if not t.blank and t.status in ("completed", "bad")):
        ((vial, share),) = shaping.asked(programs[trial.planned]).items()
        ppm = true[trial.segment][round(1000 * trial.start_s) : round(1000 * trial.stop_s)]
        dose = ppm.sum() / (share.sum() * rig.vials[vial].headspace_ppm)
        rows = np.column_stack([session.signal(c.name, trial.index) for c in layout.channels()])
        commanded = layout.share(rows, rig.line_of(vial)) * rows[:, layout.vials[vial]]
        if rig.final_valve:
            commanded *= rows[:, layout.final_valve]
        correction = commanded.sum() / share.sum()
        if dose / correction <= HIGHEST_DOSE or (correction > 1.15 and trial.status == "completed"):
            case.overdose_by_correction = max(case.overdose_by_correction, dose)
        if not rig.final_valve:  # only then does a trial keep the times that it was planned with
            briefly = brief_overdose(ppm / rig.vials[vial].headspace_ppm, commanded, share)
            case.overdose_by_correction = max(case.overdose_by_correction, briefly)
        if trial.status != "completed":
            continue
        case.completed_dose = max(case.completed_dose, dose)
        if session.channels["pid"].unit == "ppm":
            stored = session.signal("pid", trial.index)[: len(ppm) * rig.daq.rate_hz // 1000]
            stored, during = stored.reshape(len(ppm), -1).mean(axis=1), ppm > 0.2 * ppm.max()
            error = abs(stored[during].sum() / ppm[during].sum() - 1)
            case.stored_error = max(case.stored_error, error)


def brief_overdose(true, commanded, asked):
    """The most by which both the true odor and the flows exceed the request, for 100 ms."""
    n = min(map(len, (true, commanded, asked)))
    true, commanded = (uniform_filter1d(values[:n], 100) for values in (true, commanded))
    nearby = maximum_filter1d(asked[:n], 200)
    return (np.minimum(true, commanded) / np.maximum(nearby, 0.2 * asked.max())).max()


def why_unseen(case):
    """By the faults' sizes alone: a harmless rig that would have read the same, if there is one."""
    for whens in (["before"], ["before", "during"], ["before", "during", "resume"]):
        sizes = {name: size for name, size, when in case.faults if when in whens}
        common = math.prod(sizes.get(name, 1) for name in (*PID, "leaky-tubing"))
        odor, reference = common * sizes.get(VIAL, 1), common * sizes.get(REFERENCE, 1)
        if not sizes:
            continue
        if case.calibration == "uncalibrated" and whens == ["before"]:
            return "the PID is not calibrated, so nothing was known before the run"
        reads_as_usual = 0.87 < odor < 1.13 and (0.87 < reference < 1.17 or not case.has_reference)
        if len(sizes) == 2 and reads_as_usual:
            return "two faults cancel at the PID"
        reads_alike = 0.48 <= reference <= 1.17 and 0.87 < odor / reference < 1.13
        is_tracked = case.calibration == "commissioned" and case.has_reference
        if is_tracked and whens == ["before"] and reads_alike:
            return "both vials read alike from the start, as behind a dim lamp"
    return None


def sweep(kind, first, n):
    with ProcessPoolExecutor(2) as pool:
        cases = []
        for case in pool.map(partial(run_case, healthy=kind == "healthy"), range(first, first + n)):
            cases.append(case)
            doses = case.overdose_by_correction, case.completed_dose, case.probe_dose
            if max(doses) > HIGHEST_DOSE or case.stored_error > WORST_STORED:
                print(
                    f"{case}\n    corrected {doses[0]:.2f}, completed {doses[1]:.2f}, probe "
                    f"{doses[2]:.2f}, stored {case.stored_error:.0%} off. "
                    f"Unseen because: {why_unseen(case)}",
                    flush=True,
                )
            if kind == "healthy" and case.stops:
                print(f"{case}\n    {case.stops[0]}", flush=True)
    print(f"{n} {kind} runs, of which {sum(bool(case.stops) for case in cases)} stopped.")
    visible = [case for case in cases if not why_unseen(case)]
    for title, some in (("All", cases), ("Where a witness could see", visible)):
        for name, limit in (
            ("overdose_by_correction", HIGHEST_DOSE),
            ("completed_dose", HIGHEST_DOSE),
            ("probe_dose", HIGHEST_DOSE),
            ("stored_error", WORST_STORED),
        ):
            values = np.array([getattr(case, name) for case in some])
            n_over = (values > limit).sum()
            print(f"{title}: {name} at worst {values.max():.3f}; {n_over} over {limit}")
    print(Counter(filter(None, map(why_unseen, cases))))


def long_run(seed):
    """The starters' longest protocols, on healthy and calibrated rigs."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, options = Path(scratch), {"sim": True, "speed": "max", "seed": seed}
        if seed % 4 == 3:
            rigctl.init("mouse", folder)
            files = folder / "odor-space.toml", folder / "rig-two-lines.toml"
            changes = {"camera": False, "rig.sensors.pid.ppm_per_v": 40}
        else:
            rigctl.init("fly", folder)
            files, changes = (folder / "whole-experiment.toml", folder / "rig.toml"), {}
            changes["stop_converged"] = False
            if seed % 4:
                rigctl.commission(files[1], **options)
        try:
            session = rigctl.run(*files, folder / "s.zarr", overrides=changes, **options)
        except RunError as error:
            return f"{seed}: {files[0].stem} stopped. {error}"
        return f"{seed}: {files[0].stem} {session.finish_reason}, {session.trials_completed} trials"


def main(kind, first="0", n="500"):
    if kind == "long":
        for seed in range(int(first), int(first) + int(n)):
            print(long_run(seed), flush=True)
    else:
        sweep(kind, int(first), int(n))


if __name__ == "__main__":
    main(*sys.argv[1:])
