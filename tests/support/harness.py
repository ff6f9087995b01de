"""Runs the installed command against an emulated rig whose own log is kept. Tests use this too."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

import rigctl

SMALL_CAMERA = {"rig.camera.shape_px": [64, 64], "rig.simulation.glomeruli": 16}
# Short runs of the starter protocols.
SHORT = {
    "fly": (
        "white-noise.toml",
        {"fresh_trials": 2, "frozen_trials": 1, "noise_s": 1.5, "plateau_s": 0.3}
        | {"baseline_s": 0.2, "interval_s": 0.8, "delivery.tuning": False},
    ),
    "mouse": (
        "odor-panel.toml",
        {"odors": ["hexanal"], "repeats": 1, "after_s": 0, "interval_s": 1} | SMALL_CAMERA,
    ),
}
# What each starter rig's outputs hold when it is safe. Every switch is then off.
SAFE_FLOWS = {"fly": {"ao0": 3.5, "ao1": 0}, "mouse": {"flow.air": 950, "flow.odor": 0}}
_SWITCHES = ("port", "ctr", "vials.", "bypass.")


def until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return found


def watching(look):
    """An `on_progress` that calls `look(run)` every 2 ms, where it is itself called every 100."""
    started = []

    def watch(run):
        while not run.done:
            look(run)
            time.sleep(0.002)

    def on_progress(run):
        if not started:
            started.append(threading.Thread(target=watch, args=(run,)))
            started[0].start()

    return on_progress


def as_options(overrides):
    return [
        part for key, value in overrides.items() for part in ("--set", f"{key}={json.dumps(value)}")
    ]


class Bench:
    """A folder with starter files, and the emulated rig that belongs to it."""

    def __init__(self, folder: Path, kind: str, overrides=None):
        self.folder, self.kind = folder, kind
        rigctl.init(kind, folder)
        self.rig, self.protocol = folder / "rig.toml", folder / SHORT[kind][0]
        self.overrides = SHORT[kind][1] | (overrides or {})
        self.out = folder / "s.zarr"
        self.env = {"RIGCTL_SIM_DIR": str(folder / "emulator")}
        self.process = None
        self._family = {}

    def launch(self, *options):
        command = [sys.executable, "-m", "rigctl", "run", self.protocol, "--rig", self.rig]
        command += [
            "--out",
            self.out,
            "--sim",
            "--seed",
            "3",
            *as_options(self.overrides),
            *options,
        ]
        self.process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=(errors := (self.folder / "stderr.txt").open("w")),
        )
        errors.close()
        return self

    def finish(self):
        """The exit code and the error output, once no process of rigctl's is left."""
        code = self.process.wait(90)
        until(lambda: not any(_alive(p) for role, p in self._family.items() if role != "server"))
        return code, (self.folder / "stderr.txt").read_text()

    def processes(self):
        """By role: supervisor, acquisition, writer, analyst, and the emulator's server."""
        supervisor = psutil.Process(self.process.pid)
        found = {child.cmdline()[-1].rpartition(".")[2]: child for child in supervisor.children()}
        roles = ("acquisition", "writer", "analyst", "server")
        self._family |= {"supervisor": supervisor} | {r: found[r] for r in roles if r in found}
        return self._family

    def kill(self, who):
        """`who` is a role, or "all" for every process but the emulated hardware."""
        family = self.processes()
        victims = [p for role, p in family.items() if who in (role, "all") and role != "server"]
        for victim in victims:
            victim.suspend()  # so that none of them sees another die
        now = time.time()
        for victim in victims:
            victim.kill()
        return now

    def close(self):
        for process in self._family.values():
            if _alive(process):
                process.kill()
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        path = self.folder / "emulator" / "outputs.jsonl"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def entry(self, output):
        """The latest entry for an output, or for "recording", "fault" or "watchdog"."""
        return next((entry for entry in reversed(self.log()) if entry["output"] == output), None)

    def outputs(self):
        return {entry["output"]: entry["value"] for entry in self.log()}

    def odor_is_on(self):
        outputs = self.outputs()
        vial = any(on for name, on in outputs.items() if name.startswith(("vials.", "port0/line0")))
        return vial and (self.kind == "fly" or bool(outputs.get("port1/line0")))

    def safe_since(self, part="all"):
        """The log entry from which the rig has been safe, or None if it is not safe now.

        `part` may narrow that to the "valves", or to those on the "board".
        """
        switches = "port" if part == "board" else _SWITCHES
        flows = SAFE_FLOWS[self.kind] if part == "all" else {}
        outputs, since = {}, None
        for entry in self.log():
            outputs[entry["output"]] = entry["value"]
            shut = not any(value for name, value in outputs.items() if name.startswith(switches))
            calm = all(abs(outputs.get(name, 0) - value) < 1e-6 for name, value in flows.items())
            since = (since or entry) if shut and calm else None
        return since


def _alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
