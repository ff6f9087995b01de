"""Tidy tables, and CSV that a spreadsheet opens safely."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from rigctl.core import registry
from rigctl.core.arrays import Array
from rigctl.io.readers.columns import BLOCK_CELLS
from rigctl.storage.array import StoredArray
from rigctl.storage.derived import INHALATIONS
from rigctl.storage.segment import Segment
from rigctl.storage.session import Session


def tables_of(session: Session) -> dict[str, pandas.DataFrame]:
    """Times are on their segment's clock. A table with no rows is left out, except the trials."""
    tables = {
        "spikes": joined(
            event_table(segment, array.whole).assign(unit=unit)
            for segment in session.segments
            for unit, array in session.spike_arrays(segment).items()
        ),
        "inhalations": joined(
            event_table(segment, found.whole)
            for segment in session.segments
            if (found := session.derived.streams(segment.index).get(INHALATIONS)) is not None
        ),
        "notes": _rows(session.notes, "segment", "time_s", "author", "text"),
        "gaps": _rows(session.gaps, "segment", "stream", "time_s", "stop_s", "reason"),
        "puffs": _rows(session.puffs, "segment", "start_s", "stop_s", "vial", "purpose"),
    }
    for name, analysis in registry.online_analyses().items():
        tables |= analysis.tables(name, session)
    return {"trials": session.trial_table()} | {n: t for n, t in tables.items() if len(t)}


def trial_at(segment: Segment, places: Array, place_of: Callable[[float], float] = float) -> Array:
    """The trial that each time lies in, or NaN. With `place_of`, times may be sample numbers."""
    rows = [(place_of(t.start_s), place_of(t.stop_s), t.index) for t in segment.log.trials]
    starts, stops, numbers = np.array([(-np.inf, -np.inf, 0), *rows]).T
    latest = np.searchsorted(starts, places, side="right") - 1
    return np.where(places < stops[latest], numbers[latest], np.nan)


def event_table(segment: Segment, times_s: Array) -> pandas.DataFrame:
    """On the segment's clock, like the table of trials."""
    columns = {"segment": segment.index, "trial": trial_at(segment, times_s), "time_s": times_s}
    return pandas.DataFrame(columns).astype({"trial": "Int64"})


def ranges(array: StoredArray) -> list[tuple[int, int]]:
    """Rows to read at a time: whole chunks, of a few MB."""
    step = array.chunk_rows * max(1, 4 * BLOCK_CELLS // (array.chunk_rows * array.stream.row_bytes))
    return [(start, min(start + step, len(array))) for start in range(0, len(array), step)]


def in_units(segment: Segment, array: StoredArray, start: int, stop: int) -> list[Array]:
    """Each channel as `Session.signal` gives it, which corrects a stimulus."""
    stream, rows = array.stream, array.read(start, stop)
    return [
        segment.signal(channel.name, stream.time_of(start), stream.time_of(stop))
        if channel.kind == "stimulus"
        else channel.in_unit(rows[:, k])
        for k, channel in enumerate(stream.channels)
    ]


def write_csv(table: pandas.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for k, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "fiub":
            safe.isetitem(k, safe.iloc[:, k].astype(object).map(_as_text).to_numpy())
    safe.to_csv(path, index=False, encoding="utf-8-sig")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _rows(events: list[Any], *names: str) -> pandas.DataFrame:
    return pandas.DataFrame([[getattr(e, name) for name in names] for e in events], columns=names)


def joined(parts: Iterable[pandas.DataFrame]) -> pandas.DataFrame:
    listed = list(parts)
    return pandas.concat(listed, ignore_index=True) if listed else pandas.DataFrame()


def scalars(found: dict[str, dict[str, Any]], key: str) -> pandas.DataFrame:
    """A row for each entry, with its name in the column `key`, and without its lists."""
    return pandas.DataFrame(
        {key: name}
        | {k: np.nan if v is None else v for k, v in one.items() if not isinstance(v, list | dict)}
        for name, one in found.items()
    )
