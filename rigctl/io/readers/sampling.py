"""From columns with their times to evenly spaced samples, a block at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError

from .columns import BLOCK_CELLS, Column, ColumnTable, blocks
from .options import SECONDS, Hints, time_unit

TIME_NAMES = re.compile(
    r"(t|(spike[ _]?)?times?|time[ _]?stamps?)([ _.]?\d+)?|s|secs?|seconds|ms|msec|milliseconds",
    re.I,
)
GAP_STEPS = 5
"""Uneven times that lie more than this many usual steps apart have a gap between them."""
_MAX_MISSING_FACTOR = 10
_LEAST_ROWS_TO_TELL = 20


@dataclass(frozen=True)
class Sampled:
    columns: list[Column]
    rate_hz: float
    start_s: float
    n_rows: int
    rows: Callable[[], Iterator[Array]]
    """Blocks of (time, column), with NaN in gaps."""
    resampled: bool = False


def read_sampled(
    table: ColumnTable, columns: list[Column], hints: Hints, like_hz: float | None = None
) -> Sampled:
    """Uneven samples are interpolated: at `like_hz` if given, or else at their own mean rate."""
    for column in columns:
        column.check()
    if len({len(column) for column in columns}) > 1:
        raise InputError(
            f"{table.path}: {' and '.join(c.header for c in columns)} differ in length."
        )
    if (clock := time_column(table, hints, columns[0])) is None:
        if (rate_hz := table.rate_hz or hints.rate) is None:
            raise InputError(
                f'{table.path} has no time column, such as "time_s". Give the sampling rate with '
                "--rate HZ, or name the column with --time-column NAME."
            )
        return Sampled(columns, rate_hz, table.start_s, len(columns[0]), lambda: blocks(columns))
    clock.check()
    timed = _Timed(table.path, clock, columns, seconds(table, clock, hints, _unit_of_steps(clock)))
    return timed.on_grid() or timed.resampled(like_hz)


def time_column(table: ColumnTable, hints: Hints, of: Column | None = None) -> Column | None:
    """The column of a signal's times. Where each signal has its own, it stands to the left."""
    if table.clock or table.rate_hz:
        return table.clock
    if hints.time_column:
        return table.column(hints.time_column)
    first = table.columns[0]
    if not table.has_header and len(table.columns) > 1 and hints.rate is None:
        return first if rises(first) else None
    clocks = [c for c in table.columns if c is not of and is_clock(c)]
    at = table.columns.index(of) if of else 0
    left = [clock for clock in clocks if table.columns.index(clock) < at]
    while len(left) > 1 and left[-1].index == left[-2].index + 1:
        left.pop()  # side by side, they are one clock in two forms
    if not clocks and first is not of and hints.rate is None and time_unit(first.unit or ""):
        return first if rises(first, 0.25) else None  # as "Elapsed (s)" or "Zeit [ms]"
    return left[-1] if left else next(iter(clocks), None)


def is_clock(column: Column) -> bool:
    """Whether a column holds times. One named by a single letter must also rise."""
    return bool(TIME_NAMES.fullmatch(column.name)) and (len(column.name) > 1 or rises(column, 0.25))


def _unit_of_steps(clock: Column) -> str | None:
    """Seconds, if that gives a round rate which in ms would be 200 kHz or more.

    Times in minutes would give a multiple of 60.
    """
    times = next(blocks([clock]), np.empty((0, 1)))[:, 0]
    steps = np.diff(times[~np.isnan(times)])
    if not len(steps) or (step := np.median(steps)) <= 0:
        return None
    rate_hz = float(f"{1 / step:.4g}")
    return "s" if rate_hz >= 200 and rate_hz % 50 == 0 and rate_hz % 60 else None


def unit_that_fills(times: Array, start_s: float, stop_s: float) -> str | None:
    """The unit in which events run to the last tenth of a recording, and no further.

    Anything looser could take sample numbers for milliseconds.
    """
    for unit, unit_s in SECONDS.items():
        if len(times) and 0.9 <= (times.max() * unit_s - start_s) / (stop_s - start_s) <= 1.01:
            return unit
    return None


def seconds(table: ColumnTable, column: Column, hints: Hints, evident: str | None = None) -> float:
    """Seconds per unit of a column of times: by its header, as told, or as its values show."""
    stated = time_unit(column.unit or column.name) or hints.time_unit
    if unit := stated or (None if column.unit else evident):
        return SECONDS[unit]
    raise InputError(
        f'{table.path}: "{column.header}" does not say in what unit its times are. Give '
        '--time-unit s, ms or us, or name it like "time_s".'
    )


def rises(column: Column, share: float = 1.0) -> bool:
    """Whether it never falls, and goes up in at least this share of its steps."""
    n = up = 0
    last = np.empty(0)
    for rows in blocks([column]):
        known = np.concatenate([last, rows[~np.isnan(rows)]])
        if ((steps := np.diff(known)) < 0).any():
            return False
        n, up, last = n + len(steps), up + int(np.count_nonzero(steps)), known[-1:]
    return len(last) > 0 and up >= share * n


def counts_rows(column: Column) -> bool:
    """Whether it only rises, as a row index, a frame number or a second clock does."""
    return len(column) >= _LEAST_ROWS_TO_TELL and rises(column, 0.25)


def _is_sparse(columns: list[Column]) -> bool:
    """Whether a column fills only every few rows, as a slower signal does in a faster table."""
    n = 0
    for rows in blocks(columns):
        known = np.flatnonzero(~np.isnan(rows).all(axis=1))
        if (np.diff(known) == 1).any():
            return False
        if (n := n + len(known)) > _LEAST_ROWS_TO_TELL:
            break
    return n > 2


