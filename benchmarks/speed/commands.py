"""What each command takes from the shell, on a usual session and on one ten times as long."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rigctl

RIG = ("--rig", "rig.toml")
LENGTHS = {
    "fly": ("white-noise.toml", lambda k: [f"fresh_trials={5 * k}", f"frozen_trials={17 * k}"]),
    "mouse": ("odor-panel.toml", lambda k: [f"repeats={k}", "interval_s=3"]),
}


def timed(folder, *args):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "rigctl", *args], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - start


def commands(folder, kind, scale):
    protocol, changes = LENGTHS[kind]
    sets = [part for change in changes(scale) for part in ("--set", change)]
    rigctl.init(kind, folder)
    run = ("run", protocol, *RIG, "--out", "s.zarr", "--sim", "--speed", "max", "--seed", "9")
    found = {
        name: timed(folder, *args)
        for name, args in {
            "--help": ("--help",),
            "check": ("check", protocol, *RIG, *sets),
            "run": (*run, *sets),
            "info": ("info", "s.zarr"),
            "verify": ("verify", "s.zarr"),
            "replay": ("replay", "s.zarr", "--out", "t.zarr"),
            "analyze": ("analyze", "s.zarr", "--out", "report"),
            "export nwb": ("export", "s.zarr", "--to", "nwb", "--out", "s.nwb"),
            "exclude": ("exclude", "s.zarr", "1", "--reason", "timing"),
        }.items()
    }
    rigctl.open_session(folder / "t.zarr").signal("pid", 0)  # loads the libraries
    start = time.perf_counter()
    session = rigctl.open_session(folder / "s.zarr")
    session.signal("pid", len(session.trials) // 2)
    return found | {"open, and one trial": time.perf_counter() - start}, session.duration_s


def main():
    for kind in LENGTHS:
        rows = []
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as scratch:
                rows.append(commands(Path(scratch), kind, scale))
        (small, short_s), (large, long_s) = rows
        print(f"{kind}, {short_s:.0f} and {long_s:.0f} s:")
        for name, seconds in small.items():
            print(f"  {name}: {seconds:.2f} and {large[name]:.2f} s", flush=True)
