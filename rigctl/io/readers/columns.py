"""Columns of numbers from any format, read a block at a time."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError, suggest

BLOCK_CELLS = 1 << 20
_BLOCK_ROWS = 1 << 16  # so that a narrow table's blocks stay in the processor's cache
MAX_COLUMNS = 20_000
_UNIT_SUFFIXES = "s|m?sec|seconds|[muµμ]s|[muµμ]?V|pp[mb]v?|Hz"


class Matrix:
    """`read(start, stop)` gives rows of `width` numbers."""

    def __init__(self, n_rows: int, width: int, read: Callable[[int, int], Array]) -> None:
        self.n_rows, self.width, self._read = n_rows, width, read
        self._last = (0, 0), np.empty((0, width))

    @classmethod
    def of(cls, values: Array) -> "Matrix":
        return cls(len(values), values[:1].size or 1, lambda start, stop: values[start:stop])

    def rows(self, start: int, stop: int) -> Array:
        if self._last[0] != (start, stop):  # each of its columns asks for the same rows in turn
            found = np.asarray(self._read(start, min(stop, self.n_rows)), np.float64)
            self._last = (start, stop), found.reshape(-1, self.width)
        return self._last[1]


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    matrix: Matrix
    index: int = 0
    problem: str | None = None
    """Why it cannot be used. An unused column may hold anything."""

    def __len__(self) -> int:
        return self.matrix.n_rows

    @property
    def name(self) -> str:
        return split_header(self.header)[0]

    @property
    def unit(self) -> str | None:
        return split_header(self.header)[1]

    def check(self) -> None:
        if self.problem:
            raise InputError(self.problem)

    def numbers(self) -> Array:
        self.check()
        return np.concatenate([np.empty(0), *(rows[:, 0] for rows in blocks([self]))])


def split_header(header: str) -> tuple[str, str | None]:
    """ "Time (ms)" or "time_ms" gives the name "Time" or "time", and a unit."""
    bracketed = re.fullmatch(r"(.+?)[ _]*[(\[]\s*([^()\[\]]*[^\d\s()\[\]]\d*)\s*[)\]]", header)
    suffixed = re.fullmatch(rf"(.+?)[ _/-]+({_UNIT_SUFFIXES})", header, re.I)
    found = bracketed or suffixed
    return (found[1], found[2]) if found else (header, None)


def block_rows(width: int) -> int:
    return min(max(1, BLOCK_CELLS // width), _BLOCK_ROWS)


def blocks(columns: Sequence[Column]) -> Iterator[Array]:
    """The rows of columns of one length."""
    step = block_rows(max(len(columns), *(c.matrix.width for c in columns)))
    for start in range(0, len(columns[0]), step):
        yield np.stack([c.matrix.rows(start, start + step)[:, c.index] for c in columns]).T


@dataclass(frozen=True)
class ColumnTable:
    path: Path
    columns: list[Column]
    has_header: bool = True
    rate_hz: float | None = None
    """If the format itself says, as it then does of `start_s`."""
    start_s: float = 0.0
    clock: Column | None = None
    """Its times, if they lie outside `columns`."""

    @classmethod
    def of(cls, path: Path, by_header: Mapping[str, Array], rate_hz: float | None = None) -> Self:
        """From arrays in memory. A header may give its unit, as in "PID (mV)"."""
        columns = [Column(header, Matrix.of(values)) for header, values in by_header.items()]
        return cls(path, columns, rate_hz=rate_hz)

    def column(self, wanted: str) -> Column:
        """By its header or name, in any case, or else by its number from 1."""
        for spelling in ("header", "name"):
            found = [c for c in self.columns if fold(getattr(c, spelling)) == fold(wanted)]
            if len(found) > 1:
                raise InputError(
                    f'{self.path}: several columns are named "{wanted}". Give its number, from 1.'
                )
            if found:
                return found[0]
        if wanted.strip().isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return self.columns[int(wanted) - 1]
        headers = [column.header for column in self.columns]
        raise InputError(f'{self.path}: there is no column "{wanted}". {suggest(wanted, headers)}')


def fold(text: str) -> str:
    """A name without its case, its spacing, or the way that its accents are encoded."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", text)).casefold()
