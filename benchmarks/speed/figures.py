"""Whole reports through the command, with nothing cached: Kim's figures, and the order code's."""

import tempfile
from pathlib import Path

from support.simulated_mice import SIZES, write_traces

from . import SEED
from .commands import timed


def report(folder, source, title):
    took = timed(folder, f"analyze {source} --out report-{source}")
    figures = len(list(folder.glob(f"report-{source}/figures/*")))
    print(f"{title}: {figures} figures in {took}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        timed(folder := Path(scratch), "init fly .")
        second = "{driver='electrode',channel='ai4',gain=1000}"
        timed(
            folder,
            "run whole-experiment.toml --rig rig.toml --out kim.zarr --sim --speed max "
            f"--seed {SEED} --set rig.sensors.electrode2={second}",
        )
        report(folder, "kim.zarr", "The whole experiment, two cells")
    for panel, sizes in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            each = write_traces(folder := Path(scratch), panel, SEED)
            seconds = sum(timed(folder, f"import {options}").wall_s for options in each)
            print(f"{panel}, glomeruli {sizes}: imported, with every latency, in {seconds:.0f} s")
            report(folder, panel, "  With every shuffle")
