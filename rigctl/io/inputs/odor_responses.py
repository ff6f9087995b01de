"""A table of odors' responses in receptors or glomeruli."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError, suggest
from rigctl.io.readers.arrays import read_array, split_source
from rigctl.io.readers.columns import fold
from rigctl.io.readers.data_frames import read_frame
from rigctl.io.readers.variables import SUFFIXES

from .cells import numbers

# Columns that describe the glomeruli, in a table with a row for each.
_AXIS = re.compile(r"([xyz])([ _]*[(\[]?(px|pixels?|[uµμm]m)[)\]]?)?", re.I)
_LABEL = re.compile(r"(roi|glom|glomerulus)?[ _]?(id|index|number|no\.?|#)?", re.I)
_SUMMARY = re.compile(r"(spontaneous|baseline).*|(total|sum|mean|average)s?:?", re.I)
_NAMES = re.compile(r"(odou?r(ant)?|stimulus|chemical)s?([ _]name)?|name", re.I)


@dataclass(frozen=True)
class OdorResponses:
    odors: list[str]
    values: Array
    """(odor, input)."""
    left_out: list[str] = field(default_factory=list)
    """Rows and columns, by name."""

    def axis(self, letter: str) -> Array | None:
        """The glomeruli's positions along "x", "y" or "z", if the table has them."""
        found = (_AXIS.fullmatch(odor) for odor in self.odors)
        rows = [k for k, match in enumerate(found) if match and match[1].lower() == letter]
        return self.values[rows[0]] if rows else None

    def only_odors(self) -> "OdorResponses":
        """Without the glomeruli's positions and numbers."""
        gone = [odor for odor in self.odors if _AXIS.fullmatch(odor) or _LABEL.fullmatch(odor)]
        kept = [k for k, odor in enumerate(self.odors) if odor not in gone]
        return OdorResponses([self.odors[k] for k in kept], self.values[kept], self.left_out + gone)


def read_responses(
    source: str, *, skip: Sequence[str] = (), transpose: bool = False
) -> OdorResponses:
    """From FILE, FILE:SHEET or FILE:VARIABLE, with a row for each odor unless `transpose`.

    One column of text names the rows. Other text, row numbers and totals are left out.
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
        inputs = [k for k, row in enumerate(rows) if not _SUMMARY.fullmatch(row)]
        left_out += filter(_SUMMARY.fullmatch, rows)
        rows, columns, values = columns, [rows[k] for k in inputs], values[inputs].T
    if unknown := [name for name in skip if fold(name) in names - set(map(fold, rows))]:
        hint = suggest(unknown[0], [*rows, *columns])
        raise InputError(f'{path} has no row or column "{unknown[0]}" to skip. {hint}')
    kept = np.array([fold(r) not in names and not _SUMMARY.fullmatch(r) for r in rows])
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
    texts: dict[str, list[str]] = {}
    columns, left_out = [], []
    values: list[Array] = []
    for number, (header, cells) in enumerate(frame.items(), 1):
        name, filled = str(header) or f"column {number}", cells.dropna()
        is_numeric = cells.dtype.kind == "f"
        counts = is_numeric and len(cells) > 4 and not values and (np.diff(cells) == 1).all()
        if fold(name) in map(fold, skip) or counts or filled.empty or _SUMMARY.fullmatch(name):
            left_out.append(name)
        elif not is_numeric and 2 * sum(isinstance(cell, str) for cell in filled) > len(filled):
            texts.setdefault(name, [" ".join(str(cell).split()) for cell in cells.fillna("")])
        else:
            columns.append(name)
            values.append(numbers(path, cells))
    if not values:
        raise InputError(f"{path} has no column of numbers.")
    naming = min(texts, key=lambda name: not _NAMES.fullmatch(name), default="")
    rows = [row or f"row {k}" for k, row in enumerate(texts.pop(naming, [""] * len(frame)), 1)]
    return rows, columns, np.array(values).T, [*left_out, *texts]
