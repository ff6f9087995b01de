"""A user's table of text and numbers, as a data frame."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rigctl.errors import InputError

from .opening import require_file, require_size
from .table import NOT_UTF8, as_numbers, open_text

if TYPE_CHECKING:
    import pandas

_MAX_BYTES = 1 << 30


def read_frame(
    path: str | os.PathLike[str], *, sheet: str | None = None, header_rows: int = 1
) -> pandas.DataFrame:
    """Delimited text or a spreadsheet, without its titles, comments and blank rows.

    A column of numbers is float64. Any other holds each cell as a str or a float. Empty cells are
    NaN. Headers are text, "" if empty; several rows of them give a MultiIndex, and none numbers.
    """
    import pandas

    require_file(file := Path(path).expanduser())
    require_size(file, file.stat().st_size, _MAX_BYTES)
    with open_text(file, sheet, header_rows) as text:
        cells = pandas.concat(text.chunks(dtype=str, na_values=[""])).fillna("")
    layout = text.layout
    headers = [
        [_tidy(file, c) for c in row + [""] * (layout.width - len(row))] for row in layout.headers
    ]
    frame = pandas.DataFrame({k: _column(file, cells[k], layout.decimal) for k in cells})
    kept = [
        k for k in range(layout.width) if any(row[k] for row in headers) or frame[k].notna().any()
    ]
    frame = frame[kept].dropna(how="all").reset_index(drop=True)
    names: list[Any] = [[row[k] for k in kept] for row in headers] or [range(len(kept))]
    index = pandas.MultiIndex.from_arrays(names) if len(names) > 1 else pandas.Index(names[0])
    return frame.set_axis(index, axis=1)


def _column(path: Path, cells: Any, decimal: str) -> Any:
    values, words = as_numbers(cells, decimal)
    if not words.any():
        return values
    if np.isnan(values).all():
        words = (cells.str.strip() != "").to_numpy()  # among names, "None" is a name
    mixed = values.astype(object)
    mixed[words] = [_tidy(path, cell) for cell in cells[words]]
    return mixed


def _tidy(path: Path, cell: str) -> str:
    if "\N{REPLACEMENT CHARACTER}" in cell:
        raise InputError(f'{path} {NOT_UTF8} One cell reads "{cell}".')
    cell = unicodedata.normalize("NFC", cell.strip())
    # The apostrophe that keeps a spreadsheet from running a name as a formula.
    return cell[1:] if cell[:1] == "'" and cell[1:2] in tuple("=+-@") else cell
