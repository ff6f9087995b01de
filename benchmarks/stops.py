"""How soon the emulated rig's own log shows the safe state, in real time, for each way to stop.

python benchmarks/stops.py [REPEATS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rigctl
from support.harness import Bench, until
from support.stops import LONG, WAYS, stop_by

FAULT_AT_S = 3
FAULTS = {
    "fly": ("daq-overflow", "daq-underflow", "stalled-source", "full-disk"),
    "mouse": ("unplugged-serial", "garbled-replies", "stalled-camera"),
}


def _by_api(bench):
    os.environ.update(bench.env)
    rig = {k.removeprefix("rig."): v for k, v in bench.overrides.items() if k.startswith("rig.")}
    protocol = {k: v for k, v in bench.overrides.items() if not k.startswith("rig.")}
    with rigctl.connect(rigctl.load_rig(bench.rig, rig), sim=True) as engine:
        engine.start(rigctl.load_protocol(bench.protocol, protocol), bench.out)
        until(bench.odor_is_on)
        time.sleep(np.random.default_rng().uniform(0, 0.1))
        asked = time.time()
        engine.stop()
    return asked


def _delays(kind, way):
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), kind, LONG[kind])
        try:
            if way == "stop()":
                since = _by_api(bench)
            elif way in WAYS:
                since = stop_by(bench, way)
                bench.finish()
            else:
                bench.launch("--fault", f"{way}@{FAULT_AT_S}").finish()
                since = bench.entry("fault")["wall_s"]
            entries = [bench.safe_since(part) for part in ("board", "valves", "all")]
            delays = [1000 * (entry["wall_s"] - since) if entry else np.inf for entry in entries]
            if way in FAULTS[kind] and entries[0] and "disk" not in way:
                # A recording ends with the last sample that came before the fault was noticed.
                noticed_s = (
                    bench.entry("recording")["time_s"] + rigctl.open_session(bench.out).duration_s
                )
                return [*delays, 1000 * (entries[0]["time_s"] - noticed_s)]
            return [*delays, np.nan]
        finally:
            bench.close()


def main(repeats):
    print("Median (worst) ms from the stop, the kill or the onset of the fault, until safe:")
    print(f"{'':26}{'board lines':>16}{'all valves':>16}{'flows too':>16}{'from last sample':>18}")
    for kind in ("fly", "mouse"):
        for way in ("stop()", *WAYS, *FAULTS[kind]):
            columns = np.transpose([_delays(kind, way) for _ in range(repeats)])
            cells = (f"{f'{np.median(ms):.0f} ({ms.max():.0f})':>16}" for ms in columns)
            print(f"{kind:6}{way:20}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
