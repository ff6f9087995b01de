"""How close Open Ephys spikes stay to the DAQ clock, with 50 ppm of drift. Simulated.

python benchmarks/spike_sync.py [MINUTES]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import rigctl
from rigctl.protocols import WhiteNoise
from support.spike_sync import errors_ms

RIG = Path(__file__).parents[1] / "examples" / "rigs" / "open-ephys.toml"


if __name__ == "__main__":
    n = 4 * int(sys.argv[1]) if sys.argv[1:] else 240
    with tempfile.TemporaryDirectory() as scratch:
        protocol = WhiteNoise(fresh_trials=n - n // 5, frozen_trials=n // 5)
        run = rigctl.run(protocol, RIG, Path(scratch) / "s.zarr", sim=True, seed=7, speed="max")
        errors = np.abs(errors_ms(run))
        print(f"{len(errors)} spikes in {run.duration_s:.0f} s")
        print(
            f"off by {np.median(errors):.3f} ms in the median, and {errors.max():.3f} ms at worst"
        )
