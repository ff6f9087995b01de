"""A session as a MATLAB file of version 5, which every MATLAB and Octave loads."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas
from scipy.io import savemat

from rigctl.core.progress import Progress
from rigctl.errors import InputError
from rigctl.storage.array import StoredArray
from rigctl.storage.derived import EPOCHS, TRACES
from rigctl.storage.session import Session

from .tidy import tables_of

_MAX_BYTES = 2**31 - 2**20


def write(session: Session, out: Path, progress: Progress) -> None:
    """A variable at a time, so that memory holds only the largest."""
    sizes = {name: 8 * session.duration_s * session.rate_hz(name) for name in _signals(session)}
    for name in (TRACES, EPOCHS):
        found = (session.derived.streams(s.index).get(name) for s in session.segments)
        sizes[name] = sum(len(a) * a.stream.row_bytes for a in found if a is not None)
    sizes["--traces"] = sum(len(a) * a.stream.row_bytes for a in _imported_traces(session))
    if sizes[largest := max(sizes, key=lambda name: sizes[name])] > _MAX_BYTES:
        raise InputError(
            f"{session.path}: {largest} would pass MATLAB's limit of 2 GB for a variable. Export "
            "it with --to nwb, which MATLAB reads with h5read."
        )
    with out.open("wb") as file:
        for name, value in _variables(session):
            savemat(cast(Any, file), {name: value}, long_field_names=True, oned_as="column")
            progress("Writing variables", min(file.tell() / (1 + sum(sizes.values())), 1))


def _signals(session: Session) -> list[str]:
    return [name for name, channel in session.channels.items() if channel.kind != "trace"]


def _imported_traces(session: Session) -> list[StoredArray]:
    return [segment.arrays["traces"] for segment in session.segments if "traces" in segment.arrays]


def _variables(session: Session) -> Iterator[tuple[str, Any]]:
    yield "info_json", json.dumps(session.info())
    yield "subject", {k: v for k, v in session.subject if isinstance(v, str | float)}
    starts_s = np.cumsum([0.0, *(segment.duration_s for segment in session.segments)])[:-1]
    yield "segment_starts_s", starts_s
    for name, table in tables_of(session).items():
        yield name.replace("-", "_"), _struct((str(n), _column(c)) for n, c in table.items())
    if session.units:
        yield "spike_times_s", _struct((unit, session.spike_times(unit)) for unit in session.units)
    names = _signals(session)
    for name, valid in zip(names, _valid(f"signal_{name}" for name in names), strict=True):
        about: dict[str, Any] = {"name": name, "unit": session.channels[name].unit}
        yield valid, about | {"rate_hz": session.rate_hz(name), "values": session.signal(name)}
    if traces := _imported_traces(session):
        times_s = [
            start_s + array.stream.start_s + np.arange(len(array)) / (array.stream.rate_hz or 1)
            for start_s, array in zip(starts_s, traces, strict=True)
        ]
        about = {"names": np.array([c.name for c in traces[0].stream.channels], object)}
        about["times_s"] = np.concatenate(times_s)
        yield "traces", about | {"values": np.concatenate([array.read() for array in traces])}
    if len(session.frames):
        yield "frame_times_s", session.frame_times_s
        yield "roi_traces", session.roi_traces()
    if session.rois is not None:
        yield "rois", session.rois
    if (epochs := session.epochs()).size:
        yield "epochs", epochs
    if arrays := session.derived.results().arrays:
        yield "results", _struct(arrays.items())


def _column(cells: pandas.Series) -> Any:
    cells = (
        cells.map(lambda cell: np.nan if cell is None else cell) if cells.dtype == object else cells
    )
    if cells.dtype.kind == "b":
        return cells.to_numpy(bool)
    if cells.dtype.kind in "fiu":
        return cells.to_numpy(np.float64, na_value=np.nan)
    return cells.fillna("").astype(str).to_numpy(object)


def _struct(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    given = dict(fields)
    return dict(zip(_valid(given), given.values(), strict=True))


def _valid(names: Iterable[str]) -> list[str]:
    """A name that MATLAB accepts: short, plain, and starting with a letter."""
    made: dict[str, None] = {}
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        valid = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", plain))[:56]
        made[f"{valid}_{len(made) + 1}" if valid in made else valid] = None
    return list(made)
