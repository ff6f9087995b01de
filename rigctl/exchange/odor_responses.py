"""A table of odors' responses in receptors or glomeruli."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.errors import InputError, suggest

from .arrays import read_array, split_source
from .cells import numbers
from .columns import fold
from .frames import read_frame
from .variables import SUFFIXES

# Tables of receptors often end with a row that is no odor.
_NO_ODOR = ("spontaneous", "baseline")


@dataclass(frozen=True)
class OdorResponses:
    odors: list[str]
    values: Array
    """(odor, input)."""
    left_out: list[str] = field(default_factory=list)
    """Rows and columns, by name."""


def read_responses(
    source: str, *, skip: Sequence[str] = (), transpose: bool = False
) -> OdorResponses:
    """From FILE, FILE:SHEET or FILE:VARIABLE, with a row for each odor unless `transpose`.

    The first column names the rows, if it is text. Other columns of text are left out.
    """
    path, part = split_source(source)
    left_out: list[str] = []
    if path.suffix.lower() in SUFFIXES:
        values = read_array(source)
        if values.ndim != 2 or values.dtype.kind not in "fiub":
            raise InputError(f"{source} must hold numbers as (odor, input), not {values.shape}.")
        rows, columns = ([str(k + 1) for k in range(n)] for n in values.shape)
        names = {fold(name) for name in skip}
    else:
        rows, columns, values, left_out = _table(path, part or None, skip)
        names = {fold(name) for name in skip} - {fold(name) for name in left_out}
    if transpose:
        rows, columns, values = columns, rows, values.T
    if unknown := [name for name in skip if fold(name) in names - set(map(fold, rows))]:
        hint = suggest(unknown[0], [*rows, *columns])
        raise InputError(f'{path} has no row or column "{unknown[0]}" to skip. {hint}')
    kept = np.array([fold(r) not in names and not fold(r).startswith(_NO_ODOR) for r in rows])
    kept &= ~np.isnan(values).all(axis=1)
    left_out += [row for row, keep in zip(rows, kept, strict=True) if not keep]
    rows, values = [rows[k] for k in np.flatnonzero(kept)], values[kept].astype(float)
    if len(holes := np.argwhere(~np.isfinite(values))):
        raise InputError(
            f'{path}: "{rows[holes[0, 0]]}" has no value for "{columns[holes[0, 1]]}". Write 0 '
            "for no response, or leave either out with --skip."
        )
    return OdorResponses(rows, values, left_out)


def _table(
    path: Path, sheet: str | None, skip: Sequence[str]
) -> tuple[list[str], list[str], Array, list[str]]:
    frame = read_frame(path, sheet=sheet)
    n, skipped = len(frame), set(map(fold, skip))
    rows, columns, left_out = None, [], []
    values: list[Array] = []
    for number, (header, cells) in enumerate(frame.items(), 1):
        name, filled = str(header) or f"column {number}", cells.dropna()
        is_text = cells.dtype.kind != "f" and 2 * sum(isinstance(c, str) for c in filled) > len(
            filled
        )
        counts = n > 4 and cells.dtype.kind == "f" and not values and (np.diff(cells) == 1).all()
        if is_text and rows is None and not values:
            rows = [f"row {k + 1}" if c != c else str(c) for k, c in enumerate(cells)]
        elif is_text or counts or filled.empty or fold(name) in skipped:
            left_out.append(name)
        else:
            columns.append(name)
            values.append(numbers(path, cells))
    if not values:
        raise InputError(f"{path} has no column of numbers.")
    return rows or [f"row {k + 1}" for k in range(n)], columns, np.array(values).T, left_out
