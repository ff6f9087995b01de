"""Follows each page as a reader would: in an empty folder, block by block, each command as typed.

Three things differ. A command that would drive hardware gets `--sim`. A run without a seed gets
one, so that the test cannot fail by chance. And the reader's own files are made up below.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from scipy.io import savemat
from scipy.signal import lfilter
from typer.testing import CliRunner

import rigctl
from rigctl.cli import app
from rigctl.protocols.starters import FLY, MOUSE

# test_reference.py still parses these against the real command line.
NOT_RUN = {
    r"python -m pip install -e \"?\.(\[|\s|$)": ".ci/run installs it, and tests/cli runs the demo",
    r"python -m nidaqmx": "it downloads NI's driver",
    r"python benchmarks/": "it is a measurement, and takes minutes",
    r"rigctl gui": "it waits for a person; tests/gui opens the window",
}
# Another slow test runs these through benchmarks/recordings.py, where the recordings are at hand.
RUN_ELSEWHERE = "Public recordings"
HARDWARE = {"run", "doctor", "commission", "safe"}
# What the page tells its reader to expect.
PRINTS = {
    "first-run": ["5 trials completed, no gaps", "electrode_B:", "held-out r"],
    "fly-day": ["pid (ppm)", "6 trials completed", "the fly moved", "is intact", "fly1 ab2-1"],
    "mouse-day": ["ROIs respond, median latency", "% sure", "degrees (r =", "Updated"],
    "wiring": ["electrode2 (mV)", "pid (ppm)", "The rig is safe"],
    "drivers": ["temperature (degC)"],
    "plugins": ["Spike count: "],
    "import": ["STA peak", "hexanal: 0 of 2 ROIs respond (2 trials)"],
    "simulator": ["walls"],
}


def pulses(seconds, every_s, rate_hz=1000):
    times_s = np.arange(seconds * rate_hz) / rate_hz
    return times_s, 5.0 * (times_s % every_s >= 1) * (times_s % every_s < 1.5)


def files_of_import(rng, request):
    fly = request.getfixturevalue("fly_session")
    pid, voltage = fly.signal("pid", 0), fly.signal("electrode", 0)
    times_s = np.arange(len(pid)) / fly.rate_hz("pid")
    pd.DataFrame({"time_s": times_s, "pid": pid})[::20].to_csv("stimulus.csv", index=False)
    pd.DataFrame({"time_s": fly.spike_times("electrode", 0)}).to_csv("spikes.csv", index=False)
    savemat("day1.mat", {"data": {"PID": pid, "voltage": voltage, "fs": fly.rate_hz("pid")}})

    times_s, valve = pulses(9, 3)
    sniff, camera = np.sin(2 * np.pi * 4 * times_s), 5 * (np.arange(len(valve)) % 20 >= 10)
    signals = {"time_s": times_s, "sniff": sniff, "valve": valve, "camera": camera}
    pd.DataFrame(signals).to_csv("rig.csv", index=False)
    tifffile.imwrite("movie.tif", rng.poisson(1000, (450, 24, 24)).astype(np.uint16))
    corners = np.array([[2, 2], [2, 9], [9, 9], [9, 2]])
    roifile.roiwrite("RoiSet.zip", [roifile.ImagejRoi.frompoints(corners + k) for k in (0, 10)])
    pd.DataFrame({"odor": ["hexanal", "blank", "hexanal"]}).to_excel("odors.xlsx", index=False)

    camera = {"driver": "external", "rate_hz": 50, "trigger": "ctr0", "exposure": "ai3"}
    files = MOUSE / "odor-panel.toml", MOUSE / "rig.toml", "m1.zarr"
    changes = {"rig.camera": camera, "interval_s": 1}
    mouse = rigctl.run(*files, sim=True, seed=1, speed="max", max_trials=1, overrides=changes)
    Path("m1").mkdir()
    frames = rng.poisson(1000, (len(mouse.exposure_times_s), 24, 24))
    tifffile.imwrite("m1/trial1.tif", frames.astype(np.uint16))


def files_of_tables(rng, request):
    odors = [f"odor {k}" for k in range(24)]
    tuning = rng.normal(size=(3, 24))
    with pd.ExcelWriter("maps.xlsx") as book:
        for sheet in ("mouse1", "mouse2"):
            amplitudes = np.exp(rng.normal(size=(20, 3)) @ tuning / 2)
            pd.DataFrame(amplitudes, columns=odors).to_excel(book, sheet_name=sheet, index=False)
    pd.DataFrame(rng.exponential(size=(24, 16)), odors).add_prefix("Or").to_csv("receptors.csv")
    distance_m = rng.uniform(1, 30, 800)
    whiffs = {"distance_m": distance_m, "concentration": rng.exponential(1 / distance_m)}
    pd.DataFrame(whiffs).to_csv("whiffs.csv", index=False)
    for name, level in (("dark", 100), ("flat", 4000)):
        tifffile.imwrite(f"{name}.tif", np.full((48, 64), level, np.uint16))
    for name in ("run1", "run2"):
        frames = 100 + rng.exponential(np.linspace(400, 40, 64), (100, 48, 64))
        tifffile.imwrite(f"{name}.tif", frames.astype(np.uint16))


def files_of_simulator(rng, request):
    shutil.copy(FLY / "rig.toml", ".")
    times_s, valve = pulses(12, 4)
    pid = lfilter([0.02], [1, -0.98], np.roll(valve, 20)) + rng.normal(0, 0.01, len(valve))
    pd.DataFrame({"time_s": times_s, "pid": pid, "valve": valve}).to_csv("pulses.csv", index=False)


def files_of_format(rng, request):
    brief = {"delivery.tuning": False, "step_s": 0.2, "interval_s": 0.5, "repeats": 1}
    files = FLY / "staircase.toml", FLY / "rig.toml", "cell.zarr"
    rigctl.run(*files, sim=True, seed=1, speed="max", overrides=brief)


def install(folder, monkeypatch):
    """Leaves on the path what pip would, which needs a download to build even a local package."""
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    (info := folder / "plug_in-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *map(" = ".join, points.items()), sep="\n", file=file)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def python(*arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, (arguments, done.stdout, done.stderr)
    assert "Traceback" not in done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def follow(command, monkeypatch):
    if any(re.match(pattern, command) for pattern in NOT_RUN):
        return ""
    words = shlex.split(command)
    if words[:5] == ["python", "-m", "pip", "install", "-e"]:
        install(Path(words[5]).resolve(), monkeypatch)
        return ""
    if words[1] not in HARDWARE:  # in this process, which saves a second of imports each
        done = CliRunner().invoke(app, words[1:], input="y\n", catch_exceptions=False)
        assert done.exit_code == 0, (command, done.output)
        return done.output
    if "--sim" not in words:
        words += ["--sim"] + ["--speed", "max"] * (words[1] != "safe")
    if words[1] == "run" and not {"--seed", "--resume"} & set(words):
        words += ["--seed", "1"]
    return python("-m", *words)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_page_works_as_typed(page_with_examples, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    name, printed, script = page_with_examples.path.stem, "", ""
    if make_files := globals().get(f"files_of_{name}"):
        make_files(np.random.default_rng(0), request)
    for block in page_with_examples.blocks:
        if block.file:
            Path(block.file).parent.mkdir(exist_ok=True)
            with Path(block.file).open("a", encoding="utf-8") as file:
                file.write(block.text)
        elif block.language == "python":
            script += block.text
        elif not block.language and block.heading != RUN_ELSEWHERE:
            printed += "".join(follow(line, monkeypatch) for line in block.text.splitlines())
    if script:
        Path("script.py").write_text(script, encoding="utf-8")
        printed += python("script.py")
    assert [text for text in PRINTS.get(name, ()) if text not in printed] == [], printed
