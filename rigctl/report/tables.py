"""Tidy tables."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas

from rigctl.analysis.arrays import Array
from rigctl.storage.segment import Segment


def write_csv(table: pandas.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    safe = table.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(as_text)
    safe.to_csv(path, index=False, encoding="utf-8-sig")


def event_table(segment: Segment, times_s: Array) -> pandas.DataFrame:
    """On the segment's clock, like the table of trials."""
    trial = np.full(len(times_s), np.nan)
    for record in segment.log.trials:
        trial[slice(*np.searchsorted(times_s, [record.start_s, record.stop_s]))] = record.index
    columns = {"segment": segment.index, "trial": trial, "time_s": times_s}
    return pandas.DataFrame(columns).astype({"trial": "Int64"})
