"""The sweeps of a pClamp file."""

from functools import partial
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.readers.base import FileReader
from rigctl.io.readers.columns import Column, ColumnTable, Matrix
from rigctl.io.readers.opening import library, reading


class AbfReader(FileReader):
    suffixes = (".abf",)

    def sweeps(self, sheet: str | None) -> list[ColumnTable]:
        return read_sweeps(self.path)


def read_sweeps(path: Path) -> list[ColumnTable]:
    """pyabf reads the header. Its own samples come only whole, and its rate only rounded down."""
    with reading(path, "ABF"):
        abf = library("pyabf", "files").ABF(str(path), loadData=False)
        width, dtype = abf.channelCount, np.dtype(abf._dtype)
        lengths = [abf.sweepPointCount] * abf.sweepCount
        if abf.abfVersion["major"] == 1:
            interval_us = abf._headerV1.fADCSampleInterval * width
        else:
            interval_us = abf._protocolSection.fADCSequenceInterval
            if abf.sweepCount > 1 and len(set(stated := abf._synchArraySection.lLength)) > 1:
                lengths = [n // width for n in stated]
        rate_hz = float(f"{1e6 / interval_us:.7g}")
        gain, offset = (abf._dataGain, abf._dataOffset) if dtype.kind == "i" else (1, 0)
    if path.stat().st_size < abf.dataByteStart + sum(lengths) * width * dtype.itemsize:
        raise InputError(f"{path} is shorter than its header says. Copy it again.")

    def read(first: int, start: int, stop: int) -> Array:
        at = abf.dataByteStart + (first + start) * width * dtype.itemsize
        counts = np.fromfile(path, dtype, (stop - start) * width, offset=at)
        values: Array = counts.reshape(-1, width) * np.asarray(gain, np.float64) + offset
        return values

    headers = [f"{name} ({unit})" for name, unit in zip(abf.adcNames, abf.adcUnits, strict=True)]
    firsts = np.cumsum([0, *lengths]).tolist()
    sweeps = [Matrix(n, width, partial(read, at)) for n, at in zip(lengths, firsts, strict=False)]
    return [
        ColumnTable(path, [Column(h, sweep, k) for k, h in enumerate(headers)], rate_hz=rate_hz)
        for sweep in sweeps
    ]
