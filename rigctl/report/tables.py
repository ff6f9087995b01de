"""Tidy tables."""

import numpy as np
import pandas

from rigctl.analysis.arrays import Array
from rigctl.storage.segment import Segment


def event_table(segment: Segment, times_s: Array) -> pandas.DataFrame:
    """On the segment's clock, like the table of trials."""
    trial = np.full(len(times_s), np.nan)
    for record in segment.log.trials:
        trial[slice(*np.searchsorted(times_s, [record.start_s, record.stop_s]))] = record.index
    columns = {"segment": segment.index, "trial": trial, "time_s": times_s}
    return pandas.DataFrame(columns).astype({"trial": "Int64"})
