"""Eight simulated hours: gaps, memory, and what the last trial costs beside the first.

python benchmarks/endurance.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import rigctl


class Monitor:
    """Samples each process's private memory and CPU time against the recording's clock."""

    def __init__(self):
        me = psutil.Process()
        names = {child.cmdline()[-1].rpartition(".")[2]: child for child in me.children()}
        roles = ("acquisition", "writer", "analyst", "server")
        self.processes = {"supervisor": me} | {role: names[role] for role in roles}
        self.rows, self._last = [], 0

    def __call__(self, run):
        if time.monotonic() - self._last > 1 and not run.end:
            self._last = time.monotonic()
            infos = [(p.memory_info(), p.cpu_times()) for p in self.processes.values()]
            memory = [(m.rss - getattr(m, "shared", 0)) / 1e6 for m, _ in infos]
            self.rows.append([run.elapsed_s, *memory, *(c.user + c.system for _, c in infos)])

    def report(self, per_s, per_name):
        clock, *columns = np.transpose(self.rows)
        n, span = len(self.processes), clock[-1]
        print(
            f"{'':12} memory (MB) at 20%, 60% and the end; CPU (ms) per {per_name}, early and late"
        )
        for name, memory, cpu in zip(self.processes, columns[:n], columns[n:], strict=True):
            sizes = [np.median(memory[np.abs(clock / span - at) < 0.05]) for at in (0.2, 0.6, 0.97)]
            spent = np.diff(np.interp(span * np.array([0.03, 0.18, 0.85, 1]), clock, cpu))[::2]
            costs = 1000 * spent * per_s / (0.15 * span)
            print(f"{name:12} {np.round(sizes)}  {np.round(costs)}")


def day(folder):
    rigctl.init("fly", folder)
    trials = {"fresh_trials": 1536, "frozen_trials": 384}  # 15 s each
    protocol = rigctl.load_protocol(folder / "white-noise.toml", trials)
    # The starter's vial would run dry in the fourth hour.
    large_vial = rigctl.load_rig(folder / "rig.toml", {"simulation.vial_capacity_scc": 1e5})
    with rigctl.connect(large_vial, sim=True, seed=5, speed="max") as rig:
        session = rig.start(protocol, folder / "s.zarr").wait(monitor := Monitor())
    monitor.report(15, "trial")
    return session


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        start = time.monotonic()
        session = day(Path(scratch))
        print(session, f"{session.duration_s:.0f} s in {time.monotonic() - start:.0f} s")
        print(f"damage: {rigctl.verify(session.path)}")
