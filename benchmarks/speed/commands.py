"""Every command and Python call, at a usual size and at ten times that. Not for Windows.

The larger `fly.zarr` and `mouse.zarr` last an hour. `demo` and `gui` are timed elsewhere, and a
Python call that is the whole of a command is timed as that command.
"""

import inspect
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rigctl

from . import SEED

SIM = "--sim --speed max"
NOISE = "fly/white-noise.toml --rig fly/rig.toml"
NOISE += " --set fresh_trials={fresh} --set frozen_trials={frozen}"
ODORS = "mouse/odor-panel.toml --rig mouse/rig.toml --set repeats={k} --set interval_s=48"
PANEL = "mouse/odor-space.toml --rig mouse/rig-two-lines.toml --set panel={folder}/panel.csv"
TRIALS = "--valve trials.csv:on_s --conditions trials.csv"
ONCE = f"""--help
doctor --rig fly/rig.toml {SIM}
safe --rig fly/rig.toml --sim
commission --rig fly/rig.toml {SIM}
twin --rig fly/rig.toml"""
RECORDED = f"""init fly fly
init mouse mouse
check {NOISE}
check {ODORS}
run {NOISE} --out fly.zarr {SIM} --seed 9
run {ODORS} --out mouse.zarr {SIM} --seed 9
info fly.zarr
info mouse.zarr --json
verify fly.zarr
verify mouse.zarr
analyze fly.zarr --out fly-report
analyze mouse.zarr --out mouse-report"""
IMPORTED = f"""import --out csv.zarr --stimulus cell.csv
import --out xlsx.zarr --stimulus cell.xlsx
import --out abf.zarr --stimulus cell.abf
import --out mat.zarr --stimulus cell.mat:pid --rate 10000
import --out h5.zarr --stimulus cell.h5:pid --rate 10000
import --out sweeps.zarr --stimulus sweep*.csv
import --out cell.zarr --stimulus cell.npz:pid --voltage cell.npz:voltage --rate 10000
import --out pulses.zarr --stimulus pulses.npz:pid --valve pulses.npz:valve --rate 1000
import --out bulb.zarr --movie movie.tif --rate movie=50 {TRIALS}
import --out lines.zarr --exposures lines.npz:camera --rate 1000 {TRIALS}
attach lines.zarr --movie movie.tif
info sweeps.zarr
replay cell.zarr --out cell-2.zarr
replay bulb.zarr --out bulb-2.zarr
relabel cell.zarr --from voltage --between 1 2
exclude bulb.zarr 1 --reason moved
rois bulb.zarr
rois bulb.zarr --save rois.png
rois bulb.zarr --remove 0
rois bulb.zarr lines.zarr --register
export cell.zarr --to csv --out cell
export cell.zarr --to mat --out out.mat
export cell.zarr --to nwb --out cell.nwb
export bulb.zarr --to nwb --out bulb.nwb
export sweeps.zarr --to nwb --out sweeps.nwb
import --out nwb.zarr --nwb cell.nwb
import --out series.zarr --stimulus cell.nwb:stimulus
twin --rig mouse/rig.toml --fit pulses.zarr --vial hexanal
embed glomeruli.csv --out embedded
hash receptors.csv --out hashed --choose 8
codes plume.csv --out plume
codes --synthetic turbulent --frames {{frames}} --out synthetic
panel {PANEL} --out sheet.html
load {PANEL} --loading 2 --yes"""
STUDY = """study many
analyze many --out pooled
analyze many --out pooled-again"""


class Took(NamedTuple):
    wall_s: float
    cpu_s: float
    megabytes: float

    def __str__(self):
        return f"{self.wall_s:.3g} s, {self.cpu_s:.3g} CPU s, {self.megabytes:.0f} MB"


# A child's peak memory starts from its parent's, so a small process stands between.
_METER = """import os, sys, time
start, quiet = time.perf_counter(), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, code, used = os.wait4(child, 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(code != 0)"""


def timed(folder, line):
    """The memory is that of its largest process."""
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "rigctl", *line.split()]
    env = os.environ | {"RIGCTL_CACHE": str(folder / "cache")}
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True)
    return Took(*map(float, done.stdout.split()))


def called(work):
    """The second time, when the libraries are loaded. The memory is Python's and NumPy's."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start, cpu = time.perf_counter(), time.process_time()
    work()
    return Took(time.perf_counter() - start, time.process_time() - cpu, peak / 2**20)


def one_trial(session):
    """Its signals, spikes and frames."""
    trial = session.trials[k := len(session.trials) // 2]
    first, last = np.searchsorted(session.frame_times_s, [trial.start_s, trial.stop_s])
    names = [name for name, channel in session.channels.items() if channel.kind != "command"]
    signals = [session.signal(name, k) for name in names]
    return signals, [session.spike_times(u, k) for u in session.units], session.frames[first:last]


def without_arguments(session):
    for name, member in vars(rigctl.Session).items():
        if isinstance(member, property | cached_property):
            getattr(session, name)
        elif name[0] != "_" and len(inspect.signature(member).parameters) == 1:
            member(session)


def each_trial(session):
    for k in range(len(session.trials)):
        session.signal(next(iter(session.channels)), k), session.delivery(k)
        session.inhalation_times(k), [session.spike_times(u, k) for u in session.units]


def each_frame(session):
    return [frame.max() for frame in session.frames]


def calls(folder):
    for work, names in (
        (one_trial, "fly mouse"),
        (without_arguments, "fly mouse sweeps"),
        (each_trial, "fly mouse sweeps"),
        (each_frame, "bulb"),
        (rigctl.tables, "fly mouse sweeps"),
        (rigctl.find_rois, "bulb"),
    ):
        for name in names.split():
            path = folder / f"{name}.zarr"
            yield f"{work.__name__}({name})", called(lambda: work(rigctl.open_session(path)))  # noqa: B023
    yield "a whole signal", called(lambda: rigctl.open_session(folder / "fly.zarr").signal("pid"))
    yield "read_plume", called(lambda: rigctl.read_plume(folder / "plume.csv"))


def commands(folder, k, lines):
    sizes = {"k": k, "fresh": 6 * k, "frozen": 18 * k, "frames": 3600 * k, "folder": folder}
    for line in lines.splitlines():
        label = " ".join(word for word in line.split()[:5] if "{" not in word)
        yield label, timed(folder, line.format(**sizes))


def everything(folder, k):
    from lab_files import write_all

    write_all(folder, k, SEED)
    yield from commands(folder, k, f"{RECORDED}\n{IMPORTED}")
    first = folder / "many/0.zarr"
    noise = NOISE.format(fresh=1, frozen=1)
    timed(folder, f"run {noise} --out {first} {SIM} --seed 9")
    for n in range(1, 2 * k):
        shutil.copytree(first, first.with_stem(str(n)))
    yield from commands(folder, k, STUDY)
    yield from calls(folder)


def main():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        both = zip(everything(Path(small), 1), everything(Path(large), 10), strict=True)
        for (label, usual), (_, tenfold) in both:
            print(f"{label}: {usual}; ten times: {tenfold}", flush=True)
        for label, took in commands(Path(small), 1, ONCE):
            print(f"{label}: {took}", flush=True)
