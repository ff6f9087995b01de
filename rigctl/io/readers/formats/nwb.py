"""The series, units, trials, movies and ROIs of any NWB file, by name."""

from __future__ import annotations

import re
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError, suggest
from rigctl.io.readers.base import FileReader
from rigctl.io.readers.bursts import frame_rate
from rigctl.io.readers.columns import Column, ColumnTable, Matrix
from rigctl.io.readers.movie_file import MovieFile, frames_per_block
from rigctl.io.readers.opening import library, reading
from rigctl.io.readers.options import KINDS, Hints
from rigctl.io.readers.variables import natural

if TYPE_CHECKING:
    import pandas

KIND = "rigctl kind: "
"""Starts the comment by which an exported series says what it measures."""
_USUAL_TYPES = {"voltage": "ElectricalSeries", "traces": "RoiResponseSeries"}
_SYMBOLS = {"volts": "V", "amperes": "A", "seconds": "s"}


class Nwb:
    """The file stays open for as long as this is held."""

    def __init__(self, path: Path) -> None:
        self.path, self.pynwb = path, library("pynwb", "nwb")
        with reading(path, "NWB"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the versions of its schema
            io = self.pynwb.NWBHDF5IO(str(path), "r")
            weakref.finalize(self, io.close)
            self.file = io.read()

    def of_type(self, kind: Any) -> list[Any]:
        found = (item for item in self.file.objects.values() if isinstance(item, kind))
        return sorted(found, key=lambda item: natural(item.name))

    def choose(self, items: list[Any], name: str, what: str) -> list[Any]:
        """By NAME or PARENT/NAME, with * for several. With no name, there must be only one."""
        names = [
            f"{i.parent.name}/{i.name}" if sum(i.name == j.name for j in items) > 1 else i.name
            for i in items
        ]
        if not items:
            raise InputError(f"{self.path} holds no {what}.")
        if not name and len(items) > 1:
            listed = ", ".join(names[:30])
            raise InputError(f"{self.path}: which {what}? Write FILE:NAME, with one of: {listed}.")
        wanted = (name or "*").casefold()
        found = [
            i
            for i, n in zip(items, names, strict=True)
            if wanted == n.casefold() or fnmatchcase(n.casefold(), wanted)
        ]
        if not found:
            raise InputError(f'{self.path} has no {what} "{name}". {suggest(name, names)}')
        return found


class NwbReader(FileReader):
    suffixes = (".nwb",)

    def named_sweeps(
        self, names: list[str], role: str, hints: Hints
    ) -> tuple[list[ColumnTable], bool]:
        return tables_in(self.path, names, role), True

    def movies(self, names: list[str], hints: Hints) -> list[MovieFile]:
        return movie_in(self.path, names)


def tables_in(path: Path, names: list[str], role: str) -> list[ColumnTable]:
    nwb = Nwb(path)
    with reading(path, "NWB"):
        if role == "spikes":
            return [_units(nwb, names)]
        if names and names[0].partition(".")[0] in nwb.file.intervals:
            return [_intervals(nwb, names)]
        every = [s for s in nwb.of_type(nwb.pynwb.TimeSeries) if len(s.data.shape) < 3]
        likely = [s for s in every if s.comments == KIND + KINDS[role]] or [
            s
            for s in every
            if s.neurodata_type == _USUAL_TYPES.get(role)
            or (role == "stimulus" and s.name in nwb.file.stimulus)
        ]
        each = [
            [
                _series(nwb, series, int(k or 0))
                for series in nwb.choose(every if name else likely or every, name, "series")
            ]
            for name, k in (re.fullmatch(r"(.*?)(?:\((\d+)\))?", n).groups() for n in names or [""])  # type: ignore[union-attr]
        ]
    if (
        len({tuple((t.rate_hz, t.start_s, len(t.columns[0])) for t in tables) for tables in each})
        > 1
    ):
        raise InputError(f"{path}: {' and '.join(names)} differ in their times.")
    return [
        replace(ts[0], columns=[c for t in ts for c in t.columns]) for ts in zip(*each, strict=True)
    ]


def trial_frame(path: Path) -> pandas.DataFrame:
    nwb = Nwb(path)
    if nwb.file.trials is None:
        raise InputError(f"{path} has no table of trials.")
    frame: pandas.DataFrame = nwb.file.trials.to_dataframe(exclude={"timeseries"})
    return frame


def movie_in(path: Path, names: list[str]) -> list[MovieFile]:
    nwb = Nwb(path)
    stacks = [
        s
        for s in nwb.of_type(nwb.pynwb.image.ImageSeries)
        if len(s.data.shape) == 3 and len(s.data)
    ]
    return [_movie(nwb, series) for series in nwb.choose(stacks, ",".join(names), "movie")]


def masks_in(path: Path, name: str) -> Iterator[tuple[str, tuple[Array, ...]]]:
    """Each ROI's pixels, along the same axes as the file's frames."""
    nwb = Nwb(path)
    plane = nwb.choose(nwb.of_type(nwb.pynwb.ophys.PlaneSegmentation), name, "set of ROIs")[0]
    with reading(path, "NWB"):
        for k, number in enumerate(plane.id[:]):
            if "pixel_mask" in plane.colnames:
                mask = plane["pixel_mask"][k]
                yield str(number), tuple(mask[axis][mask["weight"] > 0] for axis in "xy")
            else:
                yield str(number), np.nonzero(plane["image_mask"][k] > 0)


def _series(nwb: Nwb, series: Any, only: int) -> ColumnTable:
    width = (*series.data.shape, 1)[1]
    if only > width:
        raise InputError(f'{nwb.path}: "{series.name}" has columns 1 to {width}.')
    own = getattr(series, "channel_conversion", None)
    gain = series.conversion * (1 if own is None else own[:])

    def reader(data: Any, gain: Any, offset: float) -> Callable[[int, int], Array]:
        def read(start: int, stop: int) -> Array:
            with reading(nwb.path, "NWB"):
                values: Array = data[start:stop].astype(np.float64) * gain + offset
            return values

        return read

    matrix = Matrix(len(series.data), width, reader(series.data, gain, series.offset))
    unit = _SYMBOLS.get(series.unit, series.unit) or "a.u."
    columns = [
        Column(f"{series.name}{f'_{k + 1}' if width > 1 else ''} ({unit})", matrix, k)
        for k in ([only - 1] if only else range(width))
    ]
    if series.timestamps is None:
        return ColumnTable(
            nwb.path, columns, rate_hz=float(series.rate), start_s=float(series.starting_time)
        )
    if len(series.timestamps) != len(series.data):
        raise InputError(f'{nwb.path}: "{series.name}" does not have a time for each sample.')
    clock = Column("time_s", Matrix(len(series.data), 1, reader(series.timestamps, 1, 0)))
    return ColumnTable(nwb.path, columns, clock=clock)


def _units(nwb: Nwb, wanted: list[str]) -> ColumnTable:
    if (units := nwb.file.units) is None or "spike_times" not in units.colnames:
        raise InputError(f"{nwb.path} holds no spike times.")
    names = (
        units["unit_name"][:]
        if "unit_name" in units.colnames
        else [f"unit_{k}" for k in units.id[:]]
    )
    columns = [
        Column(f"{name} (s)", Matrix.of(units["spike_times"][k])) for k, name in enumerate(names)
    ]
    table = ColumnTable(nwb.path, columns)
    return replace(table, columns=[table.column(name) for name in wanted] or columns)


def _intervals(nwb: Nwb, names: list[str]) -> ColumnTable:
    """`trials` stands for `trials.start_time,trials.stop_time`."""
    table, _, first = names[0].partition(".")
    rows = nwb.file.intervals[table]
    wanted = [name.rpartition(".")[2] for name in names] if first else ["start_time", "stop_time"]
    if wrong := next((name for name in wanted if name not in rows.colnames), None):
        raise InputError(f'{nwb.path}: "{table}" has no "{wrong}". {suggest(wrong, rows.colnames)}')
    return ColumnTable(
        nwb.path, [Column(f"{n} (s)", Matrix.of(np.asarray(rows[n][:], float))) for n in wanted]
    )


def _movie(nwb: Nwb, series: Any) -> MovieFile:
    data = series.data

    def blocks() -> Iterator[Array]:
        step = frames_per_block(data.shape, data.dtype)
        for start in range(0, len(data), step):
            with reading(nwb.path, "NWB"):
                block = data[start : start + step]
            yield block

    times = np.asarray(series.get_timestamps()[:], np.float64)
    if len(times) != len(data) or not (np.diff(times) > 0).all():
        raise InputError(f'{nwb.path}: "{series.name}" does not have a rising time for each frame.')
    return MovieFile(nwb.path, data.shape, data.dtype, blocks, frame_rate(times), middles_s=times)
