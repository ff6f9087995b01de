"""Applies what a run learned of a calibrated PID's zero and lamp."""

from bisect import bisect_right
from collections.abc import Sequence

from rigctl.core.arrays import Array

from .events import Correction
from .streams import Channel, Stream


def is_calibrated(channel: Channel) -> bool:
    return "v_per_ppm" in channel.details


def correct(values: Array, first: int, stream: Stream, corrections: Sequence[Correction]) -> None:
    """Apply the PID's corrections in place. `values` start at row `first` of `stream`."""

    def row(correction: Correction) -> int:
        return stream.index_at(correction.time_s) - first

    stop = len(values)
    for k in reversed(range(bisect_right(corrections, stop - 1, key=row))):
        start = max(row(corrections[k]), 0)
        values[start:stop] = (values[start:stop] - corrections[k].zero) * corrections[k].factor
        if not (stop := start):
            break
