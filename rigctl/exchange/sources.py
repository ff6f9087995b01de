"""From FILE:COLUMNS to signals and spike times on a time base in seconds."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.errors import InputError

from .columns import Column, Table

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_SPELLINGS = {"sec": "s", "secs": "s", "seconds": "s", "msec": "ms", "milliseconds": "ms"}
_SPELLINGS |= {"usec": "us", "microseconds": "us", "μs": "us"}
_TIME_NAMES = re.compile(r"t|times?|time[ _]?stamps?|s|secs?|seconds|ms|msec|milliseconds", re.I)
_MAX_MISSING_FACTOR = 10
_LEAST_ROWS_TO_TELL = 20


@dataclass(frozen=True)
class Source:
    """One file for each segment, and the columns to take from each."""

    files: list[Path]
    columns: list[str]

    @classmethod
    def parse(cls, text: str) -> "Source":
        name, colon, columns = text.rpartition(":")
        # A drive letter's colon, or one in a file's own name, does not start the columns.
        if not colon or Path(text).exists() or re.match(r"[\\/]", columns):
            name, columns = text, ""
        name = str(Path(name).expanduser())
        files = [name] if Path(name).exists() else glob.glob(name) or [name]  # noqa: PTH207
        files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file))
        return cls(
            [Path(file) for file in files], [c.strip() for c in columns.split(",") if c.strip()]
        )


@dataclass(frozen=True)
class Sampled:
    columns: list[Column]
    values: Array  # (time, column), with NaN in gaps
    rate_hz: float
    start_s: float


def read_sampled(
    table: Table, wanted: list[str], *, several: bool, rate_hz: float | None, time_unit: str | None
) -> Sampled:
    clock = _time_column(table, rate_hz)
    signals = [c for c in table.columns if c is not clock and not _counts_rows(_values(c))]
    columns = _choose(
        table, wanted, signals or [c for c in table.columns if c is not clock], several
    )
    values = np.column_stack([column.numbers() for column in columns])
    for column in columns:
        if np.isfinite(_values(column)).sum() < 2:
            raise InputError(f'{table.path}: the column "{column.header}" has under two samples.')
    if clock is None:
        if rate_hz is None:
            raise InputError(
                f'{table.path} has no time column, such as "time_s". Give the sampling rate with '
                "--rate HZ."
            )
        return Sampled(columns, values, rate_hz, 0.0)
    times = clock.numbers() * _seconds(table, clock, time_unit)
    # Rows of bare separators, as spreadsheets leave them, are no more data than blank lines.
    used = ~(np.isnan(times) & np.isnan(values).all(axis=1))
    times, values = times[used], values[used]
    index, step = _on_grid(table, times)
    if rate_hz is not None and abs(rate_hz * step - 1) > 0.01:
        raise InputError(
            f"{table.path}: its times give {1 / step:g} Hz, but --rate is {rate_hz:g}."
        )
    filled = np.full((index[-1] + 1, len(columns)), np.nan)
    filled[index] = values
    return Sampled(columns, filled, float(f"{1 / step:.10g}"), float(times[0]))


def read_spikes(table: Table, wanted: list[str], time_unit: str | None) -> dict[str, Array]:
    """Each column is one unit. Columns may differ in length."""
    columns = _choose(table, wanted, table.columns, several=bool(wanted))
    units = {}
    for column in columns:
        known = column.numbers()[~np.isnan(_values(column))]
        if len(known) > 2 * len(np.unique(known)) + 2:
            raise InputError(
                f'{table.path}: the column "{column.header}" repeats a few values, so it holds '
                "counts or a rate, not spike times. Import it with --response."
            )
        times = known * _seconds(table, column, time_unit)
        name = "spikes" if len(columns) == 1 and not wanted else column.name
        units["spikes" if _TIME_NAMES.fullmatch(name) else name] = np.sort(times)
    if len(units) < len(columns):
        raise InputError(f"{table.path}: each unit's column needs a name of its own.")
    return units


def _choose(table: Table, wanted: list[str], others: list[Column], several: bool) -> list[Column]:
    numeric = [column for column in others if np.isfinite(_values(column)).any()]
    columns = [table.column(name) for name in wanted] or numeric or others
    if not columns:
        raise InputError(f"{table.path} has only a time column.")
    if len(columns) > 1 and not several:
        raise InputError(
            f"{table.path}: which column? Write FILE:COLUMN, with one of: "
            f"{', '.join(column.header for column in columns[:30])}."
        )
    return columns


def _counts_rows(values: Array) -> bool:
    """Whether a column only rises, as a row index, a frame number or a second clock does."""
    known = values[~np.isnan(values)]
    if len(known) < _LEAST_ROWS_TO_TELL or known[-1] <= known[0] or np.diff(known).min() < 0:
        return False
    return bool(np.mean(np.diff(known) > 0) > 0.25)


def _time_column(table: Table, rate_hz: float | None) -> Column | None:
    if not table.has_header and len(table.columns) > 1 and rate_hz is None:
        first = table.columns[0]
        return first if (np.diff(_values(first)[~np.isnan(_values(first))]) > 0).all() else None
    return next((column for column in table.columns if _TIME_NAMES.fullmatch(column.name)), None)


def _seconds(table: Table, column: Column, given: str | None) -> float:
    """Seconds per unit of a column of times. The header's own unit comes first."""
    spelt = (column.unit or column.name).casefold()
    unit = _SPELLINGS.get(spelt, spelt)
    if unit in SECONDS:
        return SECONDS[unit]
    if given is None:
        raise InputError(
            f'{table.path}: the column "{column.header}" does not say in what unit its times are. '
            'Give --time-unit s, ms or us, or name it like "time_s".'
        )
    return SECONDS[given]


def _on_grid(table: Table, times: Array) -> tuple[Array, float]:
    """Each row's sample number, and the sampling interval. Missing rows leave a gap."""
    steps = np.diff(times)
    if not np.isfinite(times).all() or steps.min() < 0 or times[-1] == times[0]:
        row = int(np.argmax(~(np.diff(times, prepend=times[0]) >= 0))) + 1
        raise InputError(f"{table.path}: the time in data row {row} is missing, or does not rise.")
    rows = np.arange(len(times))
    typical = float(np.median(steps)) or float(steps.mean())
    counted = np.concatenate([[0], np.cumsum(np.maximum(np.rint(steps / typical), 1))]).astype(int)
    # Times that were rounded when saved stray from the grid, by up to half of their last digit.
    for index in (counted, rows):
        step = float(times[-1] - times[0]) / index[-1]
        stray = np.abs(times - times[0] - index * step).max()
        allowed = 0.3 * step if index is counted else 0.51 * max(step, steps[steps > 0].min())
        if stray <= allowed and index[-1] < _MAX_MISSING_FACTOR * len(times):
            return index, step
    row = int(np.argmax(np.abs(steps - typical)))
    raise InputError(
        f"{table.path}: its samples are not evenly spaced. Most are {typical:g} s apart, but the "
        f"one after {times[row]:g} s comes {steps[row]:g} s later."
    )


def _values(column: Column) -> Array:
    return column.matrix.rows(0, len(column))[:, column.index]
