"""The twin on real PID recordings: fitted to every other pulse length, and run on the rest.

python benchmarks/twin.py FOLDER     (with acetone.abf and linalool.abf of Barta et al. 2022)
"""

import sys
from pathlib import Path

from support.real_pulses import held_out

if __name__ == "__main__":
    for odor in ("acetone", "linalool"):
        for first in (0, 1):
            pooled, each = held_out(Path(sys.argv[1]) / f"{odor}.abf", first)
            detail = ", ".join(f"{ms} ms {r2:.2f} (ceiling {top:.2f})" for ms, r2, top in each)
            print(f"{odor}: R² = {pooled:.3f}; {detail}")
