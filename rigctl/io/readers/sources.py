"""From FILE:COLUMNS, in any format, to the columns of each trial."""

import glob
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.core.progress import Progress
from rigctl.errors import InputError

from . import sheets, variables
from .arrays import split_source
from .base import FileReader, open_reader
from .columns import Column, ColumnTable, Matrix, blocks
from .long_form import by_unit_and_trial
from .opening import reading
from .options import Hints
from .sampling import (
    TIME_NAMES,
    counts_rows,
    is_clock,
    rises,
    seconds,
    time_column,
    unit_that_fills,
)
from .table import NOT_UTF8


@dataclass(frozen=True)
class Source:
    """Files in order, and what to take from each."""

    files: list[Path]
    names: list[str]
    sheet: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Source":
        path, rest = split_source(text)
        files = [path] if path.exists() else [Path(f) for f in glob.glob(str(path))] or [path]  # noqa: PTH207
        files.sort(key=lambda file: variables.natural(str(file)))
        sheet = None
        if path.suffix.lower() in sheets.SUFFIXES and "!" in rest:
            sheet, _, rest = rest.rpartition("!")
        return cls(files, [name.strip() for name in rest.split(",") if name.strip()], sheet)


@dataclass(frozen=True)
class Pick:
    """One trial's part of a source. With no columns named, it may take any of `offered`."""

    table: ColumnTable
    named: list[Column]
    offered: list[Column]

    def signals(self, hints: Hints, *, several: bool) -> list[Column]:
        clock = time_column(self.table, hints)
        others = [c for c in self.offered if c is not clock and not is_clock(c)]
        varying = [c for c in others if not counts_rows(c)]
        return self._choose(
            varying or others or [c for c in self.offered if c is not clock], several
        )

    def spikes(self, hints: Hints, span_s: tuple[float, float] | None = None) -> dict[str, Array]:
        """Each column is one unit, of any length. `span_s` is that of the signals."""
        offered = [c for c in self.offered if not _is_row_index(c)] or self.offered
        if not self.table.has_header and len(self.offered) > 2 and len(offered[0]) == 1:
            row = np.concatenate([_known(column) for column in self.offered])
            offered = [Column("1", Matrix.of(row))]  # as MATLAB writes a row vector
        columns, units = self._choose(offered, several=False), {}
        times = [_known(column) for column in columns]
        evident = unit_that_fills(np.concatenate(times), *span_s) if span_s else None
        for column, known in zip(columns, times, strict=True):
            if len(known) > 2 * len(np.unique(known)) + 2:
                raise InputError(
                    f'{self.table.path}: "{column.header}" repeats a few values, so it holds '
                    "counts or a rate, not spike times. Import it with --response."
                )
            plain = TIME_NAMES.fullmatch(column.name) if self.named else True
            name = "spikes" if plain and len(columns) == 1 else column.name
            units[name] = np.sort(known * seconds(self.table, column, hints, evident))
        if len(units) < len(columns):
            raise InputError(f"{self.table.path}: each unit's column needs a name of its own.")
        return units

    def pulse_times(self, hints: Hints) -> list[Array] | None:
        """When pulses start, and maybe when they stop; None if it holds a sampled line."""
        columns = self.named or [c for c in self.offered if has_numbers(c)]
        if not columns or self.table.rate_hz or not all(map(rises, columns)):
            return None
        if len(columns) > 2:
            raise self._which(columns)
        times = [_known(column) * seconds(self.table, column, hints) for column in columns]
        if len(times) == 2 and not (
            len(times[0]) == len(times[1]) and (np.diff(np.column_stack(times).ravel()) >= 0).all()
        ):
            raise InputError(
                f'{self.table.path}: the times in "{columns[0].header}" and "{columns[1].header}" '
                "do not take turns. Write FILE:ON,OFF to name the starts, and then the stops."
            )
        return times

    def _choose(self, others: list[Column], several: bool) -> list[Column]:
        columns = self.named or [c for c in others if has_numbers(c)] or others
        if not columns:
            raise InputError(f"{self.table.path} has no column left but its times.")
        if len(columns) > 1 and not (several or self.named):
            raise self._which(columns)
        if wrong := next((c for c in columns if "\N{REPLACEMENT CHARACTER}" in c.header), None):
            raise InputError(f'{self.table.path} {NOT_UTF8} A header reads "{wrong.header}".')
        return columns

    def _which(self, columns: list[Column]) -> InputError:
        return InputError(
            f"{self.table.path}: which column? Write FILE:COLUMN, with one of: "
            f"{', '.join(column.header for column in columns[:30])}."
        )


class FileCache:
    """Opens each file once, for all the sources that name it."""

    def __init__(self, sources: dict[str, Source], progress: Progress) -> None:
        self._sources, self._progress = sources, progress
        self._tables: dict[tuple[Path, str | None], list[ColumnTable]] = {}
        self._readers: dict[Path, FileReader] = {}

    def picks(self, role: str, path: Path, hints: Hints) -> list[Pick]:
        if path not in self._readers:
            self._readers[path] = open_reader(path, self._progress)
        named = self._readers[path].named_sweeps(self._sources[role].names, role, hints)
        if named is None:
            return self._columns(role, path)
        tables, all_were_named = named
        return [Pick(t, t.columns if all_were_named else [], t.columns) for t in tables]

    def _columns(self, role: str, path: Path) -> list[Pick]:
        source = self._sources[role]
        if (key := (path, source.sheet)) not in self._tables:
            reader = self._readers[path]
            with reading(path, path.suffix) if reader.suffixes else nullcontext():
                self._tables[key] = reader.sweeps(source.sheet)
        sharing = [s for s in self._sources.values() if path in s.files and s.sheet == source.sheet]
        picks = []
        for table in self._tables[key]:
            # With no columns named, a source takes those that no other source has named.
            taken = {table.column(name) for other in sharing for name in other.names}
            free = [column for column in table.columns if column not in taken]
            picks.append(Pick(table, [table.column(name) for name in source.names], free))
        if role == "spikes" and (grouped := by_unit_and_trial(table, picks[0].named, source.sheet)):
            return [Pick(t, t.columns, t.columns) for t in grouped]
        return picks


def as_units(picks: list[Pick]) -> Pick:
    """The cells or rows of spike times as units of one trial."""
    columns = [
        replace(column, header=f"unit_{k + 1}" + (f" ({column.unit})" if column.unit else ""))
        for k, column in enumerate(c for pick in picks for c in pick.table.columns)
    ]
    return Pick(replace(picks[0].table, columns=columns), columns, columns)


def _known(column: Column) -> Array:
    values = column.numbers()
    known: Array = values[~np.isnan(values)]
    return known


def _is_row_index(column: Column) -> bool:
    """The unnamed first column that pandas and R write."""
    if column.header != "1" or column.problem:
        return False
    values = column.numbers()
    return len(values) > 0 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def has_numbers(column: Column) -> bool:
    return any(np.isfinite(rows).any() for rows in blocks([column]))