class _Timed:
    def __init__(self, path: Path, clock: Column, columns: list[Column], unit_s: float) -> None:
        self.path, self.clock, self.columns, self.unit_s = path, clock, columns, unit_s
        self.sparse = _is_sparse(columns)
        self.n, self.first, self.last, self.least = 0, 0.0, 0.0, np.inf
        medians: list[float] = []
        most = 0.0
        for times, steps in self._steps():
            if not (steps >= 0).all():
                row = self.n + int(np.argmin(steps >= 0)) + 1
                raise InputError(
                    f"{path}: the time in data row {row} is missing, or does not rise. Save each "
                    "trial as a file of its own, or keep one clock running through them."
                )
            self.first = self.first if self.n else float(times[0])
            self.n, self.last = self.n + len(times), float(times[-1])
            self.least = min(self.least, float(steps.min(where=steps > 0, initial=np.inf)))
            most = max(most, float(steps.max()))
            medians.append(float(np.median(steps[len(medians) == 0 and len(steps) > 1 :])))
        if self.n < 2 or self.last == self.first:
            raise InputError(f'{path}: "{columns[0].header}" has under two samples.')
        self.typical = float(np.median(medians)) or (self.last - self.first) / (self.n - 1)
        self.skips = most >= 1.49 * self.typical
        """Whether rows may be missing."""

    def on_grid(self) -> Sampled | None:
        """Missing rows leave a gap. Rounded times stray by half of their last digit."""
        for counted in (True, False):
            skips = counted and self.skips
            end = max(int(index[-1]) for index, _ in self._indices(True)) if skips else self.n - 1
            step = (self.last - self.first) / end
            allowed = 0.3 * step if counted else 0.51 * max(step, self.least)
            strays = (
                np.abs(block[:, 0] - self.first - index * step).max()
                for index, block in self._indices(skips)
            )
            if end < _MAX_MISSING_FACTOR * self.n and all(stray <= allowed for stray in strays):
                rows = partial(self._placed, skips)
                return Sampled(self.columns, float(f"{1 / step:.10g}"), self.first, end + 1, rows)
        return None

    def resampled(self, like_hz: float | None) -> Sampled:
        longest = GAP_STEPS * self.typical
        usual = [
            (steps[steps <= longest].sum(), np.sum(steps <= longest)) for _, steps in self._steps()
        ]
        covered_s, n = np.sum(usual, axis=0)
        if covered_s * _MAX_MISSING_FACTOR < self.last - self.first:
            raise InputError(
                f"{self.path}: most samples are {self.typical:g} s apart, but they cover under a "
                f"tenth of the {self.last - self.first:g} s. Save each stretch as its own file."
            )
        rate_hz = like_hz or float(f"{(n - 1) / covered_s:.4g}")
        n_rows = int((self.last - self.first) * rate_hz + 1e-6) + 1

        def rows() -> Iterator[Array]:
            done, tail = 0, np.empty((0, 1 + len(self.columns)))
            for block in self._blocks():
                block = np.concatenate([tail, block])
                times, tail = block[:, 0] - self.first, block[-1:]
                stop = int(times[-1] * rate_hz + 1e-6) + 1
                for part in self._ranges(done, stop):
                    at = np.arange(*part) / rate_hz
                    values = np.column_stack([np.interp(at, times, v) for v in block.T[1:]])
                    after = np.searchsorted(times, at - 1e-9).clip(max=len(times) - 1)
                    wide = np.diff(times, prepend=times[0])[after] > longest
                    values[wide & (times[after] - at > 1e-9)] = np.nan
                    yield values
                done = stop

        return Sampled(self.columns, rate_hz, self.first, n_rows, rows, resampled=True)

    def _placed(self, counted: bool) -> Iterator[Array]:
        done = 0
        for index, block in self._indices(counted):
            if index[-1] + 1 - done == len(block):
                yield block[:, 1:]
            else:
                for start, stop in self._ranges(done, index[-1] + 1):
                    rows = slice(*np.searchsorted(index, [start, stop]))
                    values = np.full((stop - start, len(self.columns)), np.nan)
                    values[index[rows] - start] = block[rows, 1:]
                    yield values
            done = index[-1] + 1

    def _ranges(self, start: int, stop: int) -> list[tuple[int, int]]:
        size = max(1, BLOCK_CELLS // len(self.columns))
        return [(at, min(at + size, stop)) for at in range(start, stop, size)]

    def _indices(self, counted: bool) -> Iterator[tuple[Array, Array]]:
        """Each row's sample number, by its time or else by its place, and the rows."""
        done, last = -1, self.first
        for block in self._blocks():
            if counted:
                strides = np.maximum(np.rint(np.diff(block[:, 0], prepend=last) / self.typical), 1)
                index = done + np.cumsum(strides).astype(np.int64)
            else:
                index = np.arange(done + 1, done + 1 + len(block))
            done, last = int(index[-1]), block[-1, 0]
            yield index, block

    def _steps(self) -> Iterator[tuple[Array, Array]]:
        last = None
        for block in self._blocks():
            times = block[:, 0]
            yield times, np.diff(times, prepend=times[0] if last is None else last)
            last = times[-1]

    def _blocks(self) -> Iterator[Array]:
        """Seconds, then values. Rows of bare separators are no more data than blank lines."""
        for block in blocks([self.clock, *self.columns]):
            block[:, 0] *= self.unit_s
            if self.sparse or np.isnan(block[:, 0]).any():
                block = block[~np.isnan(block[:, int(self.sparse) :]).all(axis=1)]
            if len(block):
                yield block
