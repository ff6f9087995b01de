"""A session as a folder of tidy tables."""

import json
from pathlib import Path

import numpy as np
import pandas

from rigctl.core.arrays import Array
from rigctl.core.progress import Progress
from rigctl.storage.array import StoredArray
from rigctl.storage.derived import TRACES
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session

from .tidy import in_units, ranges, tables_of, trial_at, write_csv

_ROWS_AT_ONCE = 4096


def write(session: Session, out: Path, progress: Progress) -> None:
    for name, table in tables_of(session).items():
        write_csv(table, out / f"{name}.csv")
    (out / "info.json").write_text(json.dumps(session.info(), indent=1), encoding="utf-8")
    signals = [(s, a) for s in session.segments for a in s.arrays.values() if a.stream.rate_hz]
    total, done = sum(len(array) for _, array in signals), 0
    for segment, array in signals:
        stream = array.stream
        headers = [f"{channel.name} ({channel.unit})" for channel in stream.channels]
        for start, stop in ranges(array):
            samples = np.arange(start, stop)
            times_s = stream.start_s + samples / (stream.rate_hz or 1)
            columns = [trial_at(segment, samples, stream.index_at), times_s]
            columns += in_units(segment, array, start, stop)
            _append(out / f"signals-{stream.name}.csv", headers, segment, columns, array)
            done += stop - start
            progress("Writing signals", done / total)
    for segment in session.segments:
        if (traces := session.derived.streams(segment.index).get(TRACES)) is not None:
            headers = [f"roi_{k}" for k in range(traces.stream.row_shape[0])]
            frame_times_s = segment.frame_times_s()
            for start, stop in ranges(traces):
                times_s = frame_times_s[start:stop]
                columns = [trial_at(segment, times_s), times_s, traces.read(start, stop)]
                _append(out / "roi-traces.csv", headers, segment, columns, traces)


def _append(
    path: Path, headers: list[str], segment: Segment, columns: list[Array], source: StoredArray
) -> None:
    """Append rows with one format call, which takes a fraction of pandas' time."""
    if not path.exists():
        write_csv(pandas.DataFrame(columns=["segment", "trial", "time_s", *headers]), path)
    number = ",%r" if source.stream.dtype == "float64" else ",%.7g"
    line = f"{segment.index},%.0f,%.12g{number * len(headers)}\n"
    rows = np.column_stack(columns)
    with path.open("a", encoding="utf-8") as file:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            file.write((line * len(part) % tuple(part.ravel().tolist())).replace("nan", ""))
