"""Measured plumes: tables of concentrations, and movies."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rigctl.analysis.navigation_code import by_position
from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.io.readers.arrays import read_array, split_source
from rigctl.io.readers.columns import Column, ColumnTable, blocks
from rigctl.io.readers.data_frames import read_frame
from rigctl.io.readers.options import Hints
from rigctl.io.readers.sampling import counts_rows, seconds, time_column
from rigctl.io.readers.sources import Source
from rigctl.io.readers.table import read_table

from .cells import column_named, numbers

_PLACE = re.compile(r"(distance|position|location|place)(\W*[_(\[]\s*[a-z]{1,2}\W*)?", re.I)
_MOST_LOCATIONS = 1000


def read_columns(source: str) -> dict[str, Array]:
    """A table with a column for each location. Times and row numbers are left out."""
    table, _, columns = _wide(source)
    if len({column.header for column in columns}) < len(columns):
        raise InputError(f"{table.path}: each location's column needs a name of its own.")
    return {column.header: column.numbers() for column in columns}


def read_series(source: str) -> tuple[list[str], Array, Array]:
    """The same with its times, which may be uneven: names, seconds from 0, and (location, time)."""
    table, clock, columns = _wide(source)
    if clock is None or not clock.unit:
        raise InputError(f'{table.path} needs a column of times with a unit, such as "time_s".')
    times_s = clock.numbers() * seconds(table, clock, Hints())
    values = np.array([column.numbers() for column in columns])
    used = ~(np.isnan(times_s) & np.isnan(values).all(axis=0))
    times_s, values = times_s[used], values[:, used]
    bad = np.isnan(values).any(axis=0) | ~(np.diff(times_s, prepend=-np.inf) >= 0)
    if bad.any():
        raise InputError(
            f"{table.path}: in data row {bad.argmax() + 1}, a value is missing or the time falls."
        )
    if len(times_s) < 2 or len({column.header for column in columns}) < len(columns):
        raise InputError(f"{table.path} needs two rows or more, and a name for each column.")
    return [column.header for column in columns], times_s - times_s[0], values


def read_readings(source: str, location: str, value: str, n_bins: int | None) -> dict[str, Array]:
    """A table with a row for each reading. With `n_bins`, its locations are numbers to bin."""
    if n_bins and n_bins > _MOST_LOCATIONS:
        raise InputError(f"--bins may be {_MOST_LOCATIONS} at most, not {n_bins}.")
    path, sheet = split_source(source)
    frame = read_frame(path, sheet=sheet or None)
    places = column_named(path, frame, location)
    values = numbers(path, column_named(path, frame, value))
    if n_bins:
        return by_position(numbers(path, places), values, n_bins=n_bins)
    labels = places.map(lambda c: f"{c:.10g}" if isinstance(c, float) else c, na_action="ignore")
    groups = labels.groupby(
        labels.map(lambda c: " ".join(c.casefold().split()), na_action="ignore"), sort=False
    )
    if (n := groups.ngroups) > min(_MOST_LOCATIONS, len(places) / 8):
        raise InputError(
            f'{path}: the column "{places.name}" has {n} different values in {len(places)} rows. '
            "Group them with --bins N."
        )
    return {labels.iloc[rows[0]]: values[rows] for rows in groups.indices.values()}


def read_image(source: str) -> Array:
    """An image, or the mean of a stack of them."""
    image = _time_first(read_array(source), split_source(source)[0], None)
    return image.mean(axis=0) if image.ndim == 3 else image


def read_runs(source: str, time_last: bool | None) -> Iterator[Array]:
    """The array in each file that a pattern names, one at a time. Movies come time first."""
    variable = split_source(source)[1]
    for file in Source.parse(source).files:
        array = read_array(f"{file}:{variable}" if variable else file)
        if array.dtype.kind not in "fiub" or array.ndim not in (2, 3):
            raise InputError(
                f"{file} holds {array.dtype} of shape {array.shape}. Give numbers as (location, "
                "time), or a movie."
            )
        yield _time_first(array, file, time_last)


def joined(path: Path, runs: list[Array]) -> Array:
    """(location, time) from 2D runs, whose longer axis is time."""
    rows = [run.T if len(run) > run.shape[1] else run for run in runs]
    if len({run.shape[:-1] for run in rows}) > 1 or len(rows[0]) > _MOST_LOCATIONS:
        raise InputError(f"{path}: all runs need the same locations, {_MOST_LOCATIONS} at most.")
    return np.hstack(rows)


def _time_first(array: Array, file: Path, time_last: bool | None) -> Array:
    last = file.suffix.lower() == ".mat" if time_last is None else time_last
    return np.moveaxis(array, -1, 0) if array.ndim == 3 and last else array


def _holds_samples(column: Column) -> bool:
    """Whether a column is data. One spoilt cell does not disqualify it, so it can be named."""
    known = any(np.isfinite(rows).any() for rows in blocks([column]))
    return known and bool(column.problem or not counts_rows(column))


def _wide(source: str) -> tuple[ColumnTable, Column | None, list[Column]]:
    path, wanted = split_source(source)
    table = read_table(path)
    clock = time_column(table, Hints())
    columns = [table.column(name.strip()) for name in wanted.split(",") if name.strip()] or [
        column for column in table.columns if column is not clock and _holds_samples(column)
    ]
    if place := next((c for c in columns if _PLACE.fullmatch(c.header)), None):
        raise InputError(
            f'{path}: the column "{place.header}" seems to hold places, not concentrations. For '
            "a row for each reading, give --location COLUMN and --value COLUMN."
        )
    if not 0 < len(columns) <= _MOST_LOCATIONS:
        raise InputError(
            f"{path} has {len(columns)} columns of concentrations. It needs one for each "
            f"location, and {_MOST_LOCATIONS} at most."
        )
    return table, clock, columns
