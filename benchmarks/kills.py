"""Kills processes at random moments, and checks what is left on disk.

    python benchmarks/kills.py [KILLS]

The rig is stepped at very nearly real time, so an unbroken run with the same seed gives every
sample that a killed one should hold.
"""

import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from support.kills import kill_once, reference

TARGETS = ("supervisor", "acquisition", "writer", "analyst", "all")


def main(n):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        wholes = {kind: reference(root / kind, kind) for kind in ("fly", "mouse")}

        def one(k):
            kind, target = ("fly", "mouse")[k % 2], TARGETS[k % len(TARGETS)]
            try:
                return target, kill_once(root / str(k), kind, wholes[kind], target, seed=1000 + k)
            except Exception as error:
                print(f"kill {k} ({kind}, {target}) FAILED: {error!r}", flush=True)
                return target, np.nan

        lost = defaultdict(list)
        with ThreadPoolExecutor(3) as pool:
            for target, seconds in pool.map(one, range(n)):
                lost[target].append(seconds)
    for target, seconds in lost.items():
        print(
            f"{target}: {np.isfinite(seconds).sum()} of {len(seconds)} intact and resumed; lost "
            f"{np.nanmedian(seconds):.2f} s in the median, {np.nanmax(seconds):.2f} s at worst"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
