"""rigctl on other laboratories' recordings, by import and replay.

python benchmarks/recordings.py FOLDER
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas

import rigctl


def locust(folder, scratch):
    files = folder / "receptor-white-noise"
    source = rigctl.import_files(
        scratch / "locust.zarr", stimulus=files / "stimulus.csv", spikes=files / "spikes.csv"
    )
    return rigctl.replay(source, scratch / "locust-2.zarr").results["lnp"]["spikes"]


def bulb(folder, scratch):
    files = folder / "sniff-and-glomeruli" / "trial*.csv"
    source = rigctl.import_files(
        scratch / "bulb.zarr", sniff=f"{files}:sniff", valve=f"{files}:valve", traces=files
    )
    changes = {"sniff.sensor": "thermistor", "sniff.polarity": "positive"}
    changes |= {"glomeruli.odor_delay_s": 0.08}
    session = rigctl.replay(source, scratch / "bulb-2.zarr", overrides=changes)
    marks = pandas.read_csv(files.with_name("sniff-marks.csv")).itertuples(index=False)
    near = [np.sum(np.abs(session.inhalation_times(trial - 1) - at) <= 0.05) for trial, at in marks]
    singles = session.derived.array("trial_latency_s")
    return {
        "notices before the sensor was described": len(source.results["notices"]),
        "marks": len(near),
        "onsets": session.results["sniff"]["count"],
        "marks with one onset": np.mean(np.equal(near, 1)),
        "trials": session.results["glomeruli"]["odor"]["n_trials"],
        "median latency of the mean (s)": session.results["glomeruli"]["odor"]["median_latency_s"],
        "median latency of single trials (s)": np.nanmedian(singles),
        "single-trial ROIs with a latency": np.isfinite(singles).mean(),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("locust STA peak (s):", locust(Path(sys.argv[1]), Path(scratch))["sta_peak_lag_s"])
        for name, value in bulb(Path(sys.argv[1]), Path(scratch)).items():
            print(f"{name}: {value:.4g}")
