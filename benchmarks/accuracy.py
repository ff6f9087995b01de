"""The online results against the simulator's ground truth, over several simulated animals.

python benchmarks/accuracy.py [ANIMALS] [fly|mouse]
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from support.accuracy import fly_figures, image_figures, mouse_figures, simulate


def main(animals, kinds):
    rows = defaultdict(list)
    for seed in range(101, 101 + animals):
        with tempfile.TemporaryDirectory() as scratch:
            if "fly" in kinds:
                rows["fly"].append(fly_figures(simulate(Path(scratch) / "fly", "fly", seed, {})))
            if "mouse" in kinds:
                changes = {"rig.simulation.receptor_seed": seed, "interval_s": 3}
                session = simulate(Path(scratch) / "mouse", "mouse", seed, changes)
                rows["mouse odors"] += mouse_figures(session)
                rows["mice"].append(image_figures(session))
    for kind, figures in rows.items():
        print(f"{kind}, simulated, n = {len(figures)}: mean (range)")
        for name in figures[0]:
            values = [row[name] for row in figures]
            print(f"  {name:40}{np.mean(values):.4g} ({min(values):.4g} to {max(values):.4g})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5, sys.argv[2:] or ["fly", "mouse"])
