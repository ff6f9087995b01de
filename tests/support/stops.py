"""Stops a running rig in each way that it can be stopped."""

import signal
import time

import numpy as np

from support.harness import until

# Long pulses, so that the odor is on when the fault strikes.
LONG = {"fly": {"noise_s": 20}, "mouse": {"pulse_s": 20}}
WAYS = {
    "Ctrl-C": lambda bench: _send(bench, signal.SIGINT),
    "supervisor killed": lambda bench: bench.kill("supervisor"),
    "acquisition killed": lambda bench: bench.kill("acquisition"),
    "acquisition hung": lambda bench: _hang(bench),
    "writer killed": lambda bench: bench.kill("writer"),
    "all killed": lambda bench: bench.kill("all"),
}


def _send(bench, number):
    now = time.time()
    bench.process.send_signal(number)
    return now


def _hang(bench):
    bench.processes()["acquisition"].suspend()
    return time.time()


def stop_by(bench, way):
    """Stop mid-pulse. Gives the wall time at which that was asked for, once all has ended."""
    bench.launch()
    until(bench.odor_is_on)
    maps = bench.processes()["supervisor"].memory_maps()
    bench.shared_memory = [m.path.removesuffix(" (deleted)") for m in maps if "/shm/" in m.path]
    time.sleep(np.random.default_rng().uniform(0, 0.1))
    asked = WAYS[way](bench)
    if way == "all killed":
        time.sleep(2.5)
    return asked
