"""The whole pipeline in real time, and how far simulation and replay run ahead of it.

RIGCTL_MINUTES=10 python benchmarks/peers.py pipeline      needs 5.5 GB of disk for each minute
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

import rigctl
from endurance import Monitor

HEAVY = {
    "daq.rate_hz": 20000,
    "camera.shape_px": [512, 512],
    "camera.rate_hz": 200,
    "simulation.glomeruli": 500,
    "simulation.looped_frames": True,
} | {f"sensors.spare{k}": {"driver": "voltage", "channel": f"ai{k}"} for k in range(4, 16)}


def heavy(folder, minutes):
    rigctl.init("mouse", folder)
    changes = {
        "repeats": 1000,
        "after_s": 4,
        "interval_s": 0.5,
        "analysis.glomeruli.roi_diameter_px": 13,
    }
    protocol = rigctl.load_protocol(folder / "odor-panel.toml", changes)
    lags_s, seen = [], {}

    def watch(run):
        monitor(run)
        for trial in run.results.summary.get("imaging", {}).get("trials", []):
            if trial["trial"] not in seen:
                seen[trial["trial"]] = True
                lags_s.append(run.elapsed_s - trial["inhalation_s"] - 0.4)

    with rigctl.connect(rigctl.load_rig(folder / "rig.toml", HEAVY), sim=True, seed=7) as rig:
        monitor = Monitor()
        run = rig.start(protocol, folder / "s.zarr", max_trials=round(minutes * 60 / 6.8))
        session = run.wait(watch)
        rings_mb = sum(ring.memory.size for ring in rig.rings.values()) / 1e6
    monitor.report(1, "second")
    ours = np.array(monitor.rows)[:, 1:5].sum(axis=1).max()
    thirds = [f"{np.median(part):.2f}" for part in np.array_split(lags_s, 3)]
    print(
        f"{session.duration_s:.0f} s, {len(session.frames)} frames, {session.rois.max()} ROIs, "
        f"{session.trials_completed} of {len(session.trials)} trials, {len(session.gaps)} gaps; "
        f"at most {ours:.0f} MB and {rings_mb:.0f} MB of rings; listed {', '.join(thirds)} s "
        f"after the window in each third; alarms: {run.alarms}"
    )


def ahead(folder, kind, protocol, changes):
    rigctl.init(kind, folder)
    start = time.perf_counter()
    session = rigctl.run(
        folder / protocol,
        folder / "rig.toml",
        folder / "s.zarr",
        sim=True,
        seed=7,
        speed="max",
        overrides=changes,
    )
    middle = time.perf_counter()
    rigctl.replay(session, folder / "t.zarr")
    seconds = np.diff([start, middle, time.perf_counter()])
    print(
        "{}: simulation {:.1f}x real time, replay {:.1f}x".format(
            kind, *session.duration_s / seconds
        )
    )


def main():
    for kind, protocol, changes in (
        ("fly", "white-noise.toml", {}),
        ("mouse", "odor-panel.toml", {"repeats": 4}),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            ahead(Path(scratch), kind, protocol, changes)
    with tempfile.TemporaryDirectory() as scratch:
        heavy(Path(scratch), float(os.environ.get("RIGCTL_MINUTES", "2")))
