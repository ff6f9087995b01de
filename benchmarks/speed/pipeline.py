"""The whole pipeline in real time, and how far simulation and replay run ahead of it.

It runs for 10 minutes, or for RIGCTL_MINUTES, and needs 4 GB of disk for each.
"""

import os
import tempfile
import time
from math import ceil
from pathlib import Path

import numpy as np

import rigctl
from endurance import Monitor
from sniff_to_result import ODORS, noting, result_delays_ms, spread
from support.harness import Bench

from . import SEED

HEAVY = {
    "daq.rate_hz": 20000,
    "camera.shape_px": [512, 512],
    "camera.rate_hz": 200,
    "simulation.glomeruli": 500,
    "simulation.looped_frames": True,
} | {f"sensors.spare{k}": {"driver": "voltage", "channel": f"ai{k}"} for k in range(4, 16)}


def heavy(folder, minutes):
    """Trials follow each other at once, so the camera hardly rests."""
    changes = {"repeats": 1000, "after_s": 9, "interval_s": 0.2, "odors": ODORS}
    changes |= {"preload_s": 0.55, "analysis.glomeruli.roi_diameter_px": 13}
    bench = Bench(folder / "mouse", "mouse")
    os.environ.update(bench.env)
    protocol, seen = rigctl.load_protocol(bench.protocol, changes), {}
    with rigctl.connect(rigctl.load_rig(bench.rig, HEAVY), sim=True, seed=SEED) as rig:
        monitor, note_results = Monitor(), noting(seen)
        run = rig.start(protocol, bench.out, max_trials=ceil(minutes * 60 / 10.75))
        session = run.wait(lambda run: (monitor(run), note_results(run)))
        rings_mb = sum(ring.memory.size for ring in rig.rings.values()) / 1e6
    monitor.report(1, "second")
    ours = np.array(monitor.rows)[:, 1:5].sum(axis=1).max()
    print(
        f"{session.duration_s:.0f} s, {len(session.frames)} frames, {session.rois.max()} ROIs, "
        f"{session.trials_completed} of {len(session.trials)} trials, {len(session.gaps)} gaps; "
        f"at most {ours:.0f} MB and {rings_mb:.0f} MB of rings"
    )
    for k, third in enumerate(np.array_split(list(result_delays_ms(session, bench, seen)), 3), 1):
        print(f"  window's last frame to results, third {k}: {spread(third)}")


def ahead(folder, kind, protocol, changes):
    rigctl.init(kind, folder)
    start = time.perf_counter()
    session = rigctl.run(
        folder / protocol,
        folder / "rig.toml",
        folder / "s.zarr",
        sim=True,
        seed=SEED,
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
        heavy(Path(scratch), float(os.environ.get("RIGCTL_MINUTES", "10")))
