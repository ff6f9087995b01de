"""Spike sorting and identification, against ground truth and on real recordings.

python benchmarks/neurons.py sorting|fits|dimensions|live
python benchmarks/neurons.py latency [TRIALS]    # in real time, 3 s a trial
python benchmarks/neurons.py real FOLDER
python benchmarks/neurons.py paper SESSION    # simulates it first, unless it exists
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rigctl
from rigctl.analysis import lnp, spikes
from rigctl.analysis.lnp.gain import REAL_GAIN
from rigctl.analysis.rates import bin_spikes
from rigctl.model.settings.neurons import LnpSettings
from rigctl.online.ephys.lnp_model import Fit, Identification
from rigctl.protocols.starters import FLY
from rigctl.report import truth
from support import sensilla
from support.harness import watching
from support.model_cells import N_LAGS, RATE_HZ, Cell

FIRST_SEED = 1000  # nothing was developed on these
OPTIONS = {"rate_hz": RATE_HZ, "n_lags": N_LAGS}


def show(title, rows):
    print(f"{title}, n = {len(rows)}: mean (range)")
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(f"  {name:38}{np.mean(values):.4g} ({min(values):.4g} to {max(values):.4g})")


def sorting():
    def scores(voltage, rate_hz, true):
        found = spikes.sort_sensillum(voltage, rate_hz=rate_hz)
        return {
            f"{name} of {unit}": score(found[unit], true[unit])
            for name, score in (("F1", sensilla.f1), ("recall at 200 Hz", sensilla.peak_recall))
            for unit in "AB"
        }

    seeds = range(FIRST_SEED, FIRST_SEED + 20)
    recordings = (sensilla.simulated(seed) for seed in seeds[:10])
    show("The simulator's electrode", [scores(v, 20000, true) for v, true in recordings])
    show("Other synthetic electrodes", [scores(*sensilla.foreign(seed)) for seed in seeds])


def fits():
    for title, tubing_s in (("Tubing of 20 to 60 ms", None), ("Of 10 ms", 0.01), ("None", 0)):
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + 60):
            cell = Cell(seed, tubing_s)
            x, new = cell.stimulus(120), cell.stimulus(30)
            times_s, rate = cell.spikes(x), cell.rate(new)
            models = (
                lnp.fit(x[:24000], times_s, **OPTIONS),
                lnp.fit(x, times_s, method="sta", **OPTIONS),
            )
            short, long = (np.sqrt(np.mean((m.predict(new) - rate)[N_LAGS:] ** 2)) for m in models)
            low, high = models[0].band()
            rows.append(
                {
                    "RMSE of recommended, 24 s (Hz)": short,
                    "RMSE of STA, 120 s (Hz)": long,
                    "recommended is as good": short <= long,
                    "true kernel inside the 95% band": np.mean(
                        (low <= cell.kernel) & (cell.kernel <= high)
                    ),
                }
            )
        show(title, rows)


def dimensions(runs=100):
    for title, seconds, repeats in (
        ("Fresh noise, 60 s", 60, 1),
        ("Frozen noise, 60 x 8 s", 8, 60),
    ):
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + runs):
            cell = Cell(seed, [0, 0.01, 0.04][seed % 3])
            times_s = cell.spikes(x := cell.stimulus(seconds), repeats)
            found = lnp.stc_significance(x, times_s, **OPTIONS).n_dimensions
            odds = lnp.fit(x, times_s, method="gain", **OPTIONS).gain_evidence
            rows.append(
                {
                    "one STC dimension or more": found > 0,
                    "a second STC dimension": found > 1,
                    "a gain kernel": odds > REAL_GAIN,
                }
            )
        show(f"One-filter cells. {title}", rows)


def live():
    """All that a fresh trial adds: its moments, both models, and every held-out score."""
    cell, seconds = Cell(FIRST_SEED), []

    def trial():
        x = cell.stimulus(8)
        return x, RATE_HZ * bin_spikes(cell.spikes(x), rate_hz=RATE_HZ, n_bins=len(x))

    empty = Identification(Fit(LnpSettings(), RATE_HZ, spiking=True, optional=False))
    assert Identification(empty.fit.extended(trial(), opens=True)).found  # loads the libraries
    state = empty.tested("frozen", lnp.Repeats.of(*trial()))
    for _ in range(110):
        (x, y), fit, start = trial(), state.fit, time.process_time()
        for at in range(0, len(x) - N_LAGS, 1000):
            piece = slice(at, at + 1000 + N_LAGS - 1)
            fit = fit.extended((x[piece], y[piece]), opens=not at)
        state = Identification(fit, state.tests, state.earlier).marked()
        assert state.found
        seconds.append(time.process_time() - start)
    for name, some in (
        ("1", seconds[:1]),
        ("16 to 25", seconds[15:25]),
        ("101 to 110", seconds[100:]),
    ):
        print(
            f"Trials {name}: {1000 * np.median(some):.0f} ms of CPU, at most {1000 * max(some):.0f}"
        )


def latency(n_trials=100, interval_s=0.1):
    """When the run first shows a model of the whole trial, from the trial's end."""
    shown_s = {}

    def watch(run):
        model = run.results.summary.get("lnp", {}).get("electrode", {})
        shown_s.setdefault(round(model.get("fit_s", 0) / 1.701, 2), run.elapsed_s)

    changes = {"fresh_trials": int(n_trials), "frozen_trials": 0, "noise_s": 2, "plateau_s": 0}
    changes |= {"baseline_s": 0.1, "interval_s": float(interval_s)}
    with tempfile.TemporaryDirectory() as scratch:
        files = FLY / "white-noise.toml", FLY / "rig.toml", Path(scratch) / "s.zarr"
        session = rigctl.run(
            *files, sim=True, seed=FIRST_SEED, overrides=changes, on_progress=watching(watch)
        )
        ends_s = [trial.stop_s for trial in session.trials if trial.status == "completed"]
    late_ms = [1000 * (shown_s.get(k + 1, np.nan) - end_s) for k, end_s in enumerate(ends_s)]
    print(f"First trials: {np.round(late_ms[:5])} ms; last: {np.round(late_ms[-5:])} ms")
    print(f"Median {np.nanmedian(late_ms):.0f} ms, worst {np.nanmax(late_ms):.0f} ms")


