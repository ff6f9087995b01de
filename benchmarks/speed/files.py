"""Text in and out, against pandas with zarr."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas
import zarr

import rigctl

from . import RNG, race


def main():
    with tempfile.TemporaryDirectory() as scratch:
        text, out = Path(scratch) / "a.csv", Path(scratch) / "out"
        n = 1_000_000
        frame = pandas.DataFrame({"time_s": np.arange(n) / 2e4, "pid": RNG.normal(size=n).round(5)})
        frame.to_csv(text, index=False)
        session = rigctl.import_files(Path(scratch) / "s.zarr", stimulus=text)

        def cleanly(job):
            return lambda: (job(), shutil.rmtree(out))

        race(
            "Importing a million rows of text",
            cleanly(lambda: rigctl.import_files(out, stimulus=text)),
            "pandas and zarr",
            cleanly(lambda: zarr.save_array(out, pandas.read_csv(text).to_numpy())),
        )
        race(
            "Exporting them as CSV",
            cleanly(lambda: rigctl.export(session, out, to="csv")),
            "pandas",
            lambda: frame.assign(segment=0, trial=0).to_csv(Path(scratch) / "b.csv", index=False),
        )
