"""Memory and time to import and analyse a 4 GB TIFF, and one a tenth of its size.

python benchmarks/large_movie.py [FOLDER]      (needs 8 GB free there; not for Windows)
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from scipy.ndimage import gaussian_filter

from speed.commands import timed

RATE_HZ, TRIAL_FRAMES, LATENCY_S = 100, 410, 0.1


def write_files(folder, n_trials):
    """225 spots, half of which respond. The noise repeats, so that it costs little to make."""
    rng, spots = np.random.default_rng(0), np.zeros((2, 512, 512))
    spots[:, 32:-16:32, 32:-16:32] = 1
    spots[1, 256:] = 0
    resting, responding = (6e4 * gaussian_filter(one, 3) for one in spots)
    noisy = rng.poisson(1000 + resting, (61, 512, 512)).astype(np.uint16)
    since_s = np.arange(TRIAL_FRAMES) / RATE_HZ + 0.5 / RATE_HZ - 2 - LATENCY_S
    rise = 0.2 * np.clip(since_s / 0.1, 0, 1) * np.exp(-np.clip(since_s, 0, None) / 0.5)
    n = n_trials * TRIAL_FRAMES
    frames = (
        noisy[rng.integers(len(noisy))] + (rise[k % TRIAL_FRAMES] * responding).astype(np.uint16)
        for k in range(n)
    )
    about = {"axes": "TYX", "finterval": 1 / RATE_HZ}
    options = {"imagej": True, "truncate": True, "metadata": about}
    tifffile.imwrite(folder / "movie.tif", frames, shape=(n, 512, 512), dtype="uint16", **options)
    on_s = 2 + np.arange(n_trials) * TRIAL_FRAMES / RATE_HZ
    rows = np.column_stack([on_s, on_s + 1])
    np.savetxt(folder / "valve.csv", rows, delimiter=",", header="on_s,off_s")


if __name__ == "__main__":
    for n_trials in (2, 20):
        with tempfile.TemporaryDirectory(dir=(sys.argv[1:] or [None])[0]) as scratch:
            write_files(folder := Path(scratch), n_trials)
            print(f"{(folder / 'movie.tif').stat().st_size / 1e9:.2f} GB")
            print(
                "  import:",
                timed(folder, "import --out s.zarr --movie movie.tif --valve valve.csv"),
            )
            print("  analyze:", timed(folder, "analyze s.zarr --out report"))
            results = json.loads((folder / "report/results.json").read_bytes())
            found = results["sessions"][0]["results"]["glomeruli"]["odor"]
            print(
                f"  {found['n_responders']} of {len(found['latency_s'])} ROIs respond (true: "
                f"105 of 225), at {found['median_latency_s']:.3f} s (true: {LATENCY_S})",
                results["problems"],
                flush=True,
            )