def real(folder):
    voltage, marked = sensilla.bee(Path(folder))
    with tempfile.TemporaryDirectory() as scratch:
        (file,) = Path(folder).glob("sensillum-voltage/*02.txt")
        session = rigctl.import_files(Path(scratch) / "bee.zarr", voltage=file, rate_hz=30000)
        ways = {
            "sort": spikes.sort(voltage, rate_hz=30000).times_s,
            "import": np.sort(np.concatenate([session.spike_times(u) for u in session.units])),
        }
        for way, found in ways.items():
            n = np.sum((found > marked[0] - 0.001) & (found < marked[-1] + 0.001))
            share = sensilla.matched(marked, found).mean()
            print(
                f"Bee, by {way}: {share:.1%} of the author's {len(marked)} spikes; {n} found there"
            )
        file = Path(folder) / "fly-flicker" / "DA_Paper_data.mat"
        sources = {name: f"{file}:data.{name}" for name in ("stimulus", "response")}
        session = rigctl.import_files(Path(scratch) / "fly.zarr", time_unit="s", **sources)
        r = session.results["lnp"]["response"]["heldout_correlation"]
        print(f"Fly flicker, the last fifth held out: r = {r:.4f}")


def paper(path, seed=FIRST_SEED):
    if not Path(path).exists():
        second = {"rig.sensors.electrode2": {"driver": "electrode", "channel": "ai4", "gain": 1000}}
        files = FLY / "whole-experiment.toml", FLY / "rig.toml", path
        rigctl.run(*files, sim=True, seed=int(seed), speed="max", overrides=second)
    session, start = rigctl.open_session(path), time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        report = rigctl.analyze(session, Path(scratch) / "report")
        found = json.loads(report.with_name("results.json").read_text(), parse_float=_rounded)
    print(f"{session.duration_s / 60:.0f} min; the report took {time.perf_counter() - start:.0f} s")
    print("Ended early:", [decision.condition for decision in session.decisions])
    for number, (unit, kernels) in enumerate(found["sessions"][0]["kernels"].items()):
        for suffix in ("", "_B"):
            true = truth.stored(session, 0, f"spikes_{number}{suffix}").read() + 0.0008
            print(f"{unit}{suffix}: F1 {sensilla.f1(session.spike_times(unit + suffix), true):.4f}")
        for key, value in (kernels.pop("methods") | kernels).items():
            print(f"  {key}: {value}")
    for cell in found["identification"]:
        for part in cell.values():
            for line in part.items() if isinstance(part, dict) else [part]:
                print(line)


def _rounded(text):
    return float(f"{float(text):.3g}")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (sorting, fits, dimensions, live, latency, real, paper)
    }
    parts[sys.argv[1]](*sys.argv[2:])
