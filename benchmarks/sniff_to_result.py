"""In real time, while imaging: how soon the valve follows a sniff, and the results a response.

python benchmarks/sniff_to_result.py [TRIALS] [pcie|usb|hardware ...]     on an idle machine
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rigctl
from rigctl.report import truth
from support.harness import Bench, watching

RIGS = {
    "pcie": {"rig.simulation.board": "PCIe-6363"},
    "usb": {"rig.simulation.board": "USB-6363"},
    "hardware": {"rig.simulation.board": "USB-6363", "rig.final_valve.hardware_gate": True},
}
ODORS = ["ethyl butyrate", "2-heptanone", "hexanal", "benzaldehyde"]
VALVE_DELAY_MS = 8  # the emulated valve moves this long after its line


def noting(seen):
    """An `on_progress` that notes when each trial's first results reach this process."""

    def look(run):
        seen.setdefault(run.results.summary.get("imaging", {}).get("trial_under_way"), time.time())

    return watching(look)


def record(bench, changes):
    os.environ.update(bench.env)
    files, seen = (bench.protocol, bench.rig, bench.out), {}
    return rigctl.run(*files, sim=True, seed=1, overrides=changes, on_progress=noting(seen)), seen


def openings(session):
    """For each: the ms from the threshold crossing to the valve's line, and if it was exhaling."""
    sniff, line = session.signal("sniff"), session.signal("final_valve")
    rate_hz, airflow = session.rate_hz("sniff"), truth.stored(session, 0, "airflow").read()
    rises = np.flatnonzero((line[1:] > 2) & (line[:-1] <= 2)) + 1
    for opening in session.segments[0].log.openings:
        rise = rises[np.abs(rises / rate_hz - opening.odor_on_s).argmin()]
        before = sniff[rise - round(0.1 * rate_hz) : rise]
        after_peak = before[before.argmin() :]
        lag_ms = np.nan
        if opening.threshold_v is not None:
            lag_ms = (
                1000 * (len(after_peak) - np.argmax(after_peak > opening.threshold_v)) / rate_hz
            )
        tick = round(1000 * rise / rate_hz)
        yield lag_ms, airflow[tick] < 0 and airflow[tick + VALVE_DELAY_MS] < 0


def result_delays_ms(session, bench, seen):
    """From the middle of the exposure that closes the response window. Infinite if none came."""
    born = min(entry["wall_s"] - entry["time_s"] for entry in bench.log())
    began, frames = born + bench.entry("recording")["time_s"], session.frame_times_s
    for trial in session.results["imaging"]["trials"]:
        if not trial["blank"]:
            end_s = trial["inhalation_s"] + session.settings.glomeruli.window_s
            yield 1000 * (seen.get(trial["trial"], np.inf) - began - frames[frames >= end_s][0])


def spread(values):
    middle, high, worst = np.quantile(values, [0.5, 0.99, 1], method="higher")
    return f"median {middle:.1f} ms, 99% {high:.1f}, worst {worst:.1f} (n = {len(values)})"


def main(n_trials, rigs):
    changes = {"odors": ODORS, "repeats": -(-n_trials // 5), "pulse_s": 0.5, "after_s": 0.5}
    changes |= {"interval_s": 1, "rig.simulation.breathing_hz": [2, 8]}
    for name in rigs:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(Path(scratch) / "mouse", "mouse")
            session, seen = record(bench, changes | RIGS[name])
            lags_ms, exhaling = np.array(list(openings(session))).T
            print(f"{name}, simulated, 256 x 256 at 100 Hz, breathing at 2-8 Hz")
            if np.isfinite(lags_ms).all():
                print(f"  threshold crossing to valve: {spread(lags_ms)}")
            print(f"  openings inside an exhalation: {exhaling.mean():.1%} of {len(exhaling)}")
            delays_ms = list(result_delays_ms(session, bench, seen))
            print(f"  window's last frame to results: {spread(delays_ms)}")
            print(f"  results within 100 ms: {np.mean(np.less(delays_ms, 100)):.1%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100, sys.argv[2:] or RIGS)
