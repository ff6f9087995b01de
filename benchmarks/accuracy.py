"""The online results against the simulator's ground truth, over several simulated animals.

python benchmarks/accuracy.py [ANIMALS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import rigctl
from rigctl.analysis.arrays import pearson
from rigctl.report import true_onsets, true_rate, truth


def simulate(folder, kind, seed, overrides):
    protocol = {"fly": "white-noise.toml", "mouse": "odor-panel.toml"}[kind]
    rigctl.init(kind, folder)
    files = folder / protocol, folder / "rig.toml", folder / "s.zarr"
    return rigctl.run(*files, sim=True, seed=seed, speed="max", overrides=overrides)


def fly_figures(session):
    model = session.results["lnp"]["electrode"]
    predicted = session.derived.array("lnp_0_heldout_predicted_1d")
    true, found = truth.stored(session, 0, "spikes_0").read(), session.spike_times("electrode")
    # The waveform peaks 0.8 ms after the spike starts.
    first, last = np.searchsorted(found, [true, true + 0.002])
    return {
        "r with the true rate": pearson(predicted, true_rate.heldout_rate(session, "electrode")),
        "r with the recorded PSTH": model["heldout_correlation"],
        "mean rate (Hz)": model["mean_rate_hz"],
        "fitting data (s)": model["fit_s"],
        "spikes found": np.mean(last > first),
        "detections that are spikes": np.sum(last > first) / len(found),
    }


def mouse_figures(session):
    """One set for each odor."""
    times_s, traces = session.derived.array("glomeruli_times_s"), session.roi_traces()
    rests = [traces[b.first_frame : b.first_frame + 50] for b in session.segments[0].log.bursts]
    noise = np.mean([rest.std(axis=0, ddof=1) / rest.mean(axis=0) for rest in rests], axis=0)
    dffs = session.derived.array("glomeruli_dff")
    for (condition, found), dff in zip(session.results["glomeruli"].items(), dffs, strict=True):
        true = true_onsets.onsets(session, condition)
        onsets, latency_s = true.by_roi(), np.array(found["latency_s"], dtype=float)
        early = np.argsort(onsets)[:10]
        peaks = dff[early][:, (times_s >= 0) & (times_s <= 0.4)].max(axis=1)
        yield {
            "of the true first 10": true.hits(found["primacy_set"], 10),
            "trials": found["n_trials"],
            "true responders": np.isfinite(true.onsets_s).sum(),
            "20th onset (ms)": 1000 * np.sort(true.onsets_s)[19],
            "early peak / frame noise": np.median(peaks / noise[early]),
            "silent ROIs called responsive": np.isfinite(latency_s[np.isnan(onsets)]).mean(),
            "responders missed": np.isnan(latency_s[np.isfinite(onsets)]).mean(),
            "latency bias (ms)": 1000 * np.nanmean(latency_s - onsets),
            "latency SD (ms)": 1000 * np.nanstd(latency_s - onsets),
        }


def main(animals):
    rows = {"fly": [], "mouse": []}
    for seed in range(101, 101 + animals):
        with tempfile.TemporaryDirectory() as scratch:
            rows["fly"].append(fly_figures(simulate(Path(scratch) / "fly", "fly", seed, {})))
            rows["mouse"] += mouse_figures(simulate(Path(scratch) / "mouse", "mouse", seed, {}))
    for kind, figures in rows.items():
        print(f"{kind}, simulated, n = {len(figures)}: mean (range)")
        for name in figures[0]:
            values = [row[name] for row in figures]
            print(f"  {name:32}{np.mean(values):.4g} ({min(values):.4g} to {max(values):.4g})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
