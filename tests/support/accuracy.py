"""Simulated sessions, and their results set beside the simulator's ground truth."""

import numpy as np

import rigctl
from rigctl.analysis import glomeruli, nmf
from rigctl.core.arrays import pearson
from rigctl.report import truth
from rigctl.report.ephys import true_rate
from rigctl.report.imaging import true_onsets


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
    dffs, epochs = session.derived.array("glomeruli_dff"), session.epochs()
    names = np.array([trial["condition"] for trial in session.results["imaging"]["trials"]])
    denoised = nmf.denoise(epochs, times_s, names)
    for (condition, found), dff in zip(session.results["glomeruli"].items(), dffs, strict=True):
        true = true_onsets.onsets(session, condition)
        onsets = true.by_roi()
        latency_s, low_s, high_s = (
            np.array(found[name], dtype=float)
            for name in ("latency_s", "latency_low_s", "latency_high_s")
        )
        early, silent = np.argsort(onsets)[:10], np.isnan(onsets)
        peaks = dff[early][:, (times_s >= 0) & (times_s <= 0.4)].max(axis=1)
        figures = {
            "trials": found["n_trials"],
            "true responders": np.isfinite(true.onsets_s).sum(),
            "20th onset (ms)": 1000 * np.sort(true.onsets_s)[19],
            "early peak / frame noise": np.median(peaks / noise[early]),
            "of the true first 10": true.hits(found["primacy_set"], 10),
            "expected of them": 10 * found["primacy_confidence"],
            "silent ROIs called responsive": np.isfinite(latency_s[silent]).mean(),
            "responders missed": np.isnan(latency_s[~silent]).mean(),
            "latency bias (ms)": 1000 * np.nanmean(latency_s - onsets),
            "latency SD (ms)": 1000 * np.nanstd(latency_s - onsets),
            "90% intervals that cover": np.mean(((low_s <= onsets) & (onsets <= high_s))[~silent]),
        }
        rules = [("osm", "osm", epochs), ("cra", "cra", epochs), ("cra, NMF", "cra", denoised)]
        for name, method, data in rules:
            odor, blanks = data[names == condition], epochs[names == "blank"]
            theirs = glomeruli.latencies(odor, times_s, blanks=blanks, method=method)
            # Glomeruli that tie for the last places share them.
            weights = glomeruli.primacy_weights(theirs)
            figures[f"{name}: of the true first 10"] = sum(
                weights[roi] * true.hits([roi], 10) for roi in np.flatnonzero(weights)
            )
            figures[f"{name}: silent called responsive"] = np.isfinite(theirs[silent]).mean()
        yield figures


def image_figures(session):
    conditions = session.results["glomeruli"]
    responsive = np.isfinite([true_onsets.onsets(session, c).onsets_s for c in conditions]).any(0)
    found = true_onsets.glomeruli_of(session, session.derived.array("responsive_rois"))
    hits = np.isin(np.flatnonzero(responsive), found).sum()
    used = true_onsets.glomeruli_of(session, session.rois)
    moved = truth.stored(session, 0, "motion_px").read()[:, 1:]
    errors = session.derived.joined("motion", 1) - moved
    # The resting image may lie anywhere, so a constant offset is no error.
    errors = np.linalg.norm(errors - errors.mean(axis=0), axis=1)
    return {
        "F1 of ROIs from responses": 2 * hits / (len(found) + responsive.sum()),
        "responsive glomeruli with a live ROI": np.isin(np.flatnonzero(responsive), used).mean(),
        "live ROIs on a glomerulus": np.mean(used >= 0),
        "RMS movement (px)": np.sqrt(moved.var(axis=0).sum()),
        "RMS motion error (px)": np.sqrt(np.mean(errors**2)),
        "worst motion error (px)": errors.max(),
    }
